// Tensors made from numbers, and copies in another dtype.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

using MaybeDType = optional<DType>;

static Tensor fullOf(Shape shape, Scalar value, MaybeDType dtype) {
  return full(shape, value, dtype.value_or(resultType({value})));
}

static Tensor fullLike(Tensor x, Scalar value, MaybeDType dtype) {
  return full(x.shape(), value, dtype.value_or(x.dtype()));
}

static Tensor newFull(Tensor x, Shape shape, Scalar value, MaybeDType dtype) {
  return full(shape, value, dtype.value_or(x.dtype()));
}

/// Defines `zeros`, `zeros_like` and `new_zeros`, say.
template <int Value>
static void addFilled(OpTable &ops, const std::string &name,
                      const std::string &overload = "") {
  ops.define("aten." + name + overload, [](Shape shape, MaybeDType dtype) {
    return full(shape, Value, dtype.value_or(getDefaultFloat()));
  });
  ops.define("aten." + name + "_like", [](Tensor x, MaybeDType dtype) {
    return fullLike(x, Value, dtype);
  });
  ops.define("aten.new_" + name, [](Tensor x, Shape shape, MaybeDType dtype) {
    return newFull(x, shape, Value, dtype);
  });
}

static Tensor arange(Scalar start, Scalar end, Scalar step, MaybeDType asked) {
  require(step != 0, "the step must not be 0");
  require(select(step > 0, start <= end, end <= start),
          "a step of {0} never leads from {1} to {2}", step, start, end);
  bool isExact = !start.isFloat() && !end.isFloat() && !step.isFloat();
  DType dtype = asked.value_or(isExact ? DType::Int64 : getDefaultFloat());
  Size sign = select(step > 0, Size(1), Size(-1));
  Size count = isExact
                   ? ceilDiv((end - start).toInt() * sign, step.toInt() * sign)
                   : ((end - start) / step).ceil();
  DType compute = isExact || !isFloat(dtype) ? DType::Int64 : DType::Float64;
  Tensor offsets = iota(count).to(compute) * Tensor(step).to(compute);
  return (start.equals(0) ? offsets : offsets + Tensor(start).to(compute))
      .to(dtype);
}

static Tensor eye(Size rows, Size columns, MaybeDType dtype) {
  Shape shape = {rows, columns};
  require(rows >= 0 && columns >= 0, "the shape {0} has a negative size",
          shape);
  return (iota(shape, 0) == iota(shape, 1))
      .to(dtype.value_or(getDefaultFloat()));
}

//===-- Even steps between two ends ---------------------------------------===//

/// Each half counts from its own end, so that both ends are exact.
static Tensor interpolate(Tensor start, Tensor end, const Size &steps,
                          DType compute) {
  require(steps >= 0, "the number of steps must not be negative, but is {0}",
          steps);
  require(start.rank() == 0 && end.rank() == 0,
          "the ends must be 0-d, but have the shapes {0} and {1}",
          start.shape(), end.shape());
  start = start.to(compute);
  end = end.to(compute);
  Tensor step = (end - start) / max(steps - 1, 1);
  Tensor i = iota(steps).to(compute);
  return select(i < max(floorDiv(steps, 2), 1), start + step * i,
                end - step * (steps - 1 - i));
}

/// Float64 is free for constants, which TOSA's export evaluates.
template <typename Start, typename End>
static DType getStepType(DType dtype) {
  bool areNumbers = std::same_as<Start, Scalar> && std::same_as<End, Scalar>;
  return areNumbers || !isFloat(dtype) ? DType::Float64 : getComputeType(dtype);
}

template <typename Start, typename End>
static Tensor linspace(Start start, End end, Size steps, MaybeDType asked) {
  DType dtype = asked.value_or(getDefaultFloat());
  // In half precision, PyTorch rounds every step.
  bool isHalf = isFloat(dtype) && getComputeType(dtype) != dtype;
  return interpolate(convert(start, dtype), convert(end, dtype), steps,
                     isHalf ? dtype : getStepType<Start, End>(dtype))
      .to(dtype);
}

template <typename Start, typename End>
static Tensor logspace(Start start, End end, Size steps, Scalar base,
                       MaybeDType asked) {
  DType dtype = asked.value_or(getDefaultFloat());
  // A lone step is the power of the start as it is given.
  Tensor first = steps.equals(1) ? Tensor(start) : convert(start, dtype);
  Tensor last = steps.equals(1) ? first : convert(end, dtype);
  return pow(base,
             interpolate(first, last, steps, getStepType<Start, End>(dtype)))
      .to(dtype);
}

template <typename Start, typename End>
static void addSpaces(OpTable &ops, const std::string &overload) {
  ops.define("aten.linspace" + overload, linspace<Start, End>);
  ops.define("aten.logspace" + overload, logspace<Start, End>);
}

//===-- Literals and conversions ------------------------------------------===//

namespace {

/// A number, or lists of them nested to any depth.
struct Literal {
  Operand value;
};

} // namespace

template <>
struct Parameter<Literal> : ParameterOfKind<torch::Kind::Any> {
  static Literal from(const Operand &operand) { return {operand}; }
};

/// Without a dtype, the numbers' kind decides.
static Tensor fromLiteral(Literal literal, MaybeDType dtype) {
  if (!literal.value.isList())
    return fullOf({}, literal.value.getScalar(), dtype);
  Tensors members;
  for (const Operand &member : literal.value.getList())
    members.push_back(fromLiteral({member}, dtype));
  return members.empty() ? fullOf({0}, 0.0, dtype)
                         : call("aten.stack", members);
}

static Tensor copyAs(Tensor x, MaybeDType dtype) {
  return x.to(dtype.value_or(x.dtype()));
}

template <DType To>
static Tensor castTo(Tensor x) {
  return x.to(To);
}

static Tensor copy(Tensor self, Tensor source) {
  return broadcastTo(source.to(self.dtype()), self.shape());
}

static Tensor numberToTensor(Scalar number) {
  // Unlike `scalar_tensor`, this keeps all of a float's precision.
  return full({}, number,
              number.isFloat() ? DType::Float64 : resultType({number}));
}

static Tensor progression(Size length, Size start, Size step, DType dtype,
                          Unused) {
  return call("aten.arange.start_step", start, start + length * step, step,
              dtype);
}

static void addConversions(OpTable &ops) {
  using enum DType;
  for (std::string kind : {"", ".bool", ".int", ".float"}) {
    ops.define("aten.tensor" + kind,
               [](Literal data, MaybeDType dtype, Unused requiresGrad) {
                 return fromLiteral(data, dtype);
               });
    ops.define("aten.as_tensor" + (kind.empty() ? ".list" : kind), fromLiteral);
  }
  ops.define("aten._shape_as_tensor",
             [](Tensor x) { return fromLiteral({x.shape()}, Int64); });
  for (auto name : {"aten.to.prim_Device", "aten.to.prim_dtype"})
    ops.define(name, [](Tensor x, optional<int64_t> code) {
      return code ? x.to(getDTypeForCode(*code)) : x;
    });
  ops.define("aten._cast_Byte", castTo<UInt8>);
  ops.define("aten._cast_Char", castTo<Int8>);
  ops.define("aten._cast_Short", castTo<Int16>);
  ops.define("aten._cast_Int", castTo<Int32>);
  ops.define("aten._cast_Long", castTo<Int64>);
  ops.define("aten._cast_Half", castTo<Float16>);
  ops.define("aten._cast_Float", castTo<Float32>);
  ops.define("aten._cast_Double", castTo<Float64>);
}

void addCreation(OpTable &ops) {
  addConversions(ops);
  ops.define("aten.full", fullOf);
  ops.define("aten.full_like", fullLike);
  ops.define("aten.new_full", newFull);
  addFilled<0>(ops, "zeros");
  addFilled<1>(ops, "ones");
  // Any contents would do, and zeros make runs repeatable.
  addFilled<0>(ops, "empty", ".memory_format");
  for (auto name : {"aten.empty_strided", "aten.empty_permuted"})
    ops.define(name, [](Shape shape, Unused layout, MaybeDType dtype) {
      return fullOf(shape, 0.0, dtype);
    });
  ops.define("aten.new_empty_strided",
             [](Tensor x, Shape shape, Unused strides, MaybeDType dtype) {
               return newFull(x, shape, 0, dtype);
             });
  ops.define("aten._efficientzerotensor", [](Shape shape, MaybeDType dtype) {
    return fullOf(shape, 0.0, dtype);
  });
  ops.define("aten.scalar_tensor", [](Scalar value, MaybeDType dtype) {
    return full({}, value, dtype.value_or(getDefaultFloat()));
  });
  ops.define("aten.zero", [](Tensor x) { return fullLike(x, 0, {}); });
  ops.define("aten.fill.Scalar",
             [](Tensor x, Scalar value) { return fullLike(x, value, {}); });
  ops.define("aten.fill.Tensor", [](Tensor x, Tensor value) {
    require(value.rank() == 0, "the value must be 0-d, but has the shape {0}",
            value.shape());
    return copy(x, value);
  });

  ops.define("aten.arange.start_step", arange);
  ops.define("aten.arange.start", [](Scalar from, Scalar to, MaybeDType dtype) {
    return arange(from, to, 1, dtype);
  });
  ops.define("aten.arange", [](Scalar end, MaybeDType dtype) {
    return arange(0, end, 1, dtype);
  });
  addSpaces<Scalar, Scalar>(ops, "");
  addSpaces<Scalar, Tensor>(ops, ".Scalar_Tensor");
  addSpaces<Tensor, Scalar>(ops, ".Tensor_Scalar");
  addSpaces<Tensor, Tensor>(ops, ".Tensor_Tensor");
  ops.define("aten.eye.m", eye);
  ops.define("aten.eye",
             [](Size n, MaybeDType dtype) { return eye(n, n, dtype); });

  // Tensors are values, so a copy is the tensor itself.
  for (auto name :
       {"aten.clone", "aten.contiguous", "aten.alias", "aten.detach",
        "aten.lift_fresh", "aten._lazy_clone", "aten.cpu", "aten.cuda",
        "aten.to.prim_other", "aten.resolve_conj", "aten.resolve_neg"})
    ops.define(name, [](Tensor x) { return x; });
  for (auto name :
       {"aten.to.dtype", "aten.to.dtype_layout", "aten.to.device",
        "aten._to_copy", "aten.as_tensor", "prims.convert_element_type"})
    ops.define(name, copyAs);
  for (auto name : {"aten.to.other", "aten.type_as"})
    ops.define(name, [](Tensor x, Tensor like) { return x.to(like.dtype()); });
  ops.define("aten.copy", copy);

  ops.define("prim.NumToTensor.Scalar", numberToTensor);
  ops.define("prims.iota", progression);
}

} // namespace taper::ops

// Folds Python's numbers and strings, and what a tensor's type tells.
#include "compiler/Torch/Rewrites.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace mlir;

namespace taper::torch {
namespace {

struct RulePattern final : RewritePattern {
  RulePattern(MLIRContext *context, StringRef name, Rule rule)
      : RewritePattern(("torch." + name).str(), /*benefit=*/1, context),
        rule(std::move(rule)) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    // A misfit must leave nothing behind, or the driver would never settle.
    Block scratch;
    PatternRewriter quiet(op->getContext());
    quiet.setInsertionPointToEnd(&scratch);
    Rewrite rewrite(cast<AtenOp>(op), quiet);
    Value value = rule(rewrite);
    if (value)
      value = castTo(quiet, value, rewrite.getResultType());
    if (!value)
      return failure();
    for (Operation &created : llvm::make_early_inc_range(scratch)) {
      created.remove();
      rewriter.insert(&created);
    }
    rewriter.replaceOp(op, value);
    return success();
  }

  Rule rule;
};

/// A constant bool, int or float, where a double holds it exactly.
std::optional<double> getNumber(Value value) {
  constexpr int64_t exact = int64_t{1} << 53;
  value = getRefined(value);
  if (std::optional<int64_t> integer = getConstantInt(value))
    return -exact <= *integer && *integer <= exact
               ? std::optional<double>(*integer)
               : std::nullopt;
  if (auto flag = value.getDefiningOp<ConstantBoolOp>())
    return flag.getValue();
  FloatAttr real;
  if (matchPattern(value, m_Constant(&real)))
    return real.getValueAsDouble();
  return std::nullopt;
}

/// Nothing where Python raises, or where the operator is not listed.
std::optional<double> compute(StringRef name, double a, double b) {
  using Maybe = std::optional<double>;
  auto when = [](bool valid, double value) {
    return valid ? Maybe(value) : std::nullopt;
  };
  return llvm::StringSwitch<Maybe>(name.split('.').second)
      .Case("add", a + b)
      .Case("sub", a - b)
      .Case("mul", a * b)
      .Case("div", when(b != 0, a / b))
      .Case("pow", when(std::isfinite(std::pow(a, b)), std::pow(a, b)))
      .Case("neg", -a)
      .Case("abs", std::abs(a))
      .Case("sqrt", when(a >= 0, std::sqrt(a)))
      .Case("log", when(a > 0, std::log(a)))
      .Case("ceil", std::ceil(a))
      .Case("floor", std::floor(a))
      .Case("eq", a == b)
      .Case("ne", a != b)
      .Case("lt", a < b)
      .Case("le", a <= b)
      .Case("gt", a > b)
      .Case("ge", a >= b)
      .Case("Int", std::trunc(a))
      .Case("Float", a)
      .Case("Bool", a != 0)
      .Default(std::nullopt);
}

bool isWhole(Value number) {
  return getConstantInt(number) || isa<BoolType>(getRefined(number).getType());
}

Value foldNumbers(Rewrite &r) {
  const Schema &schema = r.op.getSchema();
  ValueRange operands = r.op->getOperands();
  std::optional<double> a = getNumber(operands.front());
  std::optional<double> b = getNumber(operands.back());
  std::optional<double> value =
      a && b ? compute(schema.baseName, *a, *b) : std::nullopt;
  if (!value)
    return {};
  Kind kind = schema.returns[0].type.kind;
  bool rounds =
      llvm::is_contained({"aten.ceil", "aten.floor"}, schema.baseName);
  bool staysWhole = llvm::all_of(operands, isWhole) &&
                    !llvm::is_contained({"aten.sqrt", "aten.log", "aten.div"},
                                        schema.baseName) &&
                    (schema.baseName != "aten.pow" || *b >= 0);
  if (kind == Kind::Scalar)
    kind = rounds || staysWhole ? Kind::Int : Kind::Float;
  if (kind == Kind::Bool)
    return r.flag(*value != 0);
  if (kind == Kind::Float)
    return r.create<ConstantFloatOp>(*value);
  return *value == std::trunc(*value) && std::abs(*value) < 0x1p53
             ? r.integer(static_cast<int64_t>(*value))
             : Value();
}

void addNumberRules(RewritePatternSet &patterns) {
  auto isNumber = [](const Argument &each) {
    return !each.type.list && !each.type.optional &&
           llvm::is_contained(
               {Kind::Scalar, Kind::Int, Kind::Float, Kind::Bool},
               each.type.kind);
  };
  static const std::vector<StringRef> names = [&] {
    std::vector<StringRef> found;
    for (const Schema &schema : getSchemas()) {
      size_t most = schema.baseName == "aten.log" ? 1 : 2;
      if (schema.returns.size() == 1 && isNumber(schema.returns[0]) &&
          !schema.arguments.empty() && schema.arguments.size() <= most &&
          llvm::all_of(schema.arguments, isNumber) &&
          compute(schema.baseName, 1, 1))
        found.emplace_back(schema.name);
    }
    return found;
  }();
  for (StringRef name : names)
    addRule(patterns, name, foldNumbers);

  for (bool decisive : {false, true})
    addRule(patterns, decisive ? "aten.__or__.bool" : "aten.__and__.bool",
            [decisive](Rewrite &r) -> Value {
              for (unsigned i : {0, 1})
                if (std::optional<double> known = getNumber(r[i]))
                  return (*known != 0) == decisive ? r[i] : r[1 - i];
              return {};
            });
  addRule(patterns, "aten.Int.Scalar", [](Rewrite &r) {
    return isa<IntType>(r[0].getType()) ? r[0] : Value();
  });
  addRule(patterns, "aten.__derive_index", [](Rewrite &r) {
    return r.call<IntType>(
        "aten.add.int", {r[1], r.call<IntType>("aten.mul.int", {r[0], r[2]})});
  });
  // The length is max(0, -floor((lo - hi) / step)).
  addRule(patterns, "aten.__range_length", [](Rewrite &r) {
    Value span = r.call<IntType>("aten.sub.int", {r[0], r[1]});
    Value steps = r.call<IntType>("aten.floordiv.int", {span, r[2]});
    return r.call<IntType>(
        "prim.max.int", {r.call<IntType>("aten.neg.int", steps), r.integer(0)});
  });
}

/// What Python's `str` gives, for the types whose text is simple.
std::optional<std::string> spell(Value value) {
  if (std::optional<StringRef> text = getConstantString(value))
    return text->str();
  if (std::optional<int64_t> integer = getConstantInt(value))
    return std::to_string(*integer);
  if (auto flag = getRefined(value).getDefiningOp<ConstantBoolOp>())
    return flag.getValue() ? "True" : "False";
  return std::nullopt;
}

void addStringRules(RewritePatternSet &patterns) {
  using Binary = Value (*)(Rewrite &, StringRef, StringRef);
  auto add = [&](StringRef name, Binary apply) {
    addRule(patterns, name, [apply](Rewrite &r) {
      auto a = getConstantString(r[0]);
      auto b = getConstantString(r.op->getOperands().back());
      return a && b ? apply(r, *a, *b) : Value();
    });
  };
  for (StringRef name : {"aten.eq.str", "aten.eq.device"})
    add(name,
        [](Rewrite &r, StringRef a, StringRef b) { return r.flag(a == b); });
  add("aten.ne.str",
      [](Rewrite &r, StringRef a, StringRef b) { return r.flag(a != b); });
  add("aten.add.str", [](Rewrite &r, StringRef a, StringRef b) -> Value {
    return r.create<ConstantStrOp>(StringRef((a + b).str()));
  });
  add("aten.len.str", [](Rewrite &r, StringRef a, StringRef) {
    return llvm::isASCII(a) ? r.integer(a.size()) : Value();
  });
  add("aten.Float.str", [](Rewrite &r, StringRef a, StringRef) -> Value {
    double real = 0;
    return a.getAsDouble(real) ? Value() : r.create<ConstantFloatOp>(real);
  });
  addRule(patterns, "aten.str", [](Rewrite &r) -> Value {
    std::optional<std::string> text = spell(r[0]);
    return text ? r.create<ConstantStrOp>(StringRef(*text)) : Value();
  });
  addRule(patterns, "aten.join", [](Rewrite &r) -> Value {
    std::optional<StringRef> separator = getConstantString(r[0]);
    std::optional<ValueRange> members = getMembers(r[1]);
    if (!separator || !members || !llvm::all_of(*members, getConstantString))
      return {};
    auto texts = llvm::map_range(
        *members, [](Value each) { return getConstantString(each).value(); });
    return r.create<ConstantStrOp>(StringRef(llvm::join(texts, *separator)));
  });
  addRule(patterns, "aten.device.with_index", [](Rewrite &r) -> Value {
    std::optional<std::string> kind = spell(r[0]), index = spell(r[1]);
    return kind && index
               ? r.create<ConstantDeviceOp>(StringRef(*kind + ":" + *index))
               : Value();
  });
}

/// Whether a value is None, if its type tells.
std::optional<bool> isNone(Value value) {
  Type type = getRefined(value).getType();
  if (isa<OptionalType, UnionType, AnyType>(type))
    return std::nullopt;
  return isa<NoneType>(type);
}

/// PyTorch's code of a dtype, which is its position here.
std::optional<int64_t> getDtypeCode(Type dtype) {
  constexpr StringLiteral names[] = {
      "ui8",          "si8",           "si16",          "si32",
      "si64",         "f16",           "f32",           "f64",
      "complex<f16>", "complex<f32>",  "complex<f64>",  "i1",
      "!torch.qint8", "!torch.quint8", "!torch.qint32", "bf16"};
  std::string text;
  llvm::raw_string_ostream(text) << dtype;
  const auto *found = llvm::find(names, text);
  return found == std::end(names) ? std::nullopt
                                  : std::optional(found - std::begin(names));
}

/// The one element of a tensor that is made of a number or is a literal.
Value getItem(Rewrite &r) {
  Value tensor = r[0];
  while (auto cast = tensor.getDefiningOp<StaticInfoCastOp>())
    tensor = cast.getInput();
  auto type = dyn_cast<ValueTensorType>(tensor.getType());
  if (!type || !type.getDtype())
    return {};
  if (auto source = tensor.getDefiningOp<AtenOp>();
      source && source.getSchema().name == "prim.NumToTensor.Scalar" &&
      (type.getDtype().isSignedInteger(64) || type.getDtype().isF64()))
    return source->getOperand(0);
  DenseElementsAttr data;
  if (!matchPattern(tensor, m_Constant(&data)) || data.getNumElements() != 1)
    return {};
  if (isa<mlir::FloatType>(type.getDtype()))
    return r.create<ConstantFloatOp>(
        data.getSplatValue<FloatAttr>().getValueAsDouble());
  if (type.getDtype().isInteger(1))
    return r.flag(data.getSplatValue<bool>());
  if (!type.getDtype().isInteger() || type.getDtype().isUnsignedInteger(64))
    return {};
  APInt bits = data.getSplatValue<APInt>();
  return r.integer(type.getDtype().isUnsignedInteger()
                       ? static_cast<int64_t>(bits.getZExtValue())
                       : bits.getSExtValue());
}

template <typename Result>
void addItemRule(RewritePatternSet &patterns, StringRef name,
                 StringRef conversion) {
  addRule(patterns, name, [conversion](Rewrite &r) -> Value {
    Value item = getItem(r);
    if (!item || isa<Result>(item.getType()))
      return item;
    if (!isa<BoolType>(r.getResultType()))
      return r.call<Result>(conversion, item);
    return r.call<BoolType>("aten.Bool.float",
                            r.call<FloatType>(conversion, item));
  });
}

/// Nested lists of the elements of `tensor`, whose sizes are static.
Value listElements(OpBuilder &builder, Value tensor, Type type) {
  Location loc = tensor.getLoc();
  auto list = dyn_cast<ListType>(type);
  if (!list)
    return AtenOp::create(builder, loc,
                          isa<IntType>(type)     ? "aten.Int.Tensor"
                          : isa<FloatType>(type) ? "aten.Float.Tensor"
                                                 : "aten.Bool.Tensor",
                          type, tensor)
        ->getResult(0);
  auto whole = cast<BaseTensorType>(tensor.getType());
  Type rowType = whole.withSizes(whole.getSizes().drop_front());
  Value axis = ConstantIntOp::create(builder, loc, int64_t{0});
  SmallVector<Value> members;
  for (int64_t i = 0; i < whole.getSizes().front(); ++i) {
    Value index = ConstantIntOp::create(builder, loc, i);
    auto row = AtenOp::create(builder, loc, "aten.select.int", rowType,
                              {tensor, axis, index});
    members.push_back(
        listElements(builder, row->getResult(0), list.getElementType()));
  }
  return ListConstructOp::create(builder, loc, list, members);
}

LogicalResult expandToList(ToListOp op, PatternRewriter &rewriter) {
  constexpr int64_t longest = 4096;
  if (op.getInputs().empty() || op->getNumResults() != 1)
    return failure();
  auto tensor = dyn_cast<ValueTensorType>(op.getInputs()[0].getType());
  if (!tensor || !tensor.getRanked())
    return failure();
  Type element = op->getResult(0).getType();
  int64_t room = longest;
  for (int64_t size : tensor.getSizes()) {
    auto list = dyn_cast<ListType>(element);
    if (!list || ShapedType::isDynamic(size))
      return failure();
    element = list.getElementType();
    room /= std::max<int64_t>(size, 1);
  }
  if (room == 0 || !isa<IntType, FloatType, BoolType>(element))
    return failure();
  rewriter.replaceOp(op, listElements(rewriter, op.getInputs()[0],
                                      op->getResult(0).getType()));
  return success();
}

void addTensorRules(RewritePatternSet &patterns) {
  auto getDtype = [](Rewrite &r) {
    return cast<BaseTensorType>(r[0].getType()).getDtype();
  };
  addRule(patterns, "prim.dtype", [=](Rewrite &r) {
    auto code = getDtype(r) ? getDtypeCode(getDtype(r)) : std::nullopt;
    return code ? r.integer(*code) : Value();
  });
  addRule(patterns, "aten.is_floating_point", [=](Rewrite &r) {
    return getDtype(r) ? r.flag(isa<mlir::FloatType>(getDtype(r))) : Value();
  });
  // The dialect's tensors are strided, and on no particular device.
  // Outside training the result is the input itself, so a write reaches both.
  for (StringRef name : {"aten.dropout", "aten.alpha_dropout",
                         "aten.feature_dropout", "aten.feature_alpha_dropout"})
    addRule(patterns, name, [](Rewrite &r) {
      auto trains = r[2].getDefiningOp<ConstantBoolOp>();
      bool isMutable = isa<MutableTensorType>(r[0].getType()) &&
                       isa<MutableTensorType>(r.getResultType());
      return trains && !trains.getValue() && isMutable ? r[0] : Value();
    });
  addRule(patterns, "prim.layout", [](Rewrite &r) { return r.integer(0); });
  addRule(patterns, "prim.device", [](Rewrite &r) -> Value {
    return r.create<ConstantDeviceOp>(StringRef("cpu"));
  });
  addRule(patterns, "aten.len.Tensor", [](Rewrite &r) {
    return r.call<IntType>("aten.size.int", {r[0], r.integer(0)});
  });
  for (StringRef name :
       {"aten.item", "aten.ScalarImplicit", "aten._local_scalar_dense"})
    addRule(patterns, name, getItem);
  addItemRule<IntType>(patterns, "aten.Int.Tensor", "aten.Int.Scalar");
  addItemRule<FloatType>(patterns, "aten.Float.Tensor", "aten.Float.Scalar");
  addItemRule<FloatType>(patterns, "aten.FloatImplicit", "aten.Float.Scalar");
  addItemRule<BoolType>(patterns, "aten.Bool.Tensor", "aten.Float.Scalar");
  addRule(patterns, "aten.IntImplicit", getItem);
  patterns.add(expandToList);
}

} // namespace

void addRule(RewritePatternSet &patterns, StringRef name, Rule rule) {
  patterns.add<RulePattern>(patterns.getContext(), name, std::move(rule));
}

Value getRefined(Value value) {
  while (auto derefine = value.getDefiningOp<DerefineOp>())
    value = derefine.getInput();
  return value;
}

std::optional<StringRef> getConstantString(Value value) {
  StringAttr text;
  if (matchPattern(getRefined(value), m_Constant(&text)))
    return text.getValue();
  return std::nullopt;
}

LogicalResult FormatOp::canonicalize(FormatOp op, PatternRewriter &rewriter) {
  if (op->use_empty()) {
    rewriter.eraseOp(op);
    return success();
  }
  std::optional<StringRef> rest = op.getInputs().empty()
                                      ? std::nullopt
                                      : getConstantString(op.getInputs()[0]);
  if (!rest || rest->count("{}") != op.getInputs().size() - 1)
    return failure();
  std::string text;
  for (Value argument : op.getInputs().drop_front()) {
    std::optional<std::string> piece = spell(argument);
    if (!piece)
      return failure();
    auto [before, after] = rest->split("{}");
    text += before.str() + *piece;
    rest = after;
  }
  rewriter.replaceOpWithNewOp<ConstantStrOp>(op, StringRef(text + rest->str()));
  return success();
}

void addScalarRewrites(RewritePatternSet &patterns) {
  addNumberRules(patterns);
  addStringRules(patterns);
  addTensorRules(patterns);
  for (bool same : {true, false})
    addRule(
        patterns, same ? "aten.__is__" : "aten.__isnot__", [same](Rewrite &r) {
          std::optional<bool> a = isNone(r[0]), b = isNone(r[1]);
          return a && b && (*a || *b) ? r.flag((*a == *b) == same) : Value();
        });
  for (StringRef name :
       {"prim.unchecked_cast", "prim.unchecked_unwrap_optional"})
    addRule(patterns, name, [](Rewrite &r) { return getRefined(r[0]); });
}

} // namespace taper::torch

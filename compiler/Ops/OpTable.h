// The table from PyTorch's schemas to their definitions.
//
//   ops.define("aten.flip", [](Tensor x, Ints dims) {
//     return reverse(x, x.axes(dims));
//   });
//   ops.elementwise("aten.xlogy", Promote::IntToFloat, xlogy);
//
// A definition takes its schema's arguments in order, except for those that
// say where a result lives (device, layout, memory format, pinning). Its
// signature is checked against the schema when the table is built. In-place,
// `out=`, `_copy` and `_foreach_` variants follow by rule, unless defined.
#pragma once

#include "compiler/Ops/Operand.h"

#include <map>
#include <set>
#include <tuple>

namespace taper::ops {

/// What `OpTable::elementwise` does to the tensors that a definition takes.
enum class Promote : uint8_t {
  /// Nothing.
  None,
  /// Casts them to their result type, for ops that never round.
  Exact,
  /// Also computes half precision in float32.
  Common,
  /// Also turns integers into floats.
  IntToFloat,
  /// As Common, but rejects integers.
  FloatOnly,
};

/// How `OpTable::elementwise` brings numbers to the result type. PyTorch's
/// kernels differ in this.
enum class Numbers : uint8_t {
  /// Like any tensor: they round, wrap around and overflow to infinity.
  Cast,
  /// As Cast, but they are required to fit.
  Checked,
  /// As Cast, but a second operand of one element skips half precision.
  WideSecond,
};

struct Definition {
  const torch::Schema *schema;
  /// Takes an operand for each of the schema's arguments. Gives the results,
  /// or, if there are none, the new values of the arguments that it writes.
  std::function<Operands(const Operands &)> run;
  /// It comes from `OpTable::elementwise`, so `define` may replace it.
  bool isGeneric = false;
};

class OpTable {
public:
  static const OpTable &get();

  /// Null if the overload has no definition.
  const Definition *find(std::string_view name) const;
  /// The overloads that have a definition, sorted.
  std::vector<std::string> getNames() const;

  /// Defines one overload, by a function or a lambda without captures.
  template <typename Callable>
  void define(std::string_view name, Callable function) {
    add(name, erase(+function), Domain::Real);
  }

  /// Defines each overload of `baseName` that fits the function, where a Scalar
  /// fits a Tensor. The result takes the broadcast shape of all tensors.
  template <typename Callable>
  void elementwise(std::string_view baseName, Promote promote,
                   Callable function, Numbers numbers = Numbers::Cast) {
    addElementwise(baseName, promote, numbers, erase(+function), Domain::Real);
  }

  /// Defines each overload of `baseName` that only takes and returns numbers,
  /// and as many as the function does.
  template <typename Callable>
  void arithmetic(std::string_view baseName, Callable function) {
    addNumeric(baseName, erase(+function));
  }

  /// Gives `baseName` every definition that `original` has so far.
  void alias(std::string_view baseName, std::string_view original);

  /// A definition refuses complex tensors, numbers and dtypes, unless this says
  /// that it is right for them. `name` is an overload, or stands for them all.
  void acceptComplex(std::string_view name);

  /// As `define` and `elementwise`, for the calls of a defined operator that
  /// have a complex argument. A Tensor fits a Scalar, which is never complex.
  template <typename Callable>
  void defineComplex(std::string_view name, Callable function) {
    add(name, erase(+function), Domain::Complex);
  }
  template <typename Callable>
  void elementwiseComplex(std::string_view baseName, Callable function) {
    addElementwise(baseName, Promote::Common, Numbers::Cast, erase(+function),
                   Domain::Complex);
  }

private:
  enum class Domain : uint8_t { Real, Complex };

  /// A typed function behind one calling convention.
  struct Function {
    void (*address)();
    Operands (*invoke)(void (*address)(), const Operands &arguments);
    std::vector<torch::SchemaType> parameters, results;
  };

  template <typename T>
  struct Results {
    static std::vector<torch::SchemaType> types() {
      return {Parameter<T>::type};
    }
    static Operands pack(const T &value) { return {Operand(value)}; }
  };

  template <typename... Ts>
  struct Results<std::tuple<Ts...>> {
    static std::vector<torch::SchemaType> types() {
      return {Parameter<Ts>::type...};
    }
    static Operands pack(const std::tuple<Ts...> &values) {
      return std::apply(
          [](const Ts &...each) { return Operands{Operand(each)...}; }, values);
    }
  };

  template <typename Result, typename... Args>
  static Function erase(Result (*function)(Args...)) {
    auto invoke = [](void (*address)(), const Operands &arguments) -> Operands {
      auto apply = [&]<size_t... I>(std::index_sequence<I...>) {
        return reinterpret_cast<Result (*)(Args...)>(address)(
            Parameter<std::remove_cvref_t<Args>>::from(arguments[I])...);
      };
      if constexpr (std::is_void_v<Result>) {
        apply(std::index_sequence_for<Args...>());
        return {};
      } else {
        return Results<Result>::pack(apply(std::index_sequence_for<Args...>()));
      }
    };
    Function erased{reinterpret_cast<void (*)()>(function),
                    invoke,
                    {Parameter<std::remove_cvref_t<Args>>::type...}};
    if constexpr (!std::is_void_v<Result>)
      erased.results = Results<Result>::types();
    return erased;
  }

  OpTable();

  void add(std::string_view name, const Function &function, Domain domain);
  void addElementwise(std::string_view baseName, Promote promote,
                      Numbers numbers, const Function &function, Domain domain);
  void addNumeric(std::string_view baseName, const Function &function);
  /// Adds `definition`, which replaces only a generic one.
  void insert(Definition definition, Domain domain);

  std::map<std::string_view, Definition> definitions, complexDefinitions;
  std::set<std::string, std::less<>> acceptsComplex;
};

/// Runs another operator's definition. Trailing arguments take their defaults.
Operands callWith(std::string_view name, Operands arguments);

/// `callWith` for an operator that returns one tensor.
template <typename... Arguments>
Tensor call(std::string_view name, const Arguments &...arguments) {
  return callWith(name, {Operand(arguments)...}).front().getTensor();
}

} // namespace taper::ops

// What an ONNX operator's definition is written with, beside Builder.h.
//
//   static Tensor softmax(const Node &node) {
//     Tensor x = node[0];
//     int64_t axis = node.get<int64_t>("axis", node.opset() < 13 ? 1 : -1);
//     ...
//     return call("aten.softmax.int", x, axis);
//   }
//
// A tensor is a Tensor, a sequence is a list of them, and an optional is its
// value or None. A node is refused as unsupported if it has an input or an
// attribute that its definition never asked for, since that might change the
// result. So read them all, whichever way the definition then goes.
#pragma once

#include "compiler/Ops/Elements.h"
#include "compiler/Ops/OpTable.h"

namespace taper::ops::onnx {

using std::optional;
using Reals = std::vector<double>;
using Strings = std::vector<std::string>;

/// The dtype for one of `TensorProto.DataType`. Fails as unsupported if there
/// is none.
DType getDType(int64_t code);

class Node {
public:
  struct State;
  explicit Node(State &state) : state(state) {}

  /// The version of the operator's own domain.
  int64_t opset() const;

  /// These count the inputs and outputs that are left empty too.
  size_t numInputs() const;
  size_t numOutputs() const;
  /// False if the output is left out, or nothing reads it.
  bool isUsed(size_t output) const;

  /// Fails if the input is left out.
  Tensor operator[](size_t input) const;
  optional<Tensor> find(size_t input) const;
  /// The tensors from `first` on.
  Tensors inputs(size_t first = 0) const;
  /// An input of any kind. It is None if left out.
  Operand operand(size_t input) const;

  /// An attribute: `int64_t`, `bool`, `double`, `std::string`, `Ints`, `Reals`,
  /// `Strings` or `Tensor`. Fails if it is of another kind.
  template <typename T>
  optional<T> find(std::string_view name) const;
  template <typename T>
  T get(std::string_view name, std::type_identity_t<T> otherwise) const {
    return find<T>(name).value_or(std::move(otherwise));
  }
  template <typename T>
  T get(std::string_view name) const {
    optional<T> value = find<T>(name);
    if (!value)
      fail("the attribute '{0}' is missing", name);
    return *std::move(value);
  }
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names) const;

  /// Subgraphs are numbered in the order of their attributes' names, so that
  /// `else_branch` is 0 and `then_branch` is 1.
  size_t numGraphs() const;
  /// Empty unless the importer stated them, which torch-mlir's does not.
  Strings getGraphNames() const;
  size_t numGraphInputs(size_t graph) const;
  /// Nothing if the subgraph does not declare it.
  optional<int64_t> findGraphInputRank(size_t graph, size_t input) const;
  size_t numGraphOutputs(size_t graph) const;
  /// Builds a subgraph on these inputs, here. It may be run any number of
  /// times, also inside `branch` and `loop`.
  Operands runGraph(size_t graph, const Operands &arguments) const;

private:
  State &state;
};

/// The newest version of the default domain that the definitions follow.
inline constexpr int64_t kNewestOpset = 29;

class Table {
public:
  struct Entry {
    /// Gives at least the outputs that are used.
    std::function<Operands(const Node &)> run;
    int64_t since;
  };

  static const Table &get();

  /// Null if the operator has no definition.
  const Entry *find(std::string_view name) const;
  /// Sorted.
  Strings getNames() const;

  /// `name` is "Relu", or "com.microsoft.Attention" in another domain.
  /// `function` takes the node, and gives a Tensor, or Tensors or Operands with
  /// one member for each output. `since` is needed only if another domain had
  /// the name first: torch-mlir's text leaves domains out.
  template <typename Callable>
  void define(std::string_view name, Callable function, int64_t since = 1) {
    add(name,
        {[function](const Node &node) { return pack(function(node)); }, since});
  }

private:
  Table();

  static Operands pack(const Tensor &result);
  static Operands pack(const Tensors &results);
  static Operands pack(Operands results) { return results; }
  void add(std::string_view name, Entry entry);

  std::map<std::string, Entry, std::less<>> entries;
};

} // namespace taper::ops::onnx

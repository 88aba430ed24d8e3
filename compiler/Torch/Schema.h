// PyTorch's operator schemas, parsed. This header includes nothing of MLIR.
//
//   const Schema *add = findSchema("aten.add.Tensor");
//   add->arguments[2].name          // "alpha"
//   add->arguments[2].defaultValue  // int64_t{1}
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace taper::torch {

/// `SymInt` is Int, and `SymBool` is Bool. A ScalarType, a Layout and a
/// MemoryFormat travel as PyTorch's integer codes.
enum class Kind : uint8_t {
  Tensor,
  Scalar,
  Int,
  Float,
  Bool,
  Complex,
  String,
  ScalarType,
  Layout,
  MemoryFormat,
  Device,
  Generator,
  /// A type variable, or a type that has no kind of its own.
  Any,
};

struct SchemaType {
  /// Of the value, or of a list's elements.
  Kind kind = Kind::Any;
  /// `Tensor?`, `int[]?`.
  bool optional = false;
  bool list = false;
  /// `Tensor?[]`.
  bool optionalElements = false;
  /// The 2 of `int[2]`, for which PyTorch repeats a single value; else 0.
  int listSize = 0;

  bool operator==(const SchemaType &) const = default;
  /// As a schema spells it: "int[2]?".
  std::string str() const;
};

/// `std::monostate` is None. The alternative follows the argument's kind, so
/// the default of `float p=2` is 2.0 and that of `int[2] stride=1` is {1, 1}.
using DefaultValue = std::variant<std::monostate, bool, int64_t, double,
                                  std::string, std::vector<int64_t>>;

/// An argument or a result.
struct Argument {
  /// Empty for most results.
  std::string_view name;
  SchemaType type;
  std::optional<DefaultValue> defaultValue;
  /// The `a` of `Tensor(a)`: values with the same set may share memory.
  std::string_view aliasSet;
  /// `Tensor(a!)`.
  bool written = false;
  bool keywordOnly = false;

  /// Whether this is a destination of an `out=` overload.
  bool isOut() const { return written && keywordOnly; }
};

struct Schema {
  /// "aten.add.Tensor"; a default overload has no suffix.
  std::string name;
  /// "aten.add".
  std::string baseName;
  /// "Tensor".
  std::string_view overload;
  /// As PyTorch prints it.
  std::string_view text;
  std::vector<Argument> arguments;
  std::vector<Argument> returns;
  /// It may draw from a random generator.
  bool random = false;
  /// It matters even if nothing uses its results, as a check does.
  bool observable = false;
  /// It writes to tensor arguments that the schema does not mark.
  bool hiddenWrites = false;

  std::optional<size_t> findArgument(std::string_view argument) const;
  /// Whether it writes to an argument that is not keyword-only.
  bool isInPlace() const;
  bool hasOut() const;
  /// Whether a result aliases an argument without writing to it.
  bool isView() const;
};

/// Sorted by name. Schemas live as long as the process.
std::span<const Schema> getSchemas();

/// Null if PyTorch has no overload of that name.
const Schema *findSchema(std::string_view name);

/// Every overload of, say, "aten.add".
std::vector<const Schema *> getOverloads(std::string_view baseName);

} // namespace taper::torch

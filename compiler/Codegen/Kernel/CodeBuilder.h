// Emits loops and memory accesses whose indices are `Size` expressions.
//
//   code.loop(0, rows, [&](const Size &i) {
//     code.vectorLoop(columns, [&](const Size &j) {
//       code.store(code.load(x, j * rows + i), y, i * columns + j);
//     });
//   });
//
// Inside `vectorLoop`, `j` is `width * block + lane`. How an offset depends on
// the lane decides between a scalar access, a vector one and a gather. Each
// part of an index is computed once, in the outermost loop that can hold it.
#pragma once

#include "compiler/Core/Size.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace taper::codegen {

/// An array in memory. Bools take a byte there and are `i1` in registers.
struct Pointer {
  mlir::Value address;
  /// Signless.
  mlir::Type element;
  /// Nothing writes what is read through it while this function runs.
  bool isInvariant = false;
};

using Values = llvm::SmallVector<mlir::Value>;

/// Calls a function, and declares it in `module` if that is still to do.
/// `result` is null if there is none.
mlir::Value emitCall(mlir::ImplicitLocOpBuilder &b, mlir::ModuleOp module,
                     llvm::StringRef name, mlir::Type result,
                     mlir::ValueRange arguments);

class CodeBuilder {
public:
  /// One character for each type: `p` is a pointer, `i` an i64 and `v` void.
  /// The first is the result.
  using Signature = llvm::StringRef;

  /// Starts a function at the end of `module`.
  CodeBuilder(mlir::ModuleOp module, llvm::StringRef name, Signature signature,
              int64_t width);
  virtual ~CodeBuilder() = default;

  mlir::Value parameter(unsigned number) const;
  mlir::Value addParameter(mlir::Type type);
  void emitReturn();
  /// Returns from the function if `condition` holds. Only outside loops.
  void returnIf(mlir::Value condition, llvm::function_ref<void()> before = {});
  mlir::Value call(llvm::StringRef name, Signature signature,
                   mlir::ValueRange arguments);
  mlir::Value call(llvm::StringRef name, mlir::Type result,
                   mlir::ValueRange arguments) {
    return emitCall(b, module, name, result, arguments);
  }
  mlir::Value addressOf(llvm::StringRef name, Signature signature);

  //===-- Indices ---------------------------------------------------------===//

  /// An i64, or a vector of them if `size` varies.
  mlir::Value index(const Size &size);
  /// A symbol for an i64 or a vector of them, within inclusive bounds.
  Size bind(mlir::Value value, std::optional<Size> lower,
            std::optional<Size> upper);
  /// A symbol for `size`. It hides the expression and tells its bounds.
  Size name(const Size &size, const Size &lower, const Size &upper);
  /// A symbol for a scalar that LLVM cannot see into either. Its strength
  /// reduction would otherwise compute a minimum anew inside an inner loop.
  Size pin(const Size &size);
  /// Whether `size` differs between lanes.
  bool varies(const Size &size) const;

  //===-- Control flow ----------------------------------------------------===//

  using Body = llvm::function_ref<void(const Size &)>;
  using CarryingBody = llvm::function_ref<Values(const Size &, Values)>;

  /// A loop of no more than `unroll` trips, if that is known, leaves no loop.
  Values loop(const Size &begin, const Size &end, Values carried,
              CarryingBody body, int64_t unroll = 1);
  void loop(const Size &begin, const Size &end, Body body, int64_t unroll = 1);

  /// Runs `then` if `lhs < rhs`, else `otherwise`. Both yield `types`.
  Values ifBelow(const Size &lhs, const Size &rhs, mlir::TypeRange types,
                 llvm::function_ref<Values()> then,
                 llvm::function_ref<Values()> otherwise);
  void ifBelow(const Size &lhs, const Size &rhs,
               llvm::function_ref<void()> then,
               llvm::function_ref<void()> otherwise = {});
  void ifTrue(mlir::Value condition, llvm::function_ref<void()> then);

  /// Names the innermost loop or branch. What was emitted in it can be used for
  /// as long as it `isOpen`.
  unsigned currentScope() const { return scopes.back().id; }
  bool isOpen(unsigned scope) const;

  //===-- Vectors ---------------------------------------------------------===//

  /// Gives `body` the lane. Only the first `active` lanes, at least one, touch
  /// memory.
  void withLanes(const Size &active, Body body);

  /// Covers the part of [0, extent) that lies in `count` vectors from `first`.
  Values vectorLoop(const Size &extent, const Size &first, const Size &count,
                    Values carried, CarryingBody body, int64_t unroll = 1);
  void vectorLoop(const Size &extent, const Size &first, const Size &count,
                  Body body, int64_t unroll = 1);
  void vectorLoop(const Size &extent, Body body);

  bool hasLanes() const { return lanes.has_value(); }
  /// Which lanes are active, or null if all are.
  mlir::Value laneMask() const { return lanes ? lanes->mask : nullptr; }

  mlir::Type vectorOf(mlir::Type element) const;
  /// Repeats a scalar across the lanes, and leaves a vector as it is.
  mlir::Value spread(mlir::Value value);
  /// Spreads all of `values` if one of them is a vector.
  void match(llvm::MutableArrayRef<mlir::Value> values);
  /// One lane of a vector; a scalar is its own lane.
  mlir::Value extract(mlir::Value value, mlir::Value lane);
  /// Whether any of a vector of bools is true.
  mlir::Value anyLane(mlir::Value bools);
  mlir::Value shuffle(mlir::Value lhs, mlir::Value rhs,
                      llvm::ArrayRef<int64_t> lanes);
  /// `a * b + c`, rounded once where the processor can.
  mlir::Value multiplyAdd(mlir::Value a, mlir::Value b, mlir::Value c);
  /// `type` is a signless scalar or vector.
  mlir::Value zero(mlir::Type type);

  //===-- Memory ----------------------------------------------------------===//

  mlir::Value address(const Pointer &base, const Size &offset);
  mlir::Value load(const Pointer &base, const Size &offset);
  void store(mlir::Value value, const Pointer &base, const Size &offset);
  enum class Need : uint8_t { Soon, Later, ToWrite };
  /// The offset may lie outside the array. Lanes must lie side by side, or else
  /// nothing is fetched.
  void prefetch(const Pointer &base, const Size &offset, Need need);
  /// Uninitialised room on the stack.
  Pointer allocate(mlir::Type element, int64_t count);
  mlir::Type pointerType() const;
  mlir::Value isNull(mlir::Value pointer);
  /// A pointer, float or integer as the 64 bits that the ABI passes.
  mlir::Value toWord(mlir::Value value, bool isSigned = true);
  mlir::Value fromWord(mlir::Value word, mlir::Type type);

  mlir::ImplicitLocOpBuilder b;
  /// The number of lanes.
  const int64_t width;

protected:
  /// The value of a symbol that was not bound here. It is called with the
  /// builder outside all loops.
  virtual mlir::Value resolve(const Size &symbol) = 0;
  /// The quotient of `atom`, whose operands are not negative.
  virtual mlir::Value divide(const Size::Atom &atom, mlir::Value lhs,
                             mlir::Value rhs);
  /// Runs `emit` with the builder outside all loops.
  mlir::Value atTop(llvm::function_ref<mlir::Value()> emit);
  void rename(llvm::StringRef name);

private:
  struct Scope {
    unsigned id = 0;
    /// The loop or branch; null for the function itself.
    mlir::Operation *owner = nullptr;
    std::map<Size, mlir::Value, Size::Less> indices;
    llvm::DenseMap<mlir::Value, std::map<Size, mlir::Value, Size::Less>>
        addresses;
  };
  struct Binding {
    /// Keeps the symbol's address from being reused.
    Size symbol;
    mlir::Value value;
    size_t depth;
  };
  struct Lanes {
    Size lane;
    mlir::Value mask;
  };

  Size bindAt(mlir::Value value, size_t depth, std::optional<Size> lower,
              std::optional<Size> upper);
  size_t depthOf(const Size &size) const;
  mlir::Value atDepth(size_t depth, llvm::function_ref<mlir::Value()> emit);
  Values inRegion(mlir::Operation *owner, mlir::Block &block,
                  llvm::function_ref<Values()> body);
  Values branch(mlir::Value condition, mlir::TypeRange types,
                llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  std::pair<Size, Size> splitInnermost(const Size &size) const;
  mlir::Value emitIndex(const Size &size);
  mlir::Value emitAtom(const Size &atom);
  std::optional<Size> firstOfContiguous(const Size &offset) const;
  mlir::Value fullMask();
  mlir::Operation *declare(llvm::StringRef name, Signature signature);

  mlir::ModuleOp module;
  mlir::Operation *function;
  std::vector<Scope> scopes;
  unsigned scopeCount = 0;
  llvm::DenseMap<const Size::Atom *, Binding> bindings;
  std::vector<Size> vectorSymbols;
  std::optional<Lanes> lanes;
};

} // namespace taper::codegen

#include "compiler/Codegen/Upstream/Boundary.h"

#include "compiler/Core/Core.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace taper::codegen {
namespace {

/// The arguments that the function has after `bindTensors`.
enum Argument : uint8_t { Call, Inputs, Constants, Allocations, NumArguments };

class BoundaryBuilder : public ImplicitLocOpBuilder {
public:
  explicit BoundaryBuilder(func::FuncOp function)
      : ImplicitLocOpBuilder(function.getLoc(), function.getContext()),
        function(function), converter(function.getContext()) {}

  Type pointer() { return LLVM::LLVMPointerType::get(getContext()); }
  Value integer(int64_t value) {
    return LLVM::ConstantOp::create(*this, getI64Type(), value);
  }
  Value argument(Argument which) {
    return function.front().getArguments().take_back(NumArguments)[which];
  }

  /// Pointers and sizes both take one 64-bit word.
  Value word(Value array, int32_t index) {
    return LLVM::GEPOp::create(*this, pointer(), getI64Type(), array,
                               ArrayRef<LLVM::GEPArg>{index});
  }
  Value load(Type type, Value array, int32_t index) {
    return LLVM::LoadOp::create(*this, type, word(array, index));
  }

  void requireMemory(Value data) {
    Value null = LLVM::ZeroOp::create(*this, pointer());
    cf::AssertOp::create(
        *this, LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne, data, null),
        "out of memory");
  }

  /// Reads a tensor or a scalar of `type`.
  Value read(Type type, Value data, Value sizeList, DenseI64ArrayAttr order);
  void writeResult(int64_t index, Value value);

private:
  Value view(Type type, Value data, ValueRange sizes, DenseI64ArrayAttr order);

  func::FuncOp function;
  LLVMTypeConverter converter;
};

} // namespace

static ArrayRef<int64_t> getShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

/// A memref over dense memory whose axes lie in `order`, which may be null.
Value BoundaryBuilder::view(Type type, Value data, ValueRange sizes,
                            DenseI64ArrayAttr order) {
  auto axes = llvm::to_vector(llvm::seq<int64_t>(sizes.size()));
  MemRefLayoutAttrInterface layout;
  if (order) {
    llvm::copy(order.asArrayRef(), axes.begin());
    layout = StridedLayoutAttr::get(
        getContext(), 0,
        SmallVector<int64_t>(axes.size(), ShapedType::kDynamic));
  }
  auto memref =
      MemRefType::get(getShape(type), getElementTypeOrSelf(type), layout);
  Location loc = getLoc();
  auto fields =
      MemRefDescriptor::poison(*this, loc, converter.convertType(memref));
  fields.setAllocatedPtr(*this, loc, data);
  fields.setAlignedPtr(*this, loc, data);
  fields.setOffset(*this, loc, integer(0));
  Value stride = integer(1);
  for (int64_t axis : llvm::reverse(axes)) {
    fields.setSize(*this, loc, axis, sizes[axis]);
    fields.setStride(*this, loc, axis, stride);
    stride = LLVM::MulOp::create(*this, stride, sizes[axis]);
  }
  return UnrealizedConversionCastOp::create(*this, memref, Value(fields))
      .getResult(0);
}

Value BoundaryBuilder::read(Type type, Value data, Value sizeList,
                            DenseI64ArrayAttr order) {
  SmallVector<Value> sizes;
  for (auto [axis, size] : llvm::enumerate(getShape(type)))
    sizes.push_back(ShapedType::isStatic(size)
                        ? integer(size)
                        : load(getI64Type(), sizeList, axis));
  Value memref = view(type, data, sizes, order);
  if (!isa<RankedTensorType>(type))
    return memref::LoadOp::create(*this, memref, ValueRange());
  // Arguments may overlap, but as none is written that cannot show.
  return bufferization::ToTensorOp::create(*this, type, memref,
                                           /*restrict=*/true,
                                           /*writable=*/false);
}

void BoundaryBuilder::writeResult(int64_t index, Value value) {
  int64_t rank = getShape(value.getType()).size();
  Value sizeList =
      LLVM::AllocaOp::create(*this, pointer(), getI64Type(), integer(rank));
  SmallVector<Value> sizes;
  for (int64_t axis : llvm::seq(rank)) {
    sizes.push_back(arith::IndexCastOp::create(
        *this, getI64Type(), tensor::DimOp::create(*this, value, axis)));
    LLVM::StoreOp::create(*this, sizes.back(), word(sizeList, axis));
  }
  Value data =
      func::CallOp::create(*this, "taper_rt_result", pointer(),
                           ValueRange{argument(Call), integer(index), sizeList})
          .getResult(0);
  requireMemory(data);
  Value memref = view(
      value.getType(), data, sizes,
      function.getResultAttrOfType<DenseI64ArrayAttr>(index, core::kOrderAttr));
  if (isa<RankedTensorType>(value.getType()))
    bufferization::MaterializeInDestinationOp::create(
        *this, Type(), value, memref, /*restrict=*/false, /*writable=*/true);
  else
    memref::StoreOp::create(*this, value, memref, ValueRange());
}

void bindTensors(func::FuncOp function, ArrayRef<ElementsAttr> weights) {
  BoundaryBuilder b(function);
  Block &body = function.front();
  unsigned count = body.getNumArguments();
  SmallVector<Type> pointers(NumArguments, b.pointer());
  for (Type type : pointers)
    body.addArgument(type, function.getLoc());

  b.setInsertionPointToStart(&body);
  for (unsigned index : llvm::seq(count)) {
    Value data = b.load(b.pointer(), b.argument(Inputs), 2 * index);
    Value sizes = b.load(b.pointer(), b.argument(Inputs), 2 * index + 1);
    body.getArgument(index).replaceAllUsesWith(b.read(
        body.getArgument(index).getType(), data, sizes,
        function.getArgAttrOfType<DenseI64ArrayAttr>(index, core::kOrderAttr)));
  }
  DenseMap<Attribute, Value> tensors;
  for (auto [index, weight] : llvm::enumerate(weights))
    tensors[weight] =
        b.read(weight.getType(),
               b.load(b.pointer(), b.argument(Constants), index), {}, {});
  function.walk([&](arith::ConstantOp constant) {
    if (Value tensor = tensors.lookup(constant.getValue())) {
      constant.replaceAllUsesWith(tensor);
      constant.erase();
    }
  });

  Operation *end = body.getTerminator();
  b.setInsertionPoint(end);
  for (auto [index, result] : llvm::enumerate(end->getOperands()))
    b.writeResult(index, result);
  end->setOperands({});
  body.eraseArguments(0, count);
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType(pointers, {}));
  function.setName("body");

  b.setInsertionPoint(function);
  func::FuncOp::create(
      b, "taper_rt_result",
      b.getFunctionType({b.pointer(), b.getI64Type(), b.pointer()},
                        b.pointer()))
      .setPrivate();
}

/// A failed check returns from the middle of the body, past its deallocations.
/// So each allocation starts with two links of a ring, and `taper_main` frees
/// whatever is still on the ring.
static constexpr StringLiteral kEntryPoints = R"mlir(
func.func private @taper_rt_fail(!llvm.ptr, i64, !llvm.ptr, i64)
func.func private @malloc(i64) -> !llvm.ptr
func.func private @free(!llvm.ptr)

func.func @link(%before: !llvm.ptr, %after: !llvm.ptr) {
  %back = llvm.getelementptr %after[1] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %after, %before : !llvm.ptr, !llvm.ptr
  llvm.store %before, %back : !llvm.ptr, !llvm.ptr
  return
}

func.func @acquire(%ring: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %links = arith.constant 16 : i64
  %total = arith.addi %bytes, %links : i64
  %node = call @malloc(%total) : (i64) -> !llvm.ptr
  %null = llvm.mlir.zero : !llvm.ptr
  %failed = llvm.icmp "eq" %node, %null : !llvm.ptr
  cf.cond_br %failed, ^none, ^insert
^none:
  return %null : !llvm.ptr
^insert:
  %first = llvm.load %ring : !llvm.ptr -> !llvm.ptr
  call @link(%node, %first) : (!llvm.ptr, !llvm.ptr) -> ()
  call @link(%ring, %node) : (!llvm.ptr, !llvm.ptr) -> ()
  %data = llvm.getelementptr %node[2] : (!llvm.ptr) -> !llvm.ptr, i64
  return %data : !llvm.ptr
}

func.func @release(%data: !llvm.ptr) {
  %node = llvm.getelementptr %data[-2] : (!llvm.ptr) -> !llvm.ptr, i64
  %back = llvm.getelementptr %data[-1] : (!llvm.ptr) -> !llvm.ptr, i64
  %after = llvm.load %node : !llvm.ptr -> !llvm.ptr
  %before = llvm.load %back : !llvm.ptr -> !llvm.ptr
  call @link(%before, %after) : (!llvm.ptr, !llvm.ptr) -> ()
  call @free(%node) : (!llvm.ptr) -> ()
  return
}

func.func @taper_main(%call: !llvm.ptr, %inputs: !llvm.ptr, %constants: !llvm.ptr) {
  %two = arith.constant 2 : i64
  %ring = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  call @link(%ring, %ring) : (!llvm.ptr, !llvm.ptr) -> ()
  call @body(%call, %inputs, %constants, %ring)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  cf.br ^next
^next:
  %node = llvm.load %ring : !llvm.ptr -> !llvm.ptr
  %empty = llvm.icmp "eq" %node, %ring : !llvm.ptr
  cf.cond_br %empty, ^done, ^free
^free:
  %data = llvm.getelementptr %node[2] : (!llvm.ptr) -> !llvm.ptr, i64
  call @release(%data) : (!llvm.ptr) -> ()
  cf.br ^next
^done:
  return
}

func.func @taper_prepare(%call: !llvm.ptr, %weights: !llvm.ptr, %constants: !llvm.ptr) {
  return
}
)mlir";

static void trackAllocations(BoundaryBuilder &b, func::FuncOp function) {
  function.walk([&](LLVM::CallOp call) {
    b.setInsertionPoint(call);
    if (call.getCallee() == "_mlir_memref_to_llvm_alloc") {
      auto data = func::CallOp::create(
          b, "acquire", b.pointer(),
          ValueRange{b.argument(Allocations), call.getOperand(0)});
      b.requireMemory(data.getResult(0));
      call->replaceAllUsesWith(data);
      call.erase();
    } else if (call.getCallee() == "_mlir_memref_to_llvm_free") {
      func::CallOp::create(b, "release", TypeRange(), call.getOperand(0));
      call.erase();
    }
  });
}

/// Doubles each `{`, which the runtime would take for a placeholder.
static std::string escape(StringRef message) {
  std::string text;
  for (char letter : message)
    text.append(letter == '{' ? 2 : 1, letter);
  return text;
}

static void lowerAsserts(BoundaryBuilder &b, func::FuncOp function,
                         std::vector<std::string> &messages) {
  SmallVector<cf::AssertOp> asserts;
  function.walk([&](cf::AssertOp op) { asserts.push_back(op); });
  // Going backwards, each split moves only the ops up to the previous one.
  for (cf::AssertOp op : llvm::reverse(asserts)) {
    auto known = llvm::find(messages, escape(op.getMsg()));
    if (known == messages.end())
      known = messages.insert(known, escape(op.getMsg()));
    Block *before = op->getBlock(), *after = before->splitBlock(op);
    Block *failed =
        b.createBlock(&function.getBody(), function.getBody().end());
    func::CallOp::create(
        b, "taper_rt_fail", TypeRange(),
        ValueRange{b.argument(Call), b.integer(known - messages.begin()),
                   LLVM::ZeroOp::create(b, b.pointer()), b.integer(0)});
    func::ReturnOp::create(b);
    b.setInsertionPointToEnd(before);
    cf::CondBranchOp::create(b, op.getArg(), after, failed);
    op.erase();
  }
}

LogicalResult addEntryPoints(func::FuncOp function, Artifact &artifact) {
  BoundaryBuilder b(function);
  trackAllocations(b, function);
  lowerAsserts(b, function, artifact.messages);

  auto module = function->getParentOfType<ModuleOp>();
  ParserConfig config(b.getContext(), /*verifyAfterParse=*/false);
  if (failed(parseSourceString(kEntryPoints, module.getBody(), config)))
    return failure();
  auto prepare = module.lookupSymbol<func::FuncOp>("taper_prepare");
  b.setInsertionPointToStart(&prepare.front());
  for (auto [index, bytes] : llvm::enumerate(artifact.constantBytes)) {
    Value weight = b.load(b.pointer(), prepare.getArgument(1), index);
    Value constant = b.load(b.pointer(), prepare.getArgument(2), index);
    LLVM::MemcpyOp::create(b, constant, weight, b.integer(bytes),
                           /*isVolatile=*/false);
  }
  // Another library's `link` must not take the place of ours.
  for (auto defined : module.getOps<func::FuncOp>())
    if (!defined.isExternal() && !defined.getName().starts_with("taper_"))
      defined->setAttr(
          "llvm.linkage",
          LLVM::LinkageAttr::get(b.getContext(), LLVM::Linkage::Internal));
  return success();
}

} // namespace taper::codegen

#include "compiler/Codegen/Host/EntryPoints.h"

#include "compiler/Codegen/Host/Host.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace taper::codegen {

namespace {

/// All state is in the cells, so no value passes between its blocks. It makes
/// no use of the builder's indices, which assume straight-line code.
class EntryPoint : CodeBuilder {
public:
  EntryPoint(const Generated &program, const Partition &partition, Stage stage);

private:
  Value resolve(const Size &) override { llvm_unreachable("it has no sizes"); }
  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 64);
  }
  Block *addBlock() { return &b.getBlock()->getParent()->emplaceBlock(); }
  void run(int64_t segment);
  void returnIfFailed();
  Value isTrue(int64_t cell);
  void emit(ArrayRef<Action> actions, Block *start, Block *next);
  void emit(const Action &action);

  Stage stage;
  bool isForGpu;
  Value cells;
};

} // namespace

void EntryPoint::run(int64_t segment) {
  call(nameHostFunction(segment, stage), kHostSignature,
       {parameter(0), parameter(1), parameter(2), cells});
}

void EntryPoint::returnIfFailed() {
  returnIf(arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                 call("taper_rt_failed", "ip", parameter(0)),
                                 constant(0)));
}

Value EntryPoint::isTrue(int64_t cell) {
  if (isForGpu) {
    Value data =
        call("taper_rt_read_cell", "ppi", {parameter(0), constant(cell)});
    returnIfFailed();
    return load({data, b.getI1Type()}, 0);
  }
  Value field = LLVM::GEPOp::create(b, pointerType(), pointerType(), cells,
                                    ValueRange(constant(2 * cell)));
  return load({load({field, pointerType()}, 0), b.getI1Type()}, 0);
}

void EntryPoint::emit(ArrayRef<Action> actions, Block *start, Block *next) {
  b.setInsertionPointToEnd(start);
  for (const Action &action : actions)
    emit(action);
  LLVM::BrOp::create(b, next);
  b.setInsertionPointToEnd(next);
}

void EntryPoint::emit(const Action &action) {
  if (action.kind == Action::Kind::Run) {
    run(action.number);
    return returnIfFailed();
  }
  if (action.kind == Action::Kind::Swap) {
    call("taper_rt_swap", "vpii",
         {parameter(0), constant(action.number), constant(action.other)});
    return;
  }
  Block *first = addBlock(), *second = addBlock(), *done = addBlock();
  if (action.kind == Action::Kind::Branch) {
    LLVM::CondBrOp::create(b, isTrue(action.number), first, second);
    emit(action.first, first, done);
    return emit(action.second, second, done);
  }
  LLVM::BrOp::create(b, first);
  emit(action.first, first, addBlock());
  LLVM::CondBrOp::create(b, isTrue(action.number), second, done);
  emit(action.second, second, first);
  b.setInsertionPointToEnd(done);
}

EntryPoint::EntryPoint(const Generated &program, const Partition &partition,
                       Stage stage)
    : CodeBuilder(*program.host,
                  stage == Stage::Main ? "taper_main" : "taper_prepare", "vppp",
                  /*width=*/1),
      stage(stage), isForGpu(program.isForGpu),
      cells(LLVM::ZeroOp::create(b, pointerType())) {
  if (stage == Stage::Prepare || !partition.cellCount) {
    for (size_t segment : llvm::seq(partition.segments.size()))
      run(segment);
  } else {
    cells = call("taper_rt_cells", "ppi",
                 {parameter(0), constant(partition.cellCount)});
    for (const Action &action : partition.actions)
      emit(action);
  }
  emitReturn();
}

void emitEntryPoints(const Generated &program, const Partition &partition) {
  for (Stage stage : {Stage::Prepare, Stage::Main})
    EntryPoint function(program, partition, stage);
}

} // namespace taper::codegen

// Keys stay open while definitions run, since only the finished function shows
// which draws are used and which loops hold them.
#include "compiler/Ops/Seeds.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Seed.h"
#include "compiler/Ops/Draws.h"
#include "compiler/Ops/Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace taper::ops {

Tensor drawKey() {
  Emitter &emitter = Emitter::get();
  auto open = emitter.createOnHost<UnrealizedConversionCastOp>(
      emitter.getType(DType::UInt32, {2}), ValueRange());
  open->setAttr(core::kRandomAttr, UnitAttr::get(emitter.getContext()));
  return emitter.wrapTensor(open.getResult(0));
}

static bool draws(Operation *op) {
  auto stop = [](UnrealizedConversionCastOp cast) {
    return cast->hasAttr(core::kRandomAttr) ? WalkResult::interrupt()
                                            : WalkResult::advance();
  };
  return op->walk(stop).wasInterrupted();
}

static Value emitBefore(Operation *op, function_ref<Tensor()> build) {
  Block block;
  Emitter::Scope inside(block);
  Emitter::get().setLocation(op->getLoc());
  Value value = Emitter::get().getValue(build());
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         block.getOperations());
  return value;
}

/// Replaces `loop` by one whose blocks take the round as their last argument.
static Operation *countRounds(scf::WhileOp loop) {
  OpBuilder builder(loop);
  Location loc = loop.getLoc();
  Type index = builder.getIndexType();
  SmallVector<Type> types(loop.getResultTypes());
  types.push_back(index);
  SmallVector<Value> inits(loop.getInits());
  inits.push_back(arith::ConstantIndexOp::create(builder, loc, 0));
  auto counted = scf::WhileOp::create(builder, loc, types, inits);
  for (int i : {0, 1}) {
    counted->getRegion(i).takeBody(loop->getRegion(i));
    Block &block = counted->getRegion(i).front();
    Value round = block.addArgument(index, loc);
    Operation *end = block.getTerminator();
    builder.setInsertionPoint(end);
    if (isa<scf::YieldOp>(end))
      round = arith::AddIOp::create(
          builder, loc, round, arith::ConstantIndexOp::create(builder, loc, 1));
    end->insertOperands(end->getNumOperands(), round);
  }
  loop->replaceAllUsesWith(counted.getResults().drop_back());
  loop.erase();
  return counted;
}

/// Steps by the fractions of the golden ratio and of the root of 3, so that
/// seeds that count up from 0 share no key.
static Tensor getStreamKey(Value seed, uint32_t stream) {
  auto word = [&](uint32_t step) {
    return Tensor(int64_t(uint32_t(stream * step))).to(DType::UInt32);
  };
  return Emitter::get().wrapTensor(seed).to(DType::UInt32) +
         select(iota(2) == 0, word(0x9E3779B9), word(0xBB67AE85));
}

static void bindKeys(Block &block, Value seed, uint32_t &streams) {
  for (Operation &each : llvm::make_early_inc_range(block)) {
    Operation *op = &each;
    if (!draws(op))
      continue;
    if (isa<UnrealizedConversionCastOp>(op)) {
      op->getResult(0).replaceAllUsesWith(
          emitBefore(op, [&] { return getStreamKey(seed, streams++); }));
      op->erase();
      continue;
    }
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      op = countRounds(loop);
    for (Region &region : op->getRegions()) {
      Block &body = region.front();
      Value inner = seed;
      if (isa<scf::ForOp, scf::WhileOp>(op))
        inner = emitBefore(&body.front(), [&] {
          Value round = isa<scf::ForOp>(op) ? body.getArguments().front()
                                            : body.getArguments().back();
          return hash(
              getStreamKey(seed, streams++),
              Tensor(Emitter::get().wrapScalar(round)).to(DType::UInt32),
              iota(2).to(DType::UInt32));
        });
      bindKeys(body, inner, streams);
    }
  }
}

void bindSeed(func::FuncOp function) {
  if (!draws(function))
    return;
  mlir::Builder builder(function);
  unsigned position = function.getNumArguments();
  (void)function.insertArgument(
      position, Emitter::get().getType(DType::Int32, {2}),
      builder.getDictionaryAttr(
          {{core::kNameAttr, builder.getStringAttr("random_seed")},
           {core::kRandomAttr, builder.getUnitAttr()}}),
      function.getLoc());
  uint32_t streams = 0;
  bindKeys(function.front(), function.getArgument(position), streams);
}

} // namespace taper::ops

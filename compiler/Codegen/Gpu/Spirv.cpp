#include "compiler/Codegen/Gpu/Spirv.h"

#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Gpu/SpirvModule.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"

#include <spirv/unified1/OpenCL.std.h>

namespace taper::codegen {

using llvm::CmpInst;
using llvm::Instruction;
using Id = SpirvModule::Id;
using Words = SpirvModule::Words;

/// The op that takes the same operands, or `OpNop`.
static spv::Op findOp(const Instruction &instruction) {
  // clang-format off
  const auto *comparison = dyn_cast<CmpInst>(&instruction);
  if (comparison && comparison->getOperand(0)->getType()->isIntegerTy(1))
    return comparison->getPredicate() == CmpInst::ICMP_NE ? spv::OpLogicalNotEqual : spv::OpNop;
  if (comparison)
    switch (comparison->getPredicate()) {
    case CmpInst::ICMP_EQ: return spv::OpIEqual;
    case CmpInst::ICMP_NE: return spv::OpINotEqual;
    case CmpInst::ICMP_SLT: return spv::OpSLessThan;
    case CmpInst::ICMP_SLE: return spv::OpSLessThanEqual;
    case CmpInst::ICMP_SGT: return spv::OpSGreaterThan;
    case CmpInst::ICMP_SGE: return spv::OpSGreaterThanEqual;
    case CmpInst::ICMP_ULT: return spv::OpULessThan;
    case CmpInst::ICMP_ULE: return spv::OpULessThanEqual;
    case CmpInst::ICMP_UGT: return spv::OpUGreaterThan;
    case CmpInst::ICMP_UGE: return spv::OpUGreaterThanEqual;
    case CmpInst::FCMP_OEQ: return spv::OpFOrdEqual;
    case CmpInst::FCMP_UNE: return spv::OpFUnordNotEqual;
    case CmpInst::FCMP_OLT: return spv::OpFOrdLessThan;
    case CmpInst::FCMP_OLE: return spv::OpFOrdLessThanEqual;
    case CmpInst::FCMP_OGT: return spv::OpFOrdGreaterThan;
    case CmpInst::FCMP_OGE: return spv::OpFOrdGreaterThanEqual;
    case CmpInst::FCMP_UNO: return spv::OpUnordered;
    default: return spv::OpNop;
    }
  bool isBool = instruction.getType()->isIntegerTy(1);
  switch (instruction.getOpcode()) {
  case Instruction::And: return isBool ? spv::OpLogicalAnd : spv::OpBitwiseAnd;
  case Instruction::Or: return isBool ? spv::OpLogicalOr : spv::OpBitwiseOr;
  case Instruction::Xor: return isBool ? spv::OpLogicalNotEqual : spv::OpBitwiseXor;
  case Instruction::Add: return spv::OpIAdd;
  case Instruction::Sub: return spv::OpISub;
  case Instruction::Mul: return spv::OpIMul;
  case Instruction::UDiv: return spv::OpUDiv;
  case Instruction::SDiv: return spv::OpSDiv;
  case Instruction::URem: return spv::OpUMod;
  case Instruction::SRem: return spv::OpSRem;
  case Instruction::Shl: return spv::OpShiftLeftLogical;
  case Instruction::LShr: return spv::OpShiftRightLogical;
  case Instruction::AShr: return spv::OpShiftRightArithmetic;
  case Instruction::FNeg: return spv::OpFNegate;
  case Instruction::FAdd: return spv::OpFAdd;
  case Instruction::FSub: return spv::OpFSub;
  case Instruction::FMul: return spv::OpFMul;
  case Instruction::FDiv: return spv::OpFDiv;
  case Instruction::Trunc: return spv::OpUConvert;
  case Instruction::ZExt: return spv::OpUConvert;
  case Instruction::SExt: return spv::OpSConvert;
  case Instruction::FPTrunc: return spv::OpFConvert;
  case Instruction::FPExt: return spv::OpFConvert;
  case Instruction::FPToSI: return spv::OpConvertFToS;
  case Instruction::SIToFP: return spv::OpConvertSToF;
  case Instruction::UIToFP: return spv::OpConvertUToF;
  case Instruction::BitCast: return spv::OpBitcast;
  case Instruction::Select: return spv::OpSelect;
  default: return spv::OpNop;
  }
  // clang-format on
}

/// By its name in OpenCL C, or that of LLVM's intrinsic.
static std::optional<uint32_t> findLibraryFunction(llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<uint32_t>>(name)
      .Case("abs", OpenCLLIB::SAbs)
      .Case("acos", OpenCLLIB::Acos)
      .Case("asin", OpenCLLIB::Asin)
      .Case("atan", OpenCLLIB::Atan)
      .Case("atan2", OpenCLLIB::Atan2)
      .Case("ceil", OpenCLLIB::Ceil)
      .Case("copysign", OpenCLLIB::Copysign)
      .Case("cos", OpenCLLIB::Cos)
      .Case("cosh", OpenCLLIB::Cosh)
      .Case("erf", OpenCLLIB::Erf)
      .Case("erfc", OpenCLLIB::Erfc)
      .Case("exp", OpenCLLIB::Exp)
      .Case("expm1", OpenCLLIB::Expm1)
      .Case("fabs", OpenCLLIB::Fabs)
      .Case("floor", OpenCLLIB::Floor)
      .Case("fma", OpenCLLIB::Fma)
      .Case("fmod", OpenCLLIB::Fmod)
      .Case("log", OpenCLLIB::Log)
      .Case("log1p", OpenCLLIB::Log1p)
      .Case("log2", OpenCLLIB::Log2)
      .Case("pow", OpenCLLIB::Pow)
      .Case("roundeven", OpenCLLIB::Rint)
      .Case("sin", OpenCLLIB::Sin)
      .Case("sinh", OpenCLLIB::Sinh)
      .Case("smax", OpenCLLIB::SMax)
      .Case("smin", OpenCLLIB::SMin)
      .Case("sqrt", OpenCLLIB::Sqrt)
      .Case("tan", OpenCLLIB::Tan)
      .Case("tanh", OpenCLLIB::Tanh)
      .Case("trunc", OpenCLLIB::Trunc)
      .Case("umax", OpenCLLIB::UMax)
      .Case("umin", OpenCLLIB::UMin)
      .Default(std::nullopt);
}

namespace {

class KernelWriter {
public:
  KernelWriter(SpirvModule &module, const llvm::Function &function)
      : module(module), function(function) {}

  llvm::Error write(const KernelInterface &interface);

private:
  Id idOf(const llvm::Value *value);
  Id typeOf(const llvm::Value *value);
  /// Gives `result`, or a new id if that is 0.
  Id emit(spv::Op op, Id type, Id result, Words operands);
  void emitFor(const Instruction &instruction, spv::Op op, Words operands) {
    emit(op, typeOf(&instruction), idOf(&instruction), std::move(operands));
  }
  void declareSharedMemory();
  bool writeCall(const llvm::CallInst &call);
  bool writeBoolCast(const llvm::CastInst &cast);
  bool write(const Instruction &instruction);

  SpirvModule &module;
  const llvm::Function &function;
  llvm::DenseMap<const llvm::Value *, Id> ids;
  std::set<Id> builtIns;
};

} // namespace

Id KernelWriter::idOf(const llvm::Value *value) {
  if (isa<llvm::ConstantData>(value))
    return module.getConstant(cast<llvm::Constant>(value));
  Id &id = ids[value];
  return id ? id : id = module.makeId();
}

Id KernelWriter::typeOf(const llvm::Value *value) {
  if (!value->getType()->isPointerTy())
    return module.getType(value->getType());
  // The one use of a parameter is to add its offset.
  const auto *step = cast<llvm::GetElementPtrInst>(
      isa<llvm::Argument>(value) ? value->user_back() : value);
  return module.getPointerType(module.getType(step->getSourceElementType()),
                               step->getAddressSpace() == kSharedMemory
                                   ? spv::StorageClassWorkgroup
                                   : spv::StorageClassCrossWorkgroup);
}

Id KernelWriter::emit(spv::Op op, Id type, Id result, Words operands) {
  result = result ? result : module.makeId();
  operands.insert(operands.begin(), {type, result});
  SpirvModule::emit(module.functions, op, operands);
  return result;
}

/// An array's id is that of a pointer to its first element.
void KernelWriter::declareSharedMemory() {
  for (const llvm::GlobalVariable &global : function.getParent()->globals()) {
    if (global.use_empty() ||
        cast<Instruction>(global.user_back())->getFunction() != &function)
      continue;
    llvm::Type *type = global.getValueType();
    Id array =
        module.addVariable(module.getType(type), spv::StorageClassWorkgroup);
    SpirvModule::emit(module.decorations, spv::OpDecorate,
                      {array, spv::DecorationAlignment,
                       static_cast<uint32_t>(global.getAlignment())});
    Id pointer =
        module.getPointerType(module.getType(type->getArrayElementType()),
                              spv::StorageClassWorkgroup);
    emit(spv::OpInBoundsPtrAccessChain, pointer, idOf(&global),
         {array, module.getWord(0), module.getWord(0)});
  }
}

bool KernelWriter::writeCall(const llvm::CallInst &call) {
  llvm::StringRef name = call.getCalledFunction()->getName();
  if (name == kSpirvBarrier) {
    Id scope = module.getWord(spv::ScopeWorkgroup);
    Id semantics =
        module.getWord(spv::MemorySemanticsSequentiallyConsistentMask |
                       spv::MemorySemanticsWorkgroupMemoryMask);
    SpirvModule::emit(module.functions, spv::OpControlBarrier,
                      {scope, scope, semantics});
    return true;
  }
  if (name == kSpirvGroup || name == kSpirvThread) {
    Id variable =
        module.getBuiltIn(name == kSpirvGroup ? spv::BuiltInWorkgroupId
                                              : spv::BuiltInLocalInvocationId);
    builtIns.insert(variable);
    Id type = module.declare(spv::OpTypeVector, {typeOf(&call), 3});
    uint32_t axis = cast<llvm::ConstantInt>(call.getOperand(0))->getZExtValue();
    emitFor(call, spv::OpCompositeExtract,
            {emit(spv::OpLoad, type, 0, {variable}), axis});
    return true;
  }
  std::optional<uint32_t> number =
      findLibraryFunction(name.split('.').second.split('.').first);
  if (!number)
    return false;
  Words operands = {SpirvModule::kLibrary, *number};
  // `abs` has a flag too.
  for (const llvm::Value *argument : call.args())
    if (argument->getType() == call.getType())
      operands.push_back(idOf(argument));
  emitFor(call, spv::OpExtInst, operands);
  return true;
}

bool KernelWriter::writeBoolCast(const llvm::CastInst &cast) {
  const llvm::Value *input = cast.getOperand(0);
  llvm::Type *integer =
      isa<llvm::TruncInst>(cast) ? cast.getSrcTy() : cast.getDestTy();
  auto constant = [&](uint64_t value) {
    return idOf(llvm::ConstantInt::get(integer, value));
  };
  if (isa<llvm::ZExtInst>(cast))
    emitFor(cast, spv::OpSelect, {idOf(input), constant(1), constant(0)});
  else if (isa<llvm::TruncInst>(cast))
    emitFor(
        cast, spv::OpINotEqual,
        {emit(spv::OpBitwiseAnd, typeOf(input), 0, {idOf(input), constant(1)}),
         constant(0)});
  return isa<llvm::ZExtInst, llvm::TruncInst>(cast);
}

/// False if it is none that kernels have.
bool KernelWriter::write(const Instruction &instruction) {
  if (const auto *call = dyn_cast<llvm::CallInst>(&instruction))
    return writeCall(*call);
  if (const auto *cast = dyn_cast<llvm::CastInst>(&instruction);
      cast &&
      (cast->getSrcTy()->isIntegerTy(1) || cast->getDestTy()->isIntegerTy(1)))
    return writeBoolCast(*cast);

  Words operands;
  for (const llvm::Use &operand : instruction.operands()) {
    operands.push_back(idOf(operand));
    if (const auto *phi = dyn_cast<llvm::PHINode>(&instruction))
      operands.push_back(idOf(phi->getIncomingBlock(operand)));
  }
  auto emitEffect = [&](spv::Op op, const Words &words) {
    SpirvModule::emit(module.functions, op, words);
  };
  auto aligned = [&](Words words) {
    words.insert(
        words.end(),
        {spv::MemoryAccessAlignedMask,
         static_cast<uint32_t>(getLoadStoreAlignment(&instruction).value())});
    return words;
  };
  const auto *branch = dyn_cast<llvm::BranchInst>(&instruction);
  const auto *atomic = dyn_cast<llvm::AtomicRMWInst>(&instruction);
  if (isa<llvm::PHINode>(instruction))
    emitFor(instruction, spv::OpPhi, operands);
  else if (isa<llvm::GetElementPtrInst>(instruction))
    emitFor(instruction, spv::OpPtrAccessChain, operands);
  else if (isa<llvm::LoadInst>(instruction))
    emitFor(instruction, spv::OpLoad, aligned(operands));
  else if (isa<llvm::StoreInst>(instruction))
    emitEffect(spv::OpStore, aligned({operands[1], operands[0]}));
  else if (atomic && atomic->getOperation() == llvm::AtomicRMWInst::Xchg)
    emitFor(instruction, spv::OpAtomicExchange,
            {operands[0], module.getWord(spv::ScopeDevice),
             module.getWord(spv::MemorySemanticsMaskNone), operands[1]});
  else if (isa<llvm::ReturnInst>(instruction))
    emitEffect(spv::OpReturn, {});
  else if (branch && branch->isUnconditional())
    emitEffect(spv::OpBranch, operands);
  else if (branch)
    emitEffect(spv::OpBranchConditional,
               {idOf(branch->getCondition()), idOf(branch->getSuccessor(0)),
                idOf(branch->getSuccessor(1))});
  else if (spv::Op op = findOp(instruction); op != spv::OpNop)
    emitFor(instruction, op, operands);
  else
    return false;
  return true;
}

llvm::Error KernelWriter::write(const KernelInterface &interface) {
  Words types = {module.getType(function.getReturnType())};
  for (const llvm::Argument &argument : function.args())
    types.push_back(typeOf(&argument));
  Id id = emit(spv::OpFunction, types.front(), 0,
               {spv::FunctionControlMaskNone,
                module.declare(spv::OpTypeFunction, types)});
  for (const llvm::Argument &argument : function.args())
    emit(spv::OpFunctionParameter, typeOf(&argument), idOf(&argument), {});
  // A block must come after those that dominate it.
  for (const llvm::BasicBlock *block :
       llvm::ReversePostOrderTraversal<const llvm::Function *>(&function)) {
    SpirvModule::emit(module.functions, spv::OpLabel, {idOf(block)});
    if (block->isEntryBlock())
      declareSharedMemory();
    for (const Instruction &instruction : *block)
      if (!write(instruction)) {
        std::string text;
        llvm::raw_string_ostream(text) << instruction;
        return llvm::createStringError("unsupported instruction for SPIR-V:" +
                                       text);
      }
  }
  SpirvModule::emit(module.functions, spv::OpFunctionEnd, {});

  Words entry = {spv::ExecutionModelKernel, id};
  llvm::append_range(entry, SpirvModule::spell(interface.name));
  llvm::append_range(entry, builtIns);
  SpirvModule::emit(module.entryPoints, spv::OpEntryPoint, entry);
  SpirvModule::emit(module.modes, spv::OpExecutionMode,
                    {id, spv::ExecutionModeLocalSize,
                     static_cast<uint32_t>(interface.width),
                     static_cast<uint32_t>(interface.height), 1});
  // A product and a sum round twice, unless the kernel asks for `fma`.
  SpirvModule::emit(module.modes, spv::OpExecutionMode,
                    {id, spv::ExecutionModeContractionOff});
  return llvm::Error::success();
}

/// LLVM folds a constant place in an array into an offset of bytes.
static void restoreElements(llvm::GlobalVariable &global) {
  llvm::convertUsersOfConstantsToInstructions({&global});
  llvm::Type *element = global.getValueType()->getArrayElementType();
  for (llvm::User *user : global.users())
    if (auto *step = dyn_cast<llvm::GetElementPtrInst>(user);
        step && step->getSourceElementType() != element) {
      auto *bytes = cast<llvm::ConstantInt>(step->getOperand(1));
      step->setOperand(
          1, llvm::ConstantInt::getSigned(bytes->getType(),
                                          bytes->getSExtValue() * 8 /
                                              element->getScalarSizeInBits()));
      step->setSourceElementType(element);
      step->setResultElementType(element);
    }
}

llvm::Expected<std::string>
writeSpirv(llvm::Module &module, llvm::ArrayRef<KernelInterface> kernels) {
  for (llvm::GlobalVariable &global : module.globals())
    restoreElements(global);
  SpirvModule written;
  for (const KernelInterface &kernel : kernels)
    if (llvm::Error error =
            KernelWriter(written, *module.getFunction(kernel.name))
                .write(kernel))
      return error;
  return written.finish();
}

} // namespace taper::codegen

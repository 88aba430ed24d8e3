#include "compiler/Codegen/Gpu/SpirvModule.h"

#include <cstring>

namespace taper::codegen {

using Id = SpirvModule::Id;
using Words = SpirvModule::Words;

void SpirvModule::emit(Words &section, spv::Op op, const Words &operands) {
  section.push_back((operands.size() + 1) << spv::WordCountShift | op);
  llvm::append_range(section, operands);
}

Words SpirvModule::spell(llvm::StringRef text) {
  Words words(text.size() / sizeof(uint32_t) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

Id SpirvModule::declare(spv::Op op, const Words &operands, Id type) {
  Words key = {op, type};
  llvm::append_range(key, operands);
  auto [entry, isNew] = declared.try_emplace(key, nextId);
  if (isNew) {
    Words all = type ? Words{type, makeId()} : Words{makeId()};
    llvm::append_range(all, operands);
    emit(declarations, op, all);
  }
  return entry->second;
}

Id SpirvModule::addVariable(Id pointee, spv::StorageClass storage) {
  Id type = getPointerType(pointee, storage), variable = makeId();
  emit(declarations, spv::OpVariable, {type, variable, storage});
  return variable;
}

Id SpirvModule::getType(llvm::Type *type) {
  if (type->isVoidTy())
    return declare(spv::OpTypeVoid, {});
  if (type->isIntegerTy(1))
    return declare(spv::OpTypeBool, {});
  if (type->isArrayTy())
    return declare(spv::OpTypeArray, {getType(type->getArrayElementType()),
                                      getWord(type->getArrayNumElements())});
  uint32_t bits = type->getScalarSizeInBits();
  if (type->isIntegerTy()) {
    if (bits < 32)
      capabilities.insert(bits == 8 ? spv::CapabilityInt8
                                    : spv::CapabilityInt16);
    return declare(spv::OpTypeInt, {bits, 0});
  }
  if (bits != 32)
    capabilities.insert(bits == 16 ? spv::CapabilityFloat16
                                   : spv::CapabilityFloat64);
  return declare(spv::OpTypeFloat, {bits});
}

Id SpirvModule::getConstant(const llvm::Constant *constant) {
  Id type = getType(constant->getType());
  llvm::APInt bits;
  if (const auto *real = dyn_cast<llvm::ConstantFP>(constant))
    bits = real->getValue().bitcastToAPInt();
  else if (const auto *integer = dyn_cast<llvm::ConstantInt>(constant))
    bits = integer->getValue();
  else // What LLVM folds to poison is never used.
    return declare(spv::OpConstantNull, {}, type);
  if (bits.getBitWidth() == 1)
    return declare(bits.isOne() ? spv::OpConstantTrue : spv::OpConstantFalse,
                   {}, type);
  Words words = {llvm::Lo_32(bits.getZExtValue())};
  if (bits.getBitWidth() == 64)
    words.push_back(llvm::Hi_32(bits.getZExtValue()));
  return declare(spv::OpConstant, words, type);
}

Id SpirvModule::getWord(uint32_t value) {
  return declare(spv::OpConstant, {value}, declare(spv::OpTypeInt, {32, 0}));
}

Id SpirvModule::getBuiltIn(spv::BuiltIn builtIn) {
  Id &variable = builtIns[builtIn];
  if (!variable) {
    Id sizes =
        declare(spv::OpTypeVector, {declare(spv::OpTypeInt, {64, 0}), 3});
    variable = addVariable(sizes, spv::StorageClassInput);
    emit(decorations, spv::OpDecorate,
         {variable, spv::DecorationBuiltIn, builtIn});
    emit(decorations, spv::OpDecorate, {variable, spv::DecorationConstant});
  }
  return variable;
}

std::string SpirvModule::finish() const {
  // Every driver reads version 1.0.
  constexpr uint32_t version = 0x10000, generator = 0, openCl12 = 102000;
  Words words = {spv::MagicNumber, version, generator, nextId, 0};
  for (spv::Capability capability : capabilities)
    emit(words, spv::OpCapability, {capability});
  Words library = spell("OpenCL.std");
  library.insert(library.begin(), kLibrary);
  emit(words, spv::OpExtInstImport, library);
  emit(words, spv::OpMemoryModel,
       {spv::AddressingModelPhysical64, spv::MemoryModelOpenCL});
  llvm::append_range(words, entryPoints);
  llvm::append_range(words, modes);
  emit(words, spv::OpSource, {spv::SourceLanguageOpenCL_C, openCl12});
  for (const Words *section : {&decorations, &declarations, &functions})
    llvm::append_range(words, *section);
  return {reinterpret_cast<const char *>(words.data()),
          words.size() * sizeof(uint32_t)};
}

} // namespace taper::codegen

// The sections of a SPIR-V module for OpenCL, and its types and constants.
#pragma once

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/Constants.h"

#include <spirv/unified1/spirv.hpp>

#include <map>
#include <set>
#include <vector>

namespace taper::codegen {

class SpirvModule {
public:
  using Id = uint32_t;
  using Words = std::vector<uint32_t>;

  /// Appends an instruction to a section.
  static void emit(Words &section, spv::Op op, const Words &operands);
  /// A string, as operands.
  static Words spell(llvm::StringRef text);

  Id makeId() { return nextId++; }
  /// A type, a constant or the like, of which equal ones are one. Without a
  /// `type`, the result comes first among the operands.
  Id declare(spv::Op op, const Words &operands, Id type = 0);
  Id addVariable(Id pointee, spv::StorageClass storage);

  /// Any but a pointer, whose pointee LLVM does not know.
  Id getType(llvm::Type *type);
  Id getPointerType(Id pointee, spv::StorageClass storage) {
    return declare(spv::OpTypePointer, {storage, pointee});
  }
  /// A number or a bool.
  Id getConstant(const llvm::Constant *constant);
  /// A 32-bit integer.
  Id getWord(uint32_t value);
  /// The variable that holds a built-in vector of three sizes.
  Id getBuiltIn(spv::BuiltIn builtIn);

  std::string finish() const;

  Words entryPoints, modes, decorations, functions;
  /// That of the instructions "OpenCL.std".
  static constexpr Id kLibrary = 1;

private:
  Id nextId = kLibrary + 1;
  std::set<spv::Capability> capabilities = {
      spv::CapabilityAddresses, spv::CapabilityKernel, spv::CapabilityInt64};
  Words declarations;
  std::map<Words, Id> declared;
  std::map<spv::BuiltIn, Id> builtIns;
};

} // namespace taper::codegen

// How a program travels from `taper._compiler` to `taper._runtime`.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

namespace taper::runtime {
class Program;
} // namespace taper::runtime

namespace taper::python {

using ProgramPointer = std::shared_ptr<const runtime::Program>;

inline constexpr const char *kProgramCapsuleName = "taper.program";

/// What the constructor of `taper.Program` takes.
inline nanobind::capsule wrapProgram(ProgramPointer program) {
  return nanobind::capsule(new ProgramPointer(std::move(program)),
                           kProgramCapsuleName, [](void *pointer) noexcept {
                             delete static_cast<ProgramPointer *>(pointer);
                           });
}

} // namespace taper::python

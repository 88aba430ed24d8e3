// `taper._device`: the eager PyTorch device.
#include "device/Fallback.h"
#include "device/Generator.h"
#include "device/Kernels.h"
#include "device/Memory.h"
#include "device/Registration.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

namespace nb = nanobind;
using namespace taper;

NB_MODULE(_device, module) {
  module.def("register", [](const nb::capsule &compiler) {
    device::getCompiler() = static_cast<const driver::EagerCompiler *>(
        compiler.data(driver::kEagerCompilerCapsule));
    device::registerDevice();
  });
  module.def("set_default_generator", [](uintptr_t address) {
    device::getDefaultGenerator() =
        at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(
            std::bit_cast<c10::GeneratorImpl *>(address)));
  });
  module.def("get_target", &device::getTarget);
  module.def("set_target", &device::setTarget);
  module.def("allows_fallback", &device::allowsFallback);
  module.def("allow_fallback", &device::allowFallback);
  module.def("count_kernels", &device::countKernels);
}

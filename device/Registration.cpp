#include "device/Registration.h"

#include "device/Boxed.h"
#include "device/Fallback.h"
#include "device/Kernels.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace taper::device {

using c10::DispatchKey;

torch::Library &openLibrary(const std::string &space, DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, space, key, "taper", 0);
}

/// Whether PyTorch must decompose it, or it is about memory rather than values.
static bool isLeftToPyTorch(const c10::OperatorHandle &handle) {
  const c10::FunctionSchema &schema = handle.schema();
  auto isViewed = [](const c10::Argument &argument) {
    return argument.alias_info() && !argument.alias_info()->isWrite();
  };
  // A kernel under such an operator would hide it from autograd.
  if (handle.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) ||
      handle.hasKernelForDispatchKey(DispatchKey::PrivateUse1) ||
      handle.hasTag(at::Tag::inplace_view) ||
      std::ranges::any_of(schema.arguments(), isViewed))
    return true;
  if (!handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) &&
      !handle.hasKernelForDispatchKey(
          DispatchKey::CompositeExplicitAutogradNonFunctional))
    return false;
  // These make an empty tensor where they are told to, and then fill it.
  if (schema.argumentIndexWithName("device") ||
      schema.argumentIndexWithName("memory_format"))
    return true;
  // It calls `cat`, which takes long lists in parts.
  if (schema.name() == "aten::stack")
    return true;
  // These read strides or share memory, though their schemas do not say so.
  static constexpr std::string_view names[] = {"aten::_assert_tensor_metadata",
                                               "aten::_lazy_clone",
                                               "aten::_reshape_alias",
                                               "aten::_unsafe_view",
                                               "aten::as_strided",
                                               "aten::empty",
                                               "aten::sym_",
                                               "aten::unsafe_split"};
  return std::ranges::any_of(names, [&](std::string_view name) {
    return schema.name().starts_with(name);
  });
}

void registerDevice() {
  registerBackend();
  registerAutocast();
  openLibrary("_", DispatchKey::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<&runUndefined>());
  torch::Library &aten = openLibrary("aten", DispatchKey::PrivateUse1);
  registerMetadata(aten);
  registerCopy(aten);

  std::vector<std::string> defined = getCompiler()->listOperators();
  c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName &name : dispatcher.getAllOpNames()) {
    std::optional<c10::OperatorHandle> handle = dispatcher.findSchema(name);
    if (handle && name.name.starts_with("aten::") && !isLeftToPyTorch(*handle))
      if (auto kernel = makeKernel(*handle, defined))
        aten.impl(toString(name).c_str(), std::move(*kernel));
  }
  // Its schemas may come later.
  constexpr std::string_view vision = "torchvision.";
  torch::Library &library =
      openLibrary("torchvision", DispatchKey::PrivateUse1);
  for (const std::string &name : defined)
    if (name.starts_with(vision))
      library.impl(name.c_str() + vision.size(), makeDefinedKernel(name));
}

} // namespace taper::device

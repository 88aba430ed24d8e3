#include "runtime/gpu/Queue.h"

namespace taper::runtime {

Status Queue::copy(const TensorView &from, const TensorView &to) const {
  if (from.gpu || to.gpu)
    return gpu->copy(from, to, stream);
  runtime::copy(from, to);
  return {};
}

Status Queue::copyBytes(const void *from, Gpu *fromGpu, void *to, Gpu *toGpu,
                        int64_t bytes) const {
  int64_t stride = 1;
  TensorView source = {DType::UInt8, {&bytes, 1}, &stride};
  TensorView target = source;
  source.data = const_cast<void *>(from);
  source.gpu = fromGpu;
  target.data = to;
  target.gpu = toGpu;
  return copy(source, target);
}

Status Queue::checkStream() const {
  Expected<Driver *> driver = gpu->getDriver();
  return driver.failed() ? driver.error() : (*driver)->checkStream(stream);
}

Status Queue::submit() const {
  Expected<Driver *> driver = gpu->getDriver();
  return driver.failed() ? driver.error() : (*driver)->submit(stream);
}

} // namespace taper::runtime

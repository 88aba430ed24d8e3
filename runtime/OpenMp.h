// GNU OpenMP, if another library (usually PyTorch) has loaded it.
#pragma once

namespace taper::runtime {

struct OpenMp {
  /// Never loads the library. Null in a forked process, where libgomp would
  /// wait for ever for the threads that its parent had.
  static const OpenMp *findLoaded();

  /// `GOMP_parallel`, which is what `#pragma omp parallel` compiles to.
  void (*parallel)(void (*body)(void *), void *context, unsigned threads,
                   unsigned flags);
  int (*getThreadNumber)();
  int (*getMaxThreads)();
  /// Unlike this thread's affinity, it is not narrowed by `OMP_PROC_BIND`.
  int processors;
};

} // namespace taper::runtime

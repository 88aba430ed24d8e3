#include "runtime/OpenMp.h"

#include "runtime/File.h"

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

namespace taper::runtime {

static std::atomic<bool> isForked = false;

[[gnu::constructor]] static void watchForForks() {
  pthread_atfork(nullptr, nullptr, [] { isForked = true; });

  // The fork may have come before this library was loaded. The kernel's
  // PF_FORKNOEXEC tells, in the seventh field after the command's name.
  constexpr unsigned long kForkedWithoutExec = 0x40;
  Expected<std::string> stat = readFile("/proc/self/stat");
  if (stat.failed())
    return;
  size_t position = stat->rfind(')');
  for (int field = 0; field < 7 && position != std::string::npos; ++field)
    position = stat->find(' ', position + 1);
  if (position != std::string::npos)
    isForked = std::strtoul(stat->c_str() + position, nullptr, 10) &
               kForkedWithoutExec;
}

/// How many libraries the process has ever loaded.
static unsigned long long countLoads() {
  unsigned long long loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *result) {
        *static_cast<unsigned long long *>(result) = info->dlpi_adds;
        return 1;
      },
      &loads);
  return loads;
}

template <typename Function>
static bool bind(void *library, const char *name, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(library, name));
  return function;
}

const OpenMp *OpenMp::findLoaded() {
  static std::atomic<const OpenMp *> found = nullptr;
  static std::atomic<unsigned long long> loadsWhenSought = 0;
  if (isForked.load(std::memory_order_relaxed))
    return nullptr;
  if (const OpenMp *known = found.load(std::memory_order_acquire))
    return known;

  // A failing dlopen is slow, so try again only after something was loaded.
  unsigned long long loads = countLoads();
  if (loadsWhenSought.exchange(loads) == loads)
    return nullptr;
  void *library = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
  OpenMp entries;
  int (*getProcessors)();
  if (!library || !bind(library, "GOMP_parallel", entries.parallel) ||
      !bind(library, "omp_get_thread_num", entries.getThreadNumber) ||
      !bind(library, "omp_get_max_threads", entries.getMaxThreads) ||
      !bind(library, "omp_get_num_procs", getProcessors))
    return nullptr;
  entries.processors = getProcessors();
  static const OpenMp openMp = entries;
  found = &openMp;
  return &openMp;
}

} // namespace taper::runtime

// A driver's shared library, opened only if it is used.
#pragma once

#include "runtime/Status.h"

#include <cstdlib>
#include <dlfcn.h>

namespace taper::runtime {

/// It stays loaded, since drivers start threads.
class Library {
public:
  /// The environment variable `override` may name another file.
  Library(const char *name, const char *override) {
    const char *chosen = std::getenv(override);
    path = chosen && *chosen ? chosen : name;
    // A driver may hold an LLVM of its own, which must not meet ours.
    handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      status = Error{dlerror()};
  }

  template <typename Function>
  void bind(Function *&function, const char *name) {
    function =
        handle ? reinterpret_cast<Function *>(dlsym(handle, name)) : nullptr;
    if (!function && !status.failed())
      status = Error{path + " is too old to have " + name};
  }

  /// The first failure.
  Status status;

private:
  std::string path;
  void *handle;
};

} // namespace taper::runtime

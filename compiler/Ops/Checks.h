// How a definition rejects its arguments.
//
//   require(pad < extent, "cannot reflect {0} elements of {1}", pad, extent);
//
// The user sees the message after the source line and the operator's name, so
// it need only give the values and the rule.
#pragma once

#include "compiler/Ops/DType.h"
#include "compiler/Ops/Scalar.h"

#include <initializer_list>
#include <stdexcept>

namespace taper::ops {

/// Thrown by a failed check. The passes catch it, so it never crosses MLIR.
struct Rejection : std::runtime_error {
  Rejection(const std::string &message, bool isUnsupported)
      : std::runtime_error(message), isUnsupported(isUnsupported) {}

  /// PyTorch accepts the call, but Taper cannot compile it.
  bool isUnsupported;
};

/// Something that `{N}` stands for in a message.
struct Detail {
  Detail(std::string_view text) : text(text) {}
  Detail(DType dtype) : text(getName(dtype)) {}
  Detail(const Scalar &value) : values{value} {}
  Detail(const Shape &shape);
  Detail(const std::vector<int64_t> &integers);

  std::string text;
  std::vector<Scalar> values;
  bool isList = false;
};

using Details = std::initializer_list<Detail>;

[[noreturn]] void reject(bool isUnsupported, std::string_view message,
                         Details details);
void check(const Scalar &condition, std::string_view message, Details details);

/// Fails during compilation if `condition` is known to be false, and checks at
/// run time if it is not known.
template <typename... Values>
void require(const Scalar &condition, std::string_view message,
             const Values &...values) {
  if (!condition.isTrue())
    check(condition, message, {Detail(values)...});
}

/// Rejects a call that PyTorch rejects too.
template <typename... Values>
[[noreturn]] void fail(std::string_view message, const Values &...values) {
  reject(/*isUnsupported=*/false, message, {Detail(values)...});
}

/// Rejects a valid call. `what` names the feature: "dropout in training".
template <typename... Values>
[[noreturn]] void unsupported(std::string_view what, const Values &...values) {
  reject(/*isUnsupported=*/true, what, {Detail(values)...});
}

} // namespace taper::ops

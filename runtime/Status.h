// How the runtime reports failure. It throws nothing, since its callers include
// C, generated code and MLIR.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace taper::runtime {

/// A sentence for the user.
struct Error {
  std::string message;
};

/// How the message starts if less memory would have done.
inline constexpr std::string_view kOutOfMemory = "out of memory";

/// Success, or why not.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : failure(std::move(error)) {}

  bool failed() const { return failure.has_value(); }
  const Error &error() const { return *failure; }

private:
  std::optional<Error> failure;
};

/// A value, or why there is none.
template <typename T>
class [[nodiscard]] Expected : public Status {
public:
  Expected(T value) : value(std::move(value)) {}
  Expected(Error error) : Status(std::move(error)) {}

  T &operator*() { return *value; }
  T *operator->() { return &*value; }

private:
  std::optional<T> value;
};

} // namespace taper::runtime

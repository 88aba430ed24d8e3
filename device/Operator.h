// What the device reads from an operator's schema, once.
#pragma once

#include "device/Kernels.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace taper::device {

/// "aten.add.Tensor".
std::string getTaperName(const c10::OperatorName &name);

inline bool isWritten(const c10::Argument &argument) {
  return argument.alias_info() && argument.alias_info()->isWrite();
}

struct Parameter {
  /// Which of its numbers a kernel is compiled for. It takes the others as
  /// inputs, unless the definition turns out to need them.
  enum class Constants : uint8_t {
    All,
    /// -1, 0 and 1, which stand apart among sizes.
    Units,
    /// Those that make a power a product, a root or a maximum.
    Powers,
    Default,
  };

  Constants constants = Constants::All;
  std::optional<double> defaultNumber;
  bool isOut = false;
  bool isWritten = false;
  /// Its tensors may come from the CPU.
  bool takesHost = false;
  /// A kernel is compiled for its tensor's sizes.
  bool fixesSizes = false;
  /// It is a list of a `_foreach_` operator, and a call gets one member of it.
  bool isMember = false;
};

struct Operator {
  enum class Form : uint8_t {
    General,
    /// Each element of a result depends on that of each broadcast operand.
    Elementwise,
    /// It gives a 0-d tensor, whatever the shape that its elements are in.
    Total,
  };

  /// How the results of a general call lie in memory. The CPU's kernels set
  /// this, and code relies on it to take views.
  enum class Layout : uint8_t {
    RowMajor,
    /// Channels-last if any operand is.
    AnyImage,
    /// Channels-last if all are.
    AllImages,
    /// As the first operand.
    First,
  };

  /// Which memory a destination may share.
  enum class Overlap : uint8_t {
    /// Any, and its own elements may coincide.
    Free,
    /// That of operands. An elementwise one must coincide with it.
    Operands,
    None,
  };

  Operator(std::string name, c10::OperatorHandle handle);

  std::string name;
  c10::OperatorHandle handle;
  std::vector<Parameter> parameters;
  /// The arguments that the definition's results go to, if any do.
  std::vector<size_t> destinations;
  /// The argument that says which results are wanted.
  std::optional<size_t> mask;
  Form form = Form::General;
  bool isForeach = false;
  Layout layout = Layout::RowMajor;
  Overlap overlap = Overlap::Operands;
  /// An `out` with the right number of elements keeps its shape.
  bool fillsAnyShape = false;
  mutable Kernels kernels;
};

} // namespace taper::device

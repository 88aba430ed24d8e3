// Combines many terms into each element of an anchor's result.
#pragma once

#include "compiler/Codegen/Gpu/GpuKernel.h"
#include "compiler/Core/Core.h"

namespace taper::codegen {

/// The elements of an anchor's result, as a template counts them.
struct Sums {
  /// Outermost in memory first.
  Shape shape;
  llvm::function_ref<Index(const Index &)> toAnchor;
  core::Combiner combiner;
  /// The core type that they are kept in.
  mlir::Type type;
};

/// Lets several workgroups each take a chunk of the same terms, so that a few
/// results still fill the device. A second kernel combines the chunks' sums. If
/// `count` turns out to be 1, neither that nor its buffer costs anything.
class Chunks {
public:
  Chunks(GpuPlan &plan, const Step &step, const Sums &sums, const Size &count);

  using Store = llvm::function_ref<void(const Index &, mlir::Value)>;
  /// `visit` passes each of the thread's sums to what it is given.
  void store(GpuKernel &code, const Size &chunk,
             llvm::function_ref<void(Store)> visit) const;
  void launchTotals() const;

private:
  GpuPlan &plan;
  const Step &step;
  const Sums &sums;
  Size count;
  std::optional<View> partials;
};

struct Terms {
  Size count;
  /// Neighbouring terms lie closer in memory than those of neighbouring sums.
  bool areAdjacent;
  /// One thread takes all the terms of a sum, in order.
  bool areSerial;
  /// The term, or its two factors, in the type of the sums.
  llvm::function_ref<Values(GpuKernel &, const Index &sum, const Size &term)>
      read;
};

void launchSums(GpuPlan &plan, const Step &step, const Sums &sums,
                const Terms &terms);

} // namespace taper::codegen

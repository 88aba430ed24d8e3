// A program's GPU kernels, as they are saved.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace taper::runtime {

struct GpuKernel {
  std::string name;
  /// A character for each, as Abi.h has them.
  std::string parameters;
  /// The threads of a workgroup, and the memory that they share.
  int64_t width = 1, height = 1, groupBytes = 0;
  bool needsFloat16 = false, needsFloat64 = false;
};

/// Kernels that a driver builds together.
struct GpuModuleCode {
  /// SPIR-V or PTX.
  std::string source;
  std::vector<GpuKernel> kernels;
  /// What a driver made of `source`, and which: its `GpuInfo::identity`.
  std::string binary, builder;
};

struct GpuCode {
  /// "opencl" or "cuda". Empty in a program for the CPU.
  std::string api;
  /// The least that a CUDA device must have.
  int64_t capability = 0;
  GpuModuleCode module;
  /// See `kTaperCopyAxes`.
  GpuModuleCode copier;
};

} // namespace taper::runtime

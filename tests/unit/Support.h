// Helpers for the tests of the runtime and the driver.
#pragma once

#include "runtime/Abi.h"
#include "runtime/Program.h"

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

namespace taper::runtime {

/// Removed with its contents at the end of the test.
struct TemporaryFolder {
  TemporaryFolder() { EXPECT_TRUE(mkdtemp(path.data())); }
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string write(const std::string &name, const std::string &text) const {
    std::filesystem::path file = path + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << text;
    return file;
  }

  std::string path = testing::TempDir() + "taper-XXXXXX";
};

inline std::string getMessage(const Status &status) {
  return status.failed() ? status.error().message : "success";
}

inline TensorSpec makeSpec(std::string name, std::vector<int64_t> sizes) {
  std::vector<int64_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  return {std::move(name), DType::Float32, std::move(sizes), order};
}

/// A program whose main function jumps to one of the test's.
inline ProgramCode makeCode(Signature signature, TaperMain *function) {
  // movabs $function, %rax; jmp *%rax; ret
  std::string bytes = "\x48\xb8________\xff\xe0\xc3";
  std::memcpy(&bytes[2], static_cast<const void *>(&function), 8);
  return {{"x86_64", {}}, std::move(signature), {bytes, {}, 12, 0}, {}, {}};
}

/// A row-major tensor of floats.
struct Floats {
  TensorView view() {
    strides = getDenseStrides(sizes, makeSpec("", sizes).order, sizeof(float));
    return {DType::Float32, sizes, strides.data(), values.data()};
  }

  std::vector<int64_t> sizes;
  std::vector<float> values;
  std::vector<int64_t> strides;
};

inline std::vector<float> getFloats(const Result &result) {
  const auto *data = static_cast<const float *>(result.data.get());
  return {data, data + *getDenseBytes(DType::Int8, result.sizes)};
}

} // namespace taper::runtime

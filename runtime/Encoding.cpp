#include "runtime/Encoding.h"

#include <bit>
#include <concepts>
#include <cstring>

namespace taper::runtime {

static_assert(std::endian::native == std::endian::little);

// The fields of each record, for writing and reading alike. Saved programs must
// stay readable, so fields may only be appended. A reader leaves those that a
// record lacks at their defaults, and skips those that it does not know.

template <typename T, typename Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

static void visitFields(Is<CpuRequirements> auto &cpu, auto &visit) {
  visit(cpu.architecture, cpu.features);
}

static void visitFields(Is<TensorSpec> auto &spec, auto &visit) {
  visit(spec.name, spec.dtype, spec.sizes, spec.order, spec.isScalar,
        spec.updates, spec.needsOrder);
}

static void visitFields(Is<Signature> auto &signature, auto &visit) {
  visit(signature.inputs, signature.outputs, signature.seedPosition);
}

static void visitFields(Is<Image::Relocation> auto &relocation, auto &visit) {
  visit(relocation.offset, relocation.symbol);
}

static void visitFields(Is<Image> auto &image, auto &visit) {
  visit(image.bytes, image.relocations, image.prepareOffset, image.mainOffset);
}

static void visitFields(Is<LaunchSite> auto &site, auto &visit) {
  visit(site.kernel, site.operatorName, site.modulePath, site.position);
}

static void visitFields(Is<GpuKernel> auto &kernel, auto &visit) {
  visit(kernel.name, kernel.parameters, kernel.width, kernel.height,
        kernel.groupBytes, kernel.needsFloat16, kernel.needsFloat64);
}

static void visitFields(Is<GpuModuleCode> auto &module, auto &visit) {
  visit(module.source, module.kernels, module.binary, module.builder);
}

static void visitFields(Is<GpuCode> auto &gpu, auto &visit) {
  visit(gpu.api, gpu.capability, gpu.module, gpu.copier);
}

static void visitFields(Is<ProgramCode> auto &code, auto &visit) {
  visit(code.cpu, code.signature, code.image, code.messages, code.constantBytes,
        code.sites, code.gpu);
}

namespace {

class Writer {
public:
  void operator()(const auto &...fields) { (write(fields), ...); }

  std::string bytes;

private:
  template <typename T>
  void write(const T &value) {
    if constexpr (std::is_scalar_v<T>) {
      auto word = uint64_t(value);
      bytes.append(reinterpret_cast<const char *>(&word), sizeof word);
    } else {
      Writer record;
      visitFields(value, record);
      write(record.bytes);
    }
  }
  void write(const std::string &text) {
    write(text.size());
    bytes += text;
  }
  void write(const std::optional<size_t> &index) {
    write(index.value_or(UINT64_MAX));
  }
  template <typename T>
  void write(const std::vector<T> &items) {
    write(items.size());
    for (const T &item : items)
      write(item);
  }
};

class Reader {
public:
  Reader(std::string_view bytes, Status &status)
      : bytes(bytes), status(status) {}

  void operator()(auto &...fields) {
    ((bytes.empty() ? void() : read(fields)), ...);
  }

private:
  std::string_view take(uint64_t count) {
    if (count > bytes.size()) {
      status = Error{"the program's description is malformed"};
      count = bytes.size();
    }
    std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }
  uint64_t takeWord() {
    uint64_t word = 0;
    take(sizeof word).copy(reinterpret_cast<char *>(&word), sizeof word);
    return word;
  }

  template <typename T>
  void read(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      value = T(takeWord());
    } else {
      Reader record(take(takeWord()), status);
      visitFields(value, record);
    }
  }
  void read(DType &dtype) {
    uint64_t number = takeWord();
    if (number < kNumDTypes)
      dtype = DType(number);
    else
      status = Error{"the program uses a dtype that needs a newer Taper"};
  }
  void read(std::string &text) { text = take(takeWord()); }
  void read(std::optional<size_t> &index) {
    if (uint64_t word = takeWord(); word != UINT64_MAX)
      index = word;
  }
  template <typename T>
  void read(std::vector<T> &items) {
    // The count is not trusted with an allocation: the bytes run out first.
    for (uint64_t count = takeWord(); count && !status.failed(); --count)
      read(items.emplace_back());
  }

  std::string_view bytes;
  Status &status;
};

} // namespace

std::string encodeCode(const ProgramCode &code) {
  Writer writer;
  visitFields(code, writer);
  return std::move(writer.bytes);
}

Expected<ProgramCode> decodeCode(std::string_view bytes) {
  Status status;
  Reader reader(bytes, status);
  ProgramCode code;
  visitFields(code, reader);
  if (status.failed())
    return status.error();
  return code;
}

} // namespace taper::runtime

#include "compiler/Driver/Linker.h"

#include "runtime/File.h"
#include "tests/unit/Support.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

#include <bit>
#include <cmath>

namespace taper::runtime {
namespace {

using llvm::APFloat;

std::string readObject(llvm::StringRef name) {
  llvm::SmallVector<llvm::StringRef> paths;
  llvm::StringRef(LINKER_INPUTS).split(paths, ':');
  for (llvm::StringRef path : paths)
    if (path.ends_with((name + ".c.o").str()))
      return *readFile(path.str());
  return "";
}

std::string getLinkError(llvm::ArrayRef<std::string> objects) {
  return llvm::toString(driver::link(objects).takeError());
}

TEST(Linker, JoinsObjectsAndBindsImports) {
  ProgramCode code = {
      {"x86_64", {}},
      {{makeSpec("x", {4})}, {makeSpec("y", {4})}},
      llvm::cantFail(driver::link({readObject("Kernel"), readObject("Host")})),
      {},
      {4}};
  auto program = Program::create(code);
  ASSERT_EQ(getMessage(program), "success");
  float weight = 8;
  std::string_view weights[] = {
      {reinterpret_cast<char *>(&weight), sizeof weight}};
  ASSERT_FALSE((*program)->prepare(weights, 1).failed());

  Floats x = {{4}, {0.1F, 0.2F, 0.3F, 0.4F}};
  std::vector<float> y = getFloats((*program)->run({{x.view()}}, 2)->front());
  for (int i = 0; i < 4; ++i) {
    float inner = std::erf(x.values[i]);
    EXPECT_FLOAT_EQ(y[i], (i % 2 ? inner / 2 : std::sin(inner)) + 2);
  }
}

TEST(Linker, RefusesWhatItCannotLink) {
  std::string kernel = readObject("Kernel");
  EXPECT_EQ(getLinkError({kernel}), "generated code lacks taper_prepare");
  EXPECT_EQ(getLinkError({kernel, kernel}),
            "generated code defines 'kernel' twice");
  EXPECT_EQ(getLinkError({readObject("Writable")}),
            "generated code has writable data in .data");
  EXPECT_EQ(getLinkError({std::string(100, 'x')}),
            "generated code is not an ELF object");
}

TEST(Imports, AgreeWithLlvmOnThisProcessorsFeatures) {
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (std::string name = feature.first().str(); affectsGeneratedCode(name))
      EXPECT_EQ(!checkCpu({"x86_64", {name}}).failed(), feature.second) << name;
}

APFloat convert(APFloat value, const llvm::fltSemantics &semantics) {
  bool losesInfo;
  value.convert(semantics, APFloat::rmNearestTiesToEven, &losesInfo);
  return value;
}

template <typename Wide>
void checkNarrowing(const char *name, const llvm::fltSemantics &semantics) {
  auto *narrow = reinterpret_cast<float (*)(Wide)>(findImport(name));
  auto check = [&](Wide wide) {
    APFloat got(semantics,
                llvm::APInt(16, std::bit_cast<uint32_t>(narrow(wide))));
    return std::isnan(wide)
               ? got.isNaN()
               : got.bitwiseIsEqual(convert(APFloat(wide), semantics));
  };
  // Each value, the tie above it, and the tie's neighbours.
  double gap = 0;
  for (uint32_t bits = 0; bits < 0x7FFF; ++bits) {
    double value = APFloat(semantics, llvm::APInt(16, bits)).convertToDouble();
    APFloat next(semantics, llvm::APInt(16, bits + 1));
    gap = next.isFinite() ? next.convertToDouble() - value : gap;
    auto tie = Wide(value + gap / 2);
    for (Wide wide : {Wide(value), tie, std::nextafter(tie, Wide(0)),
                      std::nextafter(tie, Wide(INFINITY))})
      ASSERT_TRUE(check(wide) && check(-wide)) << name << " of " << wide;
  }
  using Limits = std::numeric_limits<Wide>;
  EXPECT_TRUE(check(Limits::max()) && check(Limits::denorm_min()));
}

TEST(Imports, RoundToSixteenBitsAsLlvmDoes) {
  checkNarrowing<float>("__truncsfhf2", APFloat::IEEEhalf());
  checkNarrowing<double>("__truncdfhf2", APFloat::IEEEhalf());
  checkNarrowing<float>("__truncsfbf2", APFloat::BFloat());
  checkNarrowing<double>("__truncdfbf2", APFloat::BFloat());
}

template <typename Wide>
void checkWidening(const char *name, const llvm::fltSemantics &semantics) {
  auto *widen = reinterpret_cast<Wide (*)(float)>(findImport(name));
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    // The rest of the register holds anything.
    APFloat got(widen(std::bit_cast<float>(bits | 0x12340000)));
    APFloat value(semantics, llvm::APInt(16, bits));
    ASSERT_TRUE(value.isNaN()
                    ? got.isNaN()
                    : got.bitwiseIsEqual(convert(value, got.getSemantics())))
        << name << " of " << bits;
  }
}

TEST(Imports, WidenFromSixteenBitsAsLlvmDoes) {
  checkWidening<float>("__extendhfsf2", APFloat::IEEEhalf());
  checkWidening<double>("__extendhfdf2", APFloat::IEEEhalf());
  checkWidening<float>("__extendbfsf2", APFloat::BFloat());
}

} // namespace
} // namespace taper::runtime

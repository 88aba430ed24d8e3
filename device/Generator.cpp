#include "device/Generator.h"

#include "device/Memory.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

namespace taper::device {

namespace {

/// Programs make their numbers from a seed and a counter, so all that is kept
/// is the user's seed and how many calls have drawn from it.
class Generator final : public c10::GeneratorImpl {
public:
  Generator()
      : GeneratorImpl(getDevice(),
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(uint64_t seed) override { state = {seed, 0}; }
  uint64_t current_seed() const override { return state.seed; }
  void set_offset(uint64_t offset) override { state.draws = offset; }
  uint64_t get_offset() const override { return state.draws; }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return state.seed;
  }

  void set_state(const c10::TensorImpl &bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof state,
                "the state of a Taper generator has ", sizeof state,
                " bytes, but this one has ", bytes.numel());
    std::memcpy(&state, bytes.data(), sizeof state);
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, at::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state, sizeof state);
    return bytes.getIntrusivePtr();
  }

private:
  Generator *clone_impl() const override {
    auto *copy = new Generator;
    copy->state = state;
    return copy;
  }

  struct {
    uint64_t seed = c10::default_rng_seed_val, draws = 0;
  } state;
};

} // namespace

at::Generator makeGenerator() { return at::make_generator<Generator>(); }

at::Generator &getDefaultGenerator() {
  static at::Generator &generator = *new at::Generator;
  return generator;
}

/// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
static uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

uint64_t drawSeed(const at::Generator &generator) {
  c10::GeneratorImpl &state = *generator.unsafeGetGeneratorImpl();
  std::scoped_lock lock(state.mutex_);
  state.set_offset(state.get_offset() + 1);
  return mix(mix(state.current_seed()) +
             state.get_offset() * 0x9E3779B97F4A7C15);
}

} // namespace taper::device

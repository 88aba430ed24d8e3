#include "runtime/Call.h"

#include "tests/unit/Support.h"

#include <bit>
#include <thread>

namespace taper::runtime {
namespace {

/// Adds one to a matrix by way of the arena and the scratch memory, and fails
/// on a negative element.
void increment(TaperCall *call, const TaperInput *inputs,
               const void *const *constants) {
  int64_t count = inputs[0].sizes[0] * inputs[0].sizes[1];
  void *pointers[] = {taper_rt_arena(call, count * 4),
                      taper_rt_result(call, 0, inputs[0].sizes)};
  std::memcpy(pointers[0], inputs[0].data, count * 4);
  auto kernel = [](TaperCall *state, const int64_t *arguments, int64_t begin,
                   int64_t end, void *scratch) {
    const auto *data = reinterpret_cast<float *const *>(arguments);
    auto *mine = static_cast<float *>(scratch);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % 64, 0);
    std::copy(data[0] + begin, data[0] + end, mine);
    for (int64_t i = begin; i < end; ++i) {
      int64_t values[] = {i, std::bit_cast<int64_t>(double(data[0][i]))};
      if (data[0][i] < 0)
        taper_rt_fail(state, 0, values, 2);
      data[1][i] = mine[i - begin] + 1;
    }
  };
  taper_rt_launch(call, kernel, reinterpret_cast<int64_t *>(pointers), count, 1,
                  count * 4);
}

std::shared_ptr<Program> makeProgram(Signature signature,
                                     TaperMain *function = increment) {
  ProgramCode code = makeCode(std::move(signature), function);
  code.messages = {"element {0} is {1:f}"};
  return *Program::create(std::move(code));
}

Signature getPlainSignature() {
  return {{makeSpec("x", {kDynamicSize, 2})},
          {makeSpec("y", {kDynamicSize, 2})}};
}

Expected<std::vector<Result>> run(const Program &program,
                                  const std::vector<TensorView> &inputs) {
  return program.run(inputs, 3);
}

TEST(Call, SaysWhatCameAndWhatWasExpected) {
  auto program = makeProgram(getPlainSignature());
  Floats x = {{1, 3}, {1, 2, 3}};
  EXPECT_EQ(getMessage(run(*program, {x.view()})),
            "argument 'x': expected float32[?, 2], but got float32[1, 3]");
  x.sizes = {2};
  EXPECT_EQ(getMessage(run(*program, {x.view()})),
            "argument 'x': expected float32[?, 2], but got float32[2]");
  x.sizes = {1, 2};
  TensorView integers = x.view();
  integers.dtype = DType::Int32;
  EXPECT_EQ(getMessage(run(*program, {integers})),
            "argument 'x': expected float32[?, 2], but got int32[1, 2]");
  EXPECT_EQ(getMessage(run(*program, {})),
            "expected 1 argument (x: float32[?, 2]), but got 0");
}

TEST(Call, CopiesOnlyAnInputOfAnotherLayout) {
  static const void *seen;
  Signature signature = {{makeSpec("x", {2, 2})}, {}};
  signature.inputs[0].order = {1, 0};
  auto program =
      makeProgram(signature, [](TaperCall *, const TaperInput *inputs,
                                const void *const *) {
        seen = inputs[0].data;
        EXPECT_EQ(static_cast<const float *>(seen)[1], 3);
      });
  Floats rows = {{2, 2}, {1, 2, 3, 4}}, columns = {{2, 2}, {1, 3, 2, 4}};
  EXPECT_FALSE(run(*program, {rows.view()}).failed());
  EXPECT_NE(seen, rows.values.data());
  TensorView transposed = columns.view();
  std::swap(columns.strides[0], columns.strides[1]);
  EXPECT_FALSE(run(*program, {transposed}).failed());
  EXPECT_EQ(seen, columns.values.data());
}

TEST(Call, TakesAnEmptyTensorWithoutData) {
  auto results =
      run(*makeProgram(getPlainSignature()), {Floats{{0, 2}, {}}.view()});
  ASSERT_EQ(getMessage(results), "success");
  EXPECT_EQ(results->front().sizes, (std::vector<int64_t>{0, 2}));
}

TEST(Call, WritesBackUnlessItFails) {
  Signature signature = getPlainSignature();
  signature.outputs[0].updates = 0;
  auto program = makeProgram(signature);
  Floats x = {{1, 2}, {1, 10, 2, 20}};
  TensorView evens = x.view();
  x.strides[1] = 8;
  EXPECT_FALSE(run(*program, {evens}).failed());
  EXPECT_EQ(x.values, (std::vector<float>{2, 10, 3, 20}));

  x.values[2] = -1.5;
  EXPECT_EQ(getMessage(run(*program, {evens})), "element 1 is -1.5");
  EXPECT_EQ(x.values, (std::vector<float>{2, 10, -1.5, 20}));
}

TEST(Call, RefusesAnUpdateThatEagerWouldSeeDifferently) {
  Signature signature = getPlainSignature();
  signature.inputs.push_back(makeSpec("", {1, 2}));
  signature.outputs[0].updates = 0;
  auto program = makeProgram(signature);
  Floats x = {{1, 2}, {1, 2}}, other = x;
  TensorView view = x.view();
  std::string prefix = "argument 'x' is modified in place, but ";
  EXPECT_EQ(getMessage(run(*program, {view, view})),
            prefix + "it shares memory with argument 1; pass a copy of one");
  x.strides[1] = 0;
  EXPECT_EQ(getMessage(run(*program, {view, other.view()})),
            prefix + "some of its elements share memory; pass a copy");
  view.isWritable = false;
  EXPECT_EQ(getMessage(run(*program, {view, other.view()})),
            prefix + "it is read-only");
}

TEST(Call, ReportsMemoryThatItCannotGet) {
  auto arena = [](TaperCall *call, const TaperInput *, const void *const *) {
    EXPECT_EQ(taper_rt_arena(call, int64_t(1) << 59), nullptr);
  };
  EXPECT_EQ(getMessage(run(*makeProgram({}, arena), {})),
            "out of memory: cannot allocate 576460752303423488 bytes");
  auto result = [](TaperCall *call, const TaperInput *, const void *const *) {
    int64_t sizes[] = {INT64_MAX, 2};
    EXPECT_EQ(taper_rt_result(call, 0, sizes), nullptr);
  };
  EXPECT_EQ(
      getMessage(
          run(*makeProgram({{}, getPlainSignature().outputs}, result), {})),
      "cannot allocate float32[9223372036854775807, 2]: a size is negative or "
      "too large");
}

TEST(Call, ReusesItsArena) {
  static int calls;
  auto program = makeProgram(
      {}, [](TaperCall *call, const TaperInput *, const void *const *) {
        auto *count = static_cast<int *>(taper_rt_arena(call, 3 << 20));
        *count = calls++ ? *count + 1 : 1;
        EXPECT_EQ(*count, calls);
      });
  for (int i = 0; i < 3; ++i)
    EXPECT_FALSE(run(*program, {}).failed());
}

TEST(Call, KeepsConcurrentCallsApart) {
  auto program = makeProgram(getPlainSignature());
  std::vector<std::jthread> callers(4);
  for (int id = 0; id < 4; ++id)
    callers[id] = std::jthread([&, id] {
      // The largest results are of the kind that is recycled.
      for (int64_t rows = 1; rows < 40000; rows += 1 + rows / 8) {
        Floats x = {{rows, 2}, std::vector<float>(2 * rows, float(id))};
        EXPECT_EQ(getFloats(run(*program, {x.view()})->front()),
                  std::vector<float>(2 * rows, float(id + 1)));
      }
    });
}

TEST(Call, FillsInMessages) {
  int64_t values[] = {-7, std::bit_cast<int64_t>(0.1)};
  EXPECT_EQ(formatMessage("{0} {1:f} {{0} {2} {x} {", values),
            "-7 0.1 {0} {2} {x} {");
}

} // namespace
} // namespace taper::runtime

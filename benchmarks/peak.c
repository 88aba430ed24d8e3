// Prints the float32 operations and the bytes of reading that one thread does
// in a second. The benchmarks run one copy for each of their threads.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __AVX512F__
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
typedef float Vector __attribute__((vector_size(4 * kLanes)));

// Enough independent sums to hide the latency, and few enough for registers.
enum { kSums = 12, kSteps = 1 << 22, kStreams = 4, kBytes = 1 << 28 };

static volatile float sink;

static double readClock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double multiply(const Vector *data) {
  Vector sums[kSums], factor = data[0];
  memcpy(sums, data, sizeof sums);
  for (int step = 0; step < kSteps; ++step)
    for (int i = 0; i < kSums; ++i)
      sums[i] = sums[i] * factor + factor;
  for (int i = 1; i < kSums; ++i)
    sums[0] += sums[i];
  for (int lane = 0; lane < kLanes; ++lane)
    sink += sums[0][lane];
  return 2.0 * kLanes * kSums * kSteps;
}

static double stream(const Vector *data) {
  size_t length = kBytes / sizeof(Vector) / kStreams;
  Vector sum = {0};
  for (size_t at = 0; at < length; ++at)
    for (size_t i = 0; i < kStreams; ++i)
      sum += data[i * length + at];
  for (int lane = 0; lane < kLanes; ++lane)
    sink += sum[lane];
  return kBytes;
}

/// The best rate of the runs within a second.
static double measure(double (*run)(const Vector *), const Vector *data) {
  double best = 0, end = readClock() + 1;
  for (double start = readClock(); start < end; start = readClock()) {
    double amount = run(data), rate = amount / (readClock() - start);
    best = rate > best ? rate : best;
  }
  return best;
}

int main(void) {
  Vector *data = aligned_alloc(64, kBytes);
  if (!data)
    return 1;
  memset(data, 0x3e, kBytes);
  double operations = measure(multiply, data);
  printf("%g %g\n", operations, measure(stream, data));
  free(data);
  return 0;
}

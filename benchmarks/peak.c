// The float32 operations, and the bytes of reading, that one thread does in a
// second. The benchmarks call these from all their threads at once.
#include <stddef.h>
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
enum { kSums = 12, kSteps = 1 << 23, kStreams = 4, kAhead = 2048 };

static volatile float sink;

static double readClock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void consume(Vector sum) {
  for (int lane = 0; lane < kLanes; ++lane)
    sink += sum[lane];
}

double multiply(const Vector *data) {
  double start = readClock();
  Vector sums[kSums], factor = data[0];
  memcpy(sums, data, sizeof sums);
  for (int step = 0; step < kSteps; ++step)
    for (int i = 0; i < kSums; ++i)
      sums[i] = sums[i] * factor + factor;
  for (int i = 1; i < kSums; ++i)
    sums[0] += sums[i];
  consume(sums[0]);
  return 2.0 * kLanes * kSums * kSteps / (readClock() - start);
}

double stream(const Vector *data, size_t bytes) {
  double start = readClock();
  size_t length = bytes / sizeof(Vector) / kStreams;
  Vector sum = {0};
  for (size_t at = 0; at < length; ++at)
    for (size_t i = 0; i < kStreams; ++i) {
      __builtin_prefetch(data + i * length + at + kAhead / sizeof(Vector));
      sum += data[i * length + at];
    }
  consume(sum);
  return (double)bytes / (readClock() - start);
}

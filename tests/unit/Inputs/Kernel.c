/* Has constants, calls to libm, and a table of pointers to both an import and
 * a local function. */
#include <math.h>
#include <stdint.h>

static float halve(float x) { return x * 0.5F; }

static float (*const functions[])(float) = {sinf, halve};

void kernel(void *call, float *const *arguments, int64_t begin, int64_t end,
            void *scratch) {
  for (int64_t i = begin; i < end; ++i)
    arguments[2][i] = functions[i % 2](erff(arguments[0][i])) + *arguments[1];
}

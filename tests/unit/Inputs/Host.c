/* A host function that launches a kernel of another object. */
#include <stdint.h>

struct Input {
  const void *data;
  const int64_t *sizes;
};

void *taper_rt_result(void *call, int64_t index, const int64_t *sizes);
int64_t taper_rt_launch(void *call, void *function, const int64_t *arguments,
                        int64_t count, int64_t grain, int64_t scratchBytes);
void kernel(void);

void taper_prepare(void *call, const void *const *weights,
                   void *const *constants) {
  *(float *)constants[0] = 0.25F * *(const float *)weights[0];
}

void taper_main(void *call, const struct Input *inputs,
                const void *const *constants) {
  int64_t arguments[] = {(int64_t)inputs[0].data, (int64_t)constants[0],
                         (int64_t)taper_rt_result(call, 0, inputs[0].sizes)};
  taper_rt_launch(call, (void *)kernel, arguments, inputs[0].sizes[0], 1, 0);
}

/* Prints the five likeliest classes of an image, as export.py writes one. */
#include "resnet.h"

#include <math.h>
#include <stdio.h>

enum { kPixels = 3 * 224 * 224, kClasses = 1000, kShown = 5 };

static float image[kPixels], logits[kClasses];

static int readImage(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return 0;
  size_t count = fread(image, sizeof *image, kPixels, file);
  fclose(file);
  return count == kPixels;
}

int main(int argc, char **argv) {
  if (argc != 2 || !readImage(argv[1])) {
    fprintf(stderr, "usage: classify IMAGE, a file of 3x224x224 floats\n");
    return 2;
  }

  taper_resnet_t *model = taper_resnet_create(/*threads=*/0);
  if (!model || taper_resnet_run(model, image, logits) != 0) {
    fprintf(stderr, "%s\n", taper_resnet_last_error());
    return 1;
  }
  taper_resnet_destroy(model);

  for (int shown = 0; shown < kShown; ++shown) {
    int best = 0;
    for (int i = 1; i < kClasses; ++i)
      if (logits[i] > logits[best])
        best = i;
    printf("class %d: %.4f\n", best, logits[best]);
    logits[best] = -INFINITY;
  }
  return 0;
}

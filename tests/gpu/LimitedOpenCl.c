/* An OpenCL loader, for TAPER_OPENCL_LIBRARY, whose devices claim less than
 * they have. The variable LIMITED_name gives the number for CL_DEVICE_name, or
 * the text. */
#define CL_TARGET_OPENCL_VERSION 210
#include <CL/cl.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define IF_SET(NAME)                                                           \
  (name == CL_DEVICE_##NAME ? getenv("LIMITED_" #NAME) : NULL)

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size,
                       void *value, size_t *written) {
  const char *texts[] = {IF_SET(EXTENSIONS), IF_SET(IL_VERSION)};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i)
    if (texts[i]) {
      if (written)
        *written = strlen(texts[i]) + 1;
      if (value)
        strncpy(value, texts[i], size);
      return CL_SUCCESS;
    }
  const char *numbers[] = {IF_SET(TYPE),
                           IF_SET(MAX_WORK_GROUP_SIZE),
                           IF_SET(LOCAL_MEM_SIZE),
                           IF_SET(MAX_PARAMETER_SIZE),
                           IF_SET(GLOBAL_MEM_SIZE),
                           IF_SET(MAX_MEM_ALLOC_SIZE)};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i)
    if (numbers[i]) {
      *(cl_ulong *)value = strtoull(numbers[i], NULL, 10);
      return CL_SUCCESS;
    }
  __typeof__(clGetDeviceInfo) *real =
      dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clGetDeviceInfo");
  return real(device, name, size, value, written);
}

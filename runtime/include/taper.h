/* Runs saved Taper programs from C. Link with -ltaper_runtime. */
#ifndef TAPER_H
#define TAPER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TaperDType {
  TAPER_BOOL,
  TAPER_INT8,
  TAPER_INT16,
  TAPER_INT32,
  TAPER_INT64,
  TAPER_UINT8,
  TAPER_UINT16,
  TAPER_UINT32,
  TAPER_UINT64,
  TAPER_FLOAT16,
  TAPER_BFLOAT16,
  TAPER_FLOAT32,
  TAPER_FLOAT64,
  /* A real and an imaginary part, each of half the bits. */
  TAPER_COMPLEX32,
  TAPER_COMPLEX64,
  TAPER_COMPLEX128,
  /* One element in the low bits of each byte. */
  TAPER_FLOAT8_E4M3FN,
  TAPER_FLOAT8_E4M3FNUZ,
  TAPER_FLOAT8_E5M2,
  TAPER_FLOAT8_E5M2FNUZ,
  TAPER_FLOAT8_E8M0FNU,
  TAPER_FLOAT6_E2M3FN,
  TAPER_FLOAT6_E3M2FN,
  TAPER_FLOAT4_E2M1FN,
  TAPER_INT4,
  TAPER_UINT4,
  TAPER_INT2,
  TAPER_UINT2,
} TaperDType;

/* An input or output of a program. A scalar is a tensor of rank 0. */
typedef struct TaperSpec {
  const char *name;
  TaperDType dtype;
  size_t rank;
  /* A size that each call chooses is -1. */
  const int64_t *sizes;
} TaperSpec;

typedef struct TaperTensor {
  void *data;
  TaperDType dtype;
  size_t rank;
  const int64_t *sizes;
  /* In bytes. For an input, NULL means row-major. A result is dense, but its
   * axes may lie in any order; taper_copy_result makes it row-major. */
  const int64_t *strides;
} TaperTensor;

typedef struct TaperProgram TaperProgram;
typedef struct TaperResults TaperResults;

/* Why this thread's last failing call returned NULL. */
const char *taper_last_error(void);

typedef enum TaperLoadFlags {
  /* Reads all the weights, for their checksum. */
  TAPER_LOAD_VERIFY = 1,
  /* Copies the weights into the process, and verifies them. */
  TAPER_LOAD_COPY = 2,
} TaperLoadFlags;

/* Checks the header and the code, and maps the weights. If the file is written
 * to afterwards, calls fail. */
TaperProgram *taper_load(const char *path);
TaperProgram *taper_load_with(const char *path, unsigned flags);
/* The same with TAPER_LOAD_VERIFY. */
TaperProgram *taper_load_mapped(const char *path);
/* Takes the bytes of a file. Without TAPER_LOAD_COPY they must start at a
 * multiple of 64, and last as long as the program. */
TaperProgram *taper_load_memory(const void *bytes, size_t count,
                                unsigned flags);
void taper_free_program(TaperProgram *program);

/* A spec lasts as long as its program. Beyond the count it is NULL. */
size_t taper_input_count(const TaperProgram *program);
const TaperSpec *taper_input(const TaperProgram *program, size_t index);
size_t taper_output_count(const TaperProgram *program);
const TaperSpec *taper_output(const TaperProgram *program, size_t index);

/* Runs the program, and overwrites the inputs that it modifies in place.
 * Threads may call it at the same time. `threads` is 0 for the default. */
TaperResults *taper_run(const TaperProgram *program, const TaperTensor *inputs,
                        size_t count, int threads);

/* A tensor lasts as long as `results`. Beyond the count it is NULL. */
const TaperTensor *taper_result(const TaperResults *results, size_t index);
/* Writes a result's elements to `destination` in row-major order, and returns
 * that. `bytes` is the room there. */
void *taper_copy_result(const TaperResults *results, size_t index,
                        void *destination, size_t bytes);
void taper_free_results(TaperResults *results);

#ifdef __cplusplus
} /* extern "C" */
#endif

#endif

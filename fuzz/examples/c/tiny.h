#pragma once

// A very small tensor engine, which stands for yours. It knows nothing of Strain.

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TINY_MAX_RANK = 4 };

/// Strided f32 elements. A tensor with no `users` borrows its memory.
struct Tiny {
  float* data;
  int rank;
  int64_t shape[TINY_MAX_RANK];
  int64_t strides[TINY_MAX_RANK];
  int64_t offset;
  /// How many tensors share `data`.
  int* users;
};

/// The functions below give null for a call that makes no sense, and this says why.
const char* tiny_error(void);

struct Tiny* tiny_borrow(float* data, int rank, const int64_t* shape, const int64_t* strides,
                         int64_t offset);
void tiny_free(struct Tiny* x);
int64_t tiny_count(const struct Tiny* x);
/// The element whose row-major number is `flat`.
float* tiny_at(const struct Tiny* x, int64_t flat);

/// A view. A dim may count from the end.
struct Tiny* tiny_transpose(const struct Tiny* x, int64_t first, int64_t second);
struct Tiny* tiny_exp(const struct Tiny* x);
/// a + alpha * b, for operands of one shape.
struct Tiny* tiny_add(const struct Tiny* a, const struct Tiny* b, float alpha);
/// Of all the elements.
struct Tiny* tiny_sum(const struct Tiny* x);

#ifdef __cplusplus
}
#endif

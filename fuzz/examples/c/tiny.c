#include "tiny.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char* error = "";

const char* tiny_error(void) { return error; }

static struct Tiny* refuse(const char* why) {
  error = why;
  return NULL;
}

static void* allocate(size_t bytes) {
  void* memory = malloc(bytes > 0 ? bytes : 1);
  if (memory == NULL) abort();
  return memory;
}

static struct Tiny* share(struct Tiny x) {
  if (x.users != NULL) ++*x.users;
  return memcpy(allocate(sizeof x), &x, sizeof x);
}

int64_t tiny_count(const struct Tiny* x) {
  int64_t elements = 1;
  for (int dim = 0; dim < x->rank; ++dim) elements *= x->shape[dim];
  return elements;
}

static struct Tiny* make(int rank, const int64_t* shape) {
  struct Tiny x = {.rank = rank, .users = allocate(sizeof(int))};
  int64_t elements = 1;
  for (int dim = rank - 1; dim >= 0; --dim) {
    x.shape[dim] = shape[dim];
    x.strides[dim] = elements;
    elements *= shape[dim];
  }
  x.data = allocate((size_t)elements * sizeof(float));
  *x.users = 0;
  return share(x);
}

struct Tiny* tiny_borrow(float* data, int rank, const int64_t* shape, const int64_t* strides,
                         int64_t offset) {
  if (rank > TINY_MAX_RANK) return refuse("there are too many dims");
  struct Tiny x = {.data = data, .rank = rank, .offset = offset};
  for (int dim = 0; dim < rank; ++dim) {
    x.shape[dim] = shape[dim];
    x.strides[dim] = strides[dim];
  }
  return share(x);
}

void tiny_free(struct Tiny* x) {
  if (x->users != NULL && --*x->users == 0) {
    free(x->data);
    free(x->users);
  }
  free(x);
}

float* tiny_at(const struct Tiny* x, int64_t flat) {
  int64_t position = x->offset;
  for (int dim = x->rank - 1; dim >= 0; --dim) {
    position += flat % x->shape[dim] * x->strides[dim];
    flat /= x->shape[dim];
  }
  return x->data + position;
}

struct Tiny* tiny_transpose(const struct Tiny* x, int64_t first, int64_t second) {
  if (first < -x->rank || first >= x->rank || second < -x->rank || second >= x->rank)
    return refuse("a dim is out of range");
  first = (first + x->rank) % x->rank;
  second = (second + x->rank) % x->rank;
  struct Tiny* view = share(*x);
  view->shape[first] = x->shape[second];
  view->shape[second] = x->shape[first];
  view->strides[first] = x->strides[second];
  view->strides[second] = x->strides[first];
  return view;
}

struct Tiny* tiny_exp(const struct Tiny* x) {
  struct Tiny* y = make(x->rank, x->shape);
  for (int64_t k = 0; k < tiny_count(x); ++k) y->data[k] = expf(*tiny_at(x, k));
  return y;
}

struct Tiny* tiny_add(const struct Tiny* a, const struct Tiny* b, float alpha) {
  if (a->rank != b->rank || memcmp(a->shape, b->shape, a->rank * sizeof(int64_t)) != 0)
    return refuse("the shapes differ");
  struct Tiny* y = make(a->rank, a->shape);
  for (int64_t k = 0; k < tiny_count(a); ++k) y->data[k] = *tiny_at(a, k) + alpha * *tiny_at(b, k);
  return y;
}

struct Tiny* tiny_sum(const struct Tiny* x) {
  struct Tiny* y = make(0, NULL);
  y->data[0] = 0;
  for (int64_t k = 0; k < tiny_count(x); ++k) y->data[0] += *tiny_at(x, k);
  return y;
}

// Correct kernels, as a user might write them. None takes the steps of its reference in suite.py.
// faults.toml plants faults in a copy of this file.

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { kF32, kBf16, kF16, kI64 };
enum { kLanes = 8, kTile = 16, kChunk = 64, kMostHeadSize = 128, kIgnored = -100 };

typedef struct {
  void* data;
  int64_t dtype;
  int64_t size[4];
  int64_t stride[4];
} Tensor;

static float from_bf16(uint16_t half) {
  const uint32_t bits = (uint32_t)half << 16U;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint16_t to_bf16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7FC0U : (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U;
}

static float get(const Tensor* x, int64_t at) {
  if (x->dtype == kBf16) return from_bf16(((const uint16_t*)x->data)[at]);
  if (x->dtype == kF16) return (float)((const _Float16*)x->data)[at];
  return ((const float*)x->data)[at];
}

static void put(const Tensor* y, int64_t at, float value) {
  if (y->dtype == kBf16) ((uint16_t*)y->data)[at] = to_bf16(value);
  if (y->dtype == kF16) ((_Float16*)y->data)[at] = (_Float16)value;
  if (y->dtype == kF32) ((float*)y->data)[at] = value;
}

static int64_t at2(const Tensor* x, int64_t i, int64_t j) {
  return i * x->stride[0] + j * x->stride[1];
}
static int64_t at3(const Tensor* x, int64_t i, int64_t j, int64_t k) {
  return at2(x, i, j) + k * x->stride[2];
}
static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// The running maximum of a row, and the sum of its exponentials beside that.
typedef struct {
  float max;
  float sum;
} Running;

static Running scan_row(const Tensor* x, int64_t row) {
  Running running = {-INFINITY, 0};
  for (int64_t start = 0; start < x->size[1]; start += kChunk) {
    const int64_t end = least(start + kChunk, x->size[1]);
    float max = running.max;
    for (int64_t j = start; j < end; ++j) max = fmaxf(max, get(x, at2(x, row, j)));
    const float shift = max == -INFINITY ? 0 : max;
    running.sum *= expf(running.max - shift);
    for (int64_t j = start; j < end; ++j) running.sum += expf(get(x, at2(x, row, j)) - shift);
    running.max = max;
  }
  return running;
}

void softmax(const Tensor* x, const Tensor* y) {
  for (int64_t row = 0; row < x->size[0]; ++row) {
    const Running running = scan_row(x, row);
    const float scale = 1 / running.sum;
    for (int64_t j = 0; j < x->size[1]; ++j)
      put(y, at2(y, row, j), expf(get(x, at2(x, row, j)) - running.max) * scale);
  }
}

void cross_entropy(const Tensor* x, const Tensor* target, const Tensor* loss) {
  for (int64_t row = 0; row < x->size[0]; ++row) {
    const int64_t label = ((const int64_t*)target->data)[row * target->stride[0]];
    float value = 0;
    if (label != kIgnored) {
      const Running running = scan_row(x, row);
      value = logf(running.sum) - (get(x, at2(x, row, label)) - running.max);
    }
    put(loss, row * loss->stride[0], value);
  }
}

void rms_norm(const Tensor* x, const Tensor* w, const Tensor* y, float eps) {
  const int64_t n = x->size[1];
  for (int64_t row = 0; row < x->size[0]; ++row) {
    float lanes[kLanes] = {0};
    int64_t j = 0;
    for (; j + kLanes <= n; j += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const float value = get(x, at2(x, row, j + lane));
        lanes[lane] += value * value;
      }
    }
    float squares = 0;
    for (; j < n; ++j) squares += get(x, at2(x, row, j)) * get(x, at2(x, row, j));
    for (int lane = 0; lane < kLanes; ++lane) squares += lanes[lane];
    const float root = sqrtf(squares * (1 / (float)n) + eps);
    for (j = 0; j < n; ++j)
      put(y, at2(y, row, j), get(x, at2(x, row, j)) * (get(w, j * w->stride[0]) / root));
  }
}

// By Welford's method.
void layer_norm(const Tensor* x, const Tensor* w, const Tensor* b, const Tensor* y, float eps) {
  const int64_t n = x->size[1];
  for (int64_t row = 0; row < x->size[0]; ++row) {
    float mean = 0;
    float spread = 0;
    for (int64_t j = 0; j < n; ++j) {
      const float value = get(x, at2(x, row, j));
      const float step = value - mean;
      mean += step / (float)(j + 1);
      spread += step * (value - mean);
    }
    const float scale = 1 / sqrtf(spread / (float)n + eps);
    for (int64_t j = 0; j < n; ++j) {
      const float normal = get(x, at2(x, row, j)) * scale - mean * scale;
      put(y, at2(y, row, j), fmaf(normal, get(w, j * w->stride[0]), get(b, j * b->stride[0])));
    }
  }
}

// x is [position, head, dim]. It makes its own angles.
void rotary(const Tensor* x, const Tensor* y) {
  const int64_t half = x->size[2] / 2;
  for (int64_t position = 0; position < x->size[0]; ++position) {
    for (int64_t k = 0; k < half; ++k) {
      const float angle = (float)position * expf(-logf(10000) * (float)k / (float)half);
      const float cosine = cosf(angle);
      const float sine = sinf(angle);
      for (int64_t head = 0; head < x->size[1]; ++head) {
        const float first = get(x, at3(x, position, head, k));
        const float second = get(x, at3(x, position, head, k + half));
        put(y, at3(y, position, head, k), first * cosine - second * sine);
        put(y, at3(y, position, head, k + half), second * cosine + first * sine);
      }
    }
  }
}

static float score(const Tensor* q, const Tensor* k, int64_t head, int64_t i, int64_t j) {
  const float scale = 1.44269504F / sqrtf((float)q->size[2]);
  float total = 0;
  for (int64_t c = 0; c < q->size[2]; ++c)
    total += get(q, at3(q, head, i, c)) * scale * get(k, at3(k, head, j, c));
  return total;
}

// Causal, in tiles of keys, with an online softmax in base 2. Each tensor is [head, position, dim].
void attention(const Tensor* q, const Tensor* k, const Tensor* v, const Tensor* out) {
  const int64_t d = q->size[2];
  for (int64_t head = 0; head < q->size[0]; ++head) {
    for (int64_t i = 0; i < q->size[1]; ++i) {
      float mixed[kMostHeadSize] = {0};
      Running running = {-INFINITY, 0};
      for (int64_t tile = 0; tile <= i; tile += kTile) {
        const int64_t keys = least(kTile, i + 1 - tile);
        float scores[kTile];
        float top = running.max;
        for (int64_t j = 0; j < keys; ++j) {
          scores[j] = score(q, k, head, i, tile + j);
          top = fmaxf(top, scores[j]);
        }
        const float fade = exp2f(running.max - top);
        running.sum *= fade;
        for (int64_t c = 0; c < d; ++c) mixed[c] *= fade;
        for (int64_t j = 0; j < keys; ++j) {
          const float weight = exp2f(scores[j] - top);
          running.sum += weight;
          for (int64_t c = 0; c < d; ++c) mixed[c] += weight * get(v, at3(v, head, tile + j, c));
        }
        running.max = top;
      }
      for (int64_t c = 0; c < d; ++c) put(out, at3(out, head, i, c), mixed[c] / running.sum);
    }
  }
}

// x holds the gate and the value side by side.
void swiglu(const Tensor* x, const Tensor* y) {
  const int64_t n = y->size[1];
  for (int64_t row = 0; row < x->size[0]; ++row) {
    for (int64_t j = 0; j < n; ++j) {
      const float gate = get(x, at2(x, row, j));
      const float opening = 0.5F * (1 + tanhf(gate / 2));
      put(y, at2(y, row, j), gate * get(x, at2(x, row, n + j)) * opening);
    }
  }
}

static void multiply_tile(const Tensor* a, const Tensor* b, const Tensor* c, int64_t top,
                          int64_t left) {
  const int64_t rows = least(kTile, c->size[0] - top);
  const int64_t columns = least(kTile, c->size[1] - left);
  float tile[kTile][kTile] = {{0}};
  for (int64_t start = 0; start < a->size[1]; start += kChunk) {
    const int64_t depth = least(kChunk, a->size[1] - start);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        float part = 0;
        for (int64_t p = start; p < start + depth; ++p)
          part = fmaf(get(a, at2(a, top + i, p)), get(b, at2(b, p, left + j)), part);
        tile[i][j] += part;
      }
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) put(c, at2(c, top + i, left + j), tile[i][j]);
  }
}

void matmul(const Tensor* a, const Tensor* b, const Tensor* c) {
  for (int64_t top = 0; top < c->size[0]; top += kTile) {
    for (int64_t left = 0; left < c->size[1]; left += kTile) multiply_tile(a, b, c, top, left);
  }
}

// Each chunk by doubling steps, with a carry between chunks.
void scan(const Tensor* x, const Tensor* y) {
  for (int64_t row = 0; row < x->size[0]; ++row) {
    float carry = 0;
    for (int64_t start = 0; start < x->size[1]; start += kChunk) {
      const int64_t length = least(kChunk, x->size[1] - start);
      float sums[kChunk] = {0};
      for (int64_t j = 0; j < length; ++j) sums[j] = get(x, at2(x, row, start + j));
      for (int64_t step = 1; step < length; step *= 2) {
        for (int64_t j = length - 1; j >= step; --j) sums[j] += sums[j - step];
      }
      for (int64_t j = 0; j < length; ++j) put(y, at2(y, row, start + j), carry + sums[j]);
      carry += sums[length - 1];
    }
  }
}

#pragma once

// One or more calls of every op, for the tests of what holds for all of them.

#include <functional>
#include <vector>

#include "tests/engine/tensor/show.h"

namespace strain {

using Tensors = std::vector<Tensor>;

struct Sample {
  const char* call;
  /// Of the float inputs. The size kAny stands for any size, 0 included.
  std::vector<Dims> shapes;
  Tensor (*run)(const Tensors& x);
  bool is_view = false;
};

inline constexpr std::int64_t kAny = -1;

/// An index of `shape` that names some positions below `size` twice, on the device of `like`.
inline Tensor index_for(const Tensor& like, const Dims& shape, std::int64_t size) {
  return to(remainder(floor_divide(counting(shape, kI64) * 2, 3), size), like.device());
}

inline Tensor scattered(const Tensors& x, ScatterReduce reduce, bool include_self) {
  return scatter_reduce(x[0], 1, index_for(x[0], {x[0].size(0), 3}, 3), x[1], reduce, include_self);
}

inline Tensor thinned(const Tensor& x) {
  Random random(3);
  return dropout(x, 0.25, random);
}

inline Tensor dominant(const Tensor& x) { return add(x, triu(tril(ones_like(x))), 8); }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments after the call are a braced list.
#define STRAIN_OP(call, ...)                                              \
  Sample {                                                                \
    #call, {__VA_ARGS__}, [](const Tensors& x) -> Tensor { return call; } \
  }
#define STRAIN_VIEW(call, ...)                                                  \
  Sample {                                                                      \
    #call, {__VA_ARGS__}, [](const Tensors& x) -> Tensor { return call; }, true \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// The inputs are positive and distinct, so that every op is smooth around them.
inline std::vector<Sample> samples() {
  using enum ScatterReduce;
  const Dims none;
  const Dims row = {3};
  const Dims rows = {kAny, 3};
  const Dims cube = {kAny, 2, 3};
  const Dims images = {kAny, 2, 4, 3};
  return {
      STRAIN_VIEW(view(x[0], {x[0].size(0), 1, 3}), rows),
      STRAIN_VIEW(reshape(x[0], {3, x[0].size(0)}), rows),
      STRAIN_VIEW(flatten(x[0], 1), cube),
      STRAIN_VIEW(transpose(x[0], 0, 2), cube),
      STRAIN_VIEW(permute(x[0], {1, 2, 0}), cube),
      STRAIN_VIEW(slice(x[0], 1, 0, 3, 2), rows),
      STRAIN_VIEW(narrow(x[0], 1, 1, 2), rows),
      STRAIN_VIEW(select(x[0], 1, 1), rows),
      STRAIN_VIEW(expand(x[0], {2, -1, 3}), {kAny, 1}),
      STRAIN_VIEW(squeeze(x[0], 1), {kAny, 1}),
      STRAIN_VIEW(unsqueeze(x[0], -1), none),
      STRAIN_VIEW(chunk(x[0], 2, 1)[1], rows),
      STRAIN_VIEW(diagonal(x[0], 1, 1, 2), cube),
      STRAIN_VIEW(unfold(x[0], 1, 2, 1), rows),
      STRAIN_VIEW(as_strided(clone(x[0]), {2, 2}, {1, 1}, 0), row),
      STRAIN_VIEW(contiguous(x[0]), rows),

      STRAIN_OP(clone(x[0]), rows),
      STRAIN_OP(copy_(clone(x[0]), x[1]), rows, row),
      STRAIN_OP(fill_(clone(x[0]), 2), rows),
      STRAIN_OP(to(x[0], kI32) * x[0], rows),
      STRAIN_OP(cat(x, 1), rows, {kAny, 1}),
      STRAIN_OP(stack(x, 1), rows, rows),
      STRAIN_OP(stack(x), none, none),
      STRAIN_OP(flip(x[0], {0, 1}), rows),
      STRAIN_OP(roll(x[0], {1, -1}, {0, 1}), rows),
      STRAIN_OP(roll(x[0], 2), rows),
      STRAIN_OP(tril(x[0]), rows),
      STRAIN_OP(triu(x[0], 1), cube),

      STRAIN_OP(neg(x[0]), rows),
      STRAIN_OP(abs(x[0] - 1), rows),
      STRAIN_OP(sign(x[0] - 1), rows),
      STRAIN_OP(relu(x[0] - 1), rows),
      STRAIN_OP(floor(x[0]) + ceil(x[0]) + round(x[0]), rows),
      STRAIN_OP(exp(x[0]), rows),
      STRAIN_OP(exp(x[0]), none),
      STRAIN_OP(expm1(x[0]), rows),
      STRAIN_OP(log(x[0]), rows),
      STRAIN_OP(log1p(x[0]), rows),
      STRAIN_OP(sqrt(x[0]), rows),
      STRAIN_OP(rsqrt(x[0]), rows),
      STRAIN_OP(reciprocal(x[0]), rows),
      STRAIN_OP(sin(x[0]), rows),
      STRAIN_OP(cos(x[0]), rows),
      STRAIN_OP(tanh(x[0]), rows),
      STRAIN_OP(sigmoid(x[0] - 1), rows),
      STRAIN_OP(erf(x[0]), rows),
      STRAIN_OP(gelu(x[0] - 1), rows),
      STRAIN_OP(gelu(x[0] - 1, Approximate::kTanh), rows),

      STRAIN_OP(add(x[0], x[1]), rows, row),
      STRAIN_OP(add(x[0], x[1], 3), none, rows),
      STRAIN_OP(sub(x[0], x[1]), {kAny, 1}, row),
      STRAIN_OP(sub(x[0], x[1], 0.5), rows, rows),
      STRAIN_OP(mul(x[0], x[1]), rows, row),
      STRAIN_OP(div(x[0], x[1]), rows, row),
      STRAIN_OP(div(x[0], x[1], RoundingMode::kTrunc), rows, row),
      STRAIN_OP(floor_divide(x[0], x[1]), rows, row),
      STRAIN_OP(remainder(-x[0], x[1]), rows, row),
      STRAIN_OP(fmod(x[0], x[1]), rows, row),
      STRAIN_OP(pow(x[0], x[1]), rows, row),
      STRAIN_OP(pow(2, pow(x[0], 2)), rows),
      STRAIN_OP(minimum(x[0], x[1]), rows, row),
      STRAIN_OP(maximum(x[0], x[1]), rows, row),
      STRAIN_OP(stack({eq(x[0], 1), ne(x[0], 1), le(x[0], 1), ge(x[0], 1)}) * x[0], rows),
      STRAIN_OP(where(lt(x[0], 1), x[0], x[1]), rows, row),
      STRAIN_OP(clamp(x[0], x[1], x[2]), cube, row, rows.replaced(0, 2)),
      STRAIN_OP(masked_fill(x[0], gt(x[0], 1), x[1]), rows, none),

      STRAIN_OP(sum(x[0], {0, 2}), cube),
      STRAIN_OP(sum(x[0], 0), none),
      STRAIN_OP(mean(x[0], 1, true), cube),
      STRAIN_OP(prod(x[0], {0, 2}), cube),
      STRAIN_OP(amax(x[0], 1), cube),
      STRAIN_OP(amin(x[0], {1, 2}), cube),
      STRAIN_OP((argmax(x[0], 1, true) - argmin(x[0], 2, true)) * x[0], cube),
      STRAIN_OP(var(x[0], 1), cube),
      STRAIN_OP(logsumexp(x[0], 1), cube),
      STRAIN_OP(cumsum(x[0], 0), cube),
      STRAIN_OP(cumsum(x[0], 0), none),
      STRAIN_OP(softmax(x[0], 0), cube),
      STRAIN_OP(softmax(x[0], -1), none),
      STRAIN_OP(log_softmax(x[0], 1), cube),
      STRAIN_OP(sort(x[0], 0).values, cube),
      STRAIN_OP(sort(x[0]).values, none),
      STRAIN_OP(topk(x[0], 2).values, cube),

      STRAIN_OP(matmul(x[0], x[1]), row, row),
      STRAIN_OP(matmul(x[0], x[1]), cube, row),
      STRAIN_OP(matmul(x[0], x[1]), row, {kAny, 3, 2}),
      STRAIN_OP(matmul(x[0], x[1]), {2, 1, 2, 3}, {kAny, 3, 2}),
      STRAIN_OP(mm(x[0], x[1]), {2, kAny}, rows),
      STRAIN_OP(bmm(x[0], x[1]), cube, {kAny, 3, 1}),
      STRAIN_OP(addmm(x[0], x[1], x[2], 2, 3), row, {2, kAny}, rows),
      STRAIN_OP(addmv(x[0], x[1], x[2], 0), none, rows, row),
      STRAIN_OP(baddbmm(x[0], x[1], x[2], -1, 2), {2, 1}, cube, {kAny, 3, 2}),

      STRAIN_OP(gather(x[0], 1, index_for(x[0], {x[0].size(0), 4}, 3)), rows),
      STRAIN_OP(gather(x[0], 0, index_for(x[0], {}, 1)), none),
      STRAIN_OP(index_select(x[0], 1, index_for(x[0], 4, 3)), rows),
      STRAIN_OP(index_add(x[0], 1, index_for(x[0], 3, 3), x[1], 2), rows, rows),
      STRAIN_OP(scatter(x[0], 1, index_for(x[0], {x[0].size(0), 2}, 3), x[1]), rows, rows),
      STRAIN_OP(scatter(x[0], 1, index_for(x[0], {x[0].size(0), 1}, 3), 5), rows),
      STRAIN_OP(scatter_add(x[0], 1, index_for(x[0], {x[0].size(0), 2}, 3), x[1]), rows, rows),
      STRAIN_OP(scattered(x, kSum, false), rows, rows),
      STRAIN_OP(scattered(x, kProd, true), rows, rows),
      STRAIN_OP(scattered(x, kProd, false), rows, rows),
      STRAIN_OP(scattered(x, kMean, true), rows, rows),
      STRAIN_OP(scattered(x, kMean, false), rows, rows),
      STRAIN_OP(scattered(x, kAmax, true), rows, rows),
      STRAIN_OP(scattered(x, kAmin, false), rows, rows),

      STRAIN_OP(layer_norm(x[0], {2, 3}), cube),
      STRAIN_OP(layer_norm(x[0], 3, x[1], x[2]), cube, row, row),
      STRAIN_OP(rms_norm(x[0], 3, x[1]), cube, row),
      STRAIN_OP(batch_norm(x[0], x[1], x[2]), {4, 3, 2}, row, row),
      STRAIN_OP(batch_norm(x[0], x[1], x[2], ones_like(x[1]), ones_like(x[1])), rows, row, row),
      STRAIN_OP(silu(x[0]), rows),
      STRAIN_OP(thinned(x[0]), rows),
      STRAIN_OP(embedding(x[0], index_for(x[0], {2, 2}, 3)), {3, 2}),
      STRAIN_OP(embedding(x[0], index_for(x[0], 3, 3), 2), {3, 2}),
      STRAIN_OP(pad(x[0], {-1, 2, 1, 0}, PadMode::kConstant, 7), cube),
      STRAIN_OP(pad(x[0], {2, 1, 1, 0}, PadMode::kReflect), cube),
      STRAIN_OP(pad(x[0], {4, 1}, PadMode::kReplicate), rows),
      STRAIN_OP(pad(x[0], {3, 1}, PadMode::kCircular), rows),
      STRAIN_OP(rope(x[0], 5, 100), {kAny, 3, 4}),
      STRAIN_OP(rope(x[0], 0, 100, true), {kAny, 4}),
      STRAIN_OP(scaled_dot_product_attention(x[0], x[1], x[2], x[3]), images, images, images,
                {4, 4}),
      STRAIN_OP(scaled_dot_product_attention(x[0], x[1], x[2], {}, true, 0.5, true), images,
                {kAny, 1, 2, 3}, {kAny, 1, 2, 2}),
      STRAIN_OP(cross_entropy(x[0], index_for(x[0], x[0].size(0), 3), Reduction::kNone), rows),
      STRAIN_OP(cross_entropy(x[0], index_for(x[0], 4, 3), Reduction::kMean, 1, 0.2), {4, 3}),
      STRAIN_OP(cross_entropy(x[0], index_for(x[0], {}, 3), Reduction::kSum), row),
      STRAIN_OP(mse_loss(x[0], x[1]), row, row),
      STRAIN_OP(mse_loss(x[0], x[1], Reduction::kNone), rows, rows),
      STRAIN_OP(conv2d(x[0], x[1], x[2]), images, {3, 2, 2, 2}, row),
      STRAIN_OP(conv2d(x[0], x[1], {}, {2, 1}, 1, {1, 2}, 2), {2, 4, 3}, {4, 1, 2, 2}),
      STRAIN_OP(max_pool2d(x[0], 2, {2, 1}, 1, {1, 2}, true), images),
      STRAIN_OP(avg_pool2d(x[0], 3, 2, 1, true, false), images),

      STRAIN_OP(solve(dominant(x[0]), x[1]), {kAny, 3, 3}, {kAny, 3, 2}),
      STRAIN_OP(solve_triangular(dominant(x[0]), x[1], true), {kAny, 3, 3}, {kAny, 3, 2}),
      STRAIN_OP(solve_triangular(x[0], x[1], false, true), {3, 3}, {3, kAny}),
      STRAIN_OP(inv(dominant(x[0])), {kAny, kAny}),
      STRAIN_OP(det(x[0]), {kAny, 3, 3}),
      STRAIN_OP(cholesky(dominant(maximum(x[0], transpose(x[0], 1, 2)))), {kAny, 3, 3}),

      STRAIN_OP(tanh_(clone(x[0])), rows),
      STRAIN_OP(mul_(clone(x[0]), x[1]), rows, row),
      STRAIN_OP(cumsum_(clone(x[0]), 1), rows),
      STRAIN_OP(addmm_(clone(x[0]), x[0], x[1]), rows, {3, 3}),
      STRAIN_VIEW(pow_(select(clone(x[0]), 1, 1), x[1]), rows, none),
  };
}

#undef STRAIN_OP
#undef STRAIN_VIEW

}  // namespace strain

// Attention holds the weights of a few batch entries, or of some queries of one, at a time. Its
// backward computes them again.

#include <algorithm>
#include <cmath>
#include <limits>

#include "autograd/call.h"
#include "kernels/bands.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/matmul.h"
#include "kernels/rows.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/reductions.h"
#include "strain/ops/transformer.h"
#include "strain/ops/views.h"

namespace strain {

using namespace detail;

namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();
constexpr std::int64_t kWeightsAtOnce = 1 << 17;
/// Fewer would not repay the reading of every key.
constexpr std::int64_t kLeastQueriesAtOnce = 192;

/// The positions of the operands. The mask may be absent.
enum Input : std::uint8_t { kQuery, kKey, kValue, kMask };

Dims scores_shape(const std::vector<Tensor>& in) {
  return in[kQuery].shape().replaced(3, in[kKey].size(2));
}

void check(const std::vector<Tensor>& in, bool enable_gqa) {
  const Tensor& query = in[kQuery];
  const Tensor& key = in[kKey];
  const Tensor& value = in[kValue];
  require_float(query);
  require_same_dtype(query, key);
  require_same_dtype(query, value);
  const auto require = [&](bool holds, std::string_view reason) {
    if (!holds)
      refuse<ShapeError>(reason, {about("query", query), about("key", key), about("value", value)});
  };
  require(query.dim() == 4 && key.dim() == 4 && value.dim() == 4,
          "the operands must be [batch,heads,length,features]");
  require(key.shape().erased(3) == value.shape().erased(3), "there must be one value for each key");
  require(query.size(0) == key.size(0) && query.size(3) == key.size(3),
          "the query and the key differ in batch size or in features");
  require(query.size(1) == key.size(1) ||
              (enable_gqa && key.size(1) > 0 && query.size(1) % key.size(1) == 0),
          "the key must have the query's heads, or with enable_gqa a divisor of them");
  checked_numel(scores_shape(in));
  if (in.size() == kMask) return;
  if (in[kMask].dtype() != DType::kBool) require_same_dtype(query, in[kMask]);
  if (!broadcasts_to(in[kMask].shape(), scores_shape(in))) {
    refuse<ShapeError>("the mask does not broadcast to the scores",
                       {about("mask", in[kMask]), {"scores", to_string(scores_shape(in))}});
  }
}

/// Some queries of some entries of the batch, with the keys that they may see.
class Part {
 public:
  Part(const std::vector<Tensor>& in, Range entries, Range queries, bool is_causal)
      : in_(in),
        entries_(entries),
        queries_(queries),
        is_causal_(is_causal),
        keys_(is_causal ? std::min(queries.first + queries.count, in[kKey].size(2))
                        : in[kKey].size(2)) {}

  Tensor at_queries(const Tensor& whole) const {
    return narrow(at_entries(whole), 2, queries_.first, queries_.count);
  }
  Tensor at_keys(const Tensor& whole) const { return narrow(at_entries(whole), 2, 0, keys_); }
  Tensor at_scores(const Tensor& whole) const { return narrow(at_queries(whole), 3, 0, keys_); }

  /// With the rows of the heads that share a key one after another.
  Tensor grouped(const Tensor& whole) const {
    return reshape(at_queries(whole), {entries_.count, in_[kKey].size(1), -1, whole.size(3)});
  }

  /// Grouped, and in the compute dtype.
  Tensor weights(double scale) const {
    const Tensor products = multiply_matrices(grouped(in_[kQuery]), transposed(at_keys(in_[kKey])));
    const Tensor scores = mul_(view(products, {entries_.count, -1, queries_.count, keys_}), scale);
    const bool has_mask = in_.size() > kMask;
    if (has_mask) {
      const Tensor mask = at_scores(expand(in_[kMask], scores_shape(in_)));
      mask.dtype() == DType::kBool ? masked_fill_(scores, eq(mask, false), kHidden)
                                   : add_(scores, mask);
    }
    if (is_causal_ && keys_ > queries_.first) {
      // Every query here sees the keys before the first of them.
      const Tensor later = narrow(scores, 3, queries_.first, keys_ - queries_.first);
      const auto positions = [&](std::int64_t dim) {
        return arange(later.size(dim), DType::kI64, later.device());
      };
      masked_fill_(later, gt(positions(3), unsqueeze(positions(2), 1)), kHidden);
    }
    const Tensor shares = row_softmax(products);
    if (has_mask) masked_fill_(shares, eq(amax(products, 3, true), kHidden), 0);
    return shares;
  }

 private:
  Tensor at_entries(const Tensor& whole) const {
    return narrow(whole, 0, entries_.first, entries_.count);
  }

  const std::vector<Tensor>& in_;
  Range entries_;
  Range queries_;
  bool is_causal_;
  std::int64_t keys_;
};

void write(const Tensor& to, const Tensor& values) { copy_into(to, reshaped(values, to.shape())); }

void for_each_part(const std::vector<Tensor>& in, bool is_causal,
                   FunctionRef<void(const Part&)> body) {
  if (in[kQuery].numel() == 0 || in[kValue].numel() == 0) return;
  const Dims shape = scores_shape(in);
  const std::int64_t entries =
      std::max<std::int64_t>(kWeightsAtOnce / count_of(shape, ~only(0)), 1);
  const std::int64_t queries =
      std::max(kWeightsAtOnce / (shape[1] * shape[3]), kLeastQueriesAtOnce);
  for (std::int64_t e = 0; e < shape[0]; e += entries) {
    for (std::int64_t q = 0; q < shape[2]; q += queries)
      body(Part(in, {e, std::min(entries, shape[0] - e)}, {q, std::min(queries, shape[2] - q)},
                is_causal));
  }
}

class AttentionRule final : public Rule {
 public:
  AttentionRule(Call& call, const std::vector<Tensor>& in, bool is_causal, double scale)
      : is_causal_(is_causal), scale_(scale) {
    for (const Tensor& each : in) saved_.push_back(call.save(each));
  }

  void apply(const Tensor& grad, std::span<const NodePtr> inputs,
             std::span<Gradient> results) const override {
    std::vector<Tensor> in;
    in.reserve(saved_.size());
    for (const Saved& each : saved_) in.push_back(each.get());
    for (std::size_t i = 0; i < in.size(); ++i) {
      if (inputs[i])
        results[i] = filled(i == kMask ? scores_shape(in) : in[i].shape(), 0,
                            compute_dtype(grad.dtype()), grad.device());
    }
    for_each_part(in, is_causal_, [&](const Part& part) {
      const Tensor weights = part.weights(scale_);
      const Tensor g = part.grouped(grad);
      if (const Gradient& whole = results[kValue])
        add_(part.at_keys(*whole), multiply_matrices(transposed(weights), g));
      const Tensor slopes = multiply_matrices(g, transposed(part.at_keys(in[kValue])));
      mul_(sub_(slopes, sum(slopes * weights, 3, true)), weights);
      if (const Gradient whole = in.size() > kMask ? results[kMask] : Gradient())
        write(part.at_scores(*whole), slopes);
      if (const Gradient& whole = results[kQuery])
        write(part.at_queries(*whole),
              mul_(multiply_matrices(slopes, part.at_keys(in[kKey])), scale_));
      if (const Gradient& whole = results[kKey])
        add_(part.at_keys(*whole), multiply_matrices(transposed(slopes), part.grouped(in[kQuery])),
             scale_);
    });
  }

 private:
  std::vector<Saved> saved_;
  bool is_causal_;
  double scale_;
};

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask, bool is_causal,
                                    std::optional<double> scale, bool enable_gqa, Site site) {
  std::vector<Tensor> in = {query, key, value};
  if (attn_mask) in.push_back(*attn_mask);
  Call call("scaled_dot_product_attention", site, in);
  check(in, enable_gqa);
  if (query.size(3) == 0) refuse<ShapeError>("the query has no features", {about("query", query)});
  const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
  const Tensor result =
      filled(query.shape().replaced(3, value.size(3)), 0, query.dtype(), query.device());
  for_each_part(in, is_causal, [&](const Part& part) {
    write(part.at_queries(result), multiply_matrices(part.weights(factor), part.at_keys(value)));
  });
  if (call.records())
    call.record_rule(std::make_shared<AttentionRule>(call, in, is_causal, factor));
  return call.finish(result);
}

}  // namespace strain

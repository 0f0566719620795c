#include "strain/nn/embedding.h"

#include "autograd/call.h"
#include "nn/layer.h"
#include "strain/ops/copies.h"
#include "strain/ops/create.h"
#include "strain/ops/indexing.h"
#include "strain/ops/views.h"

namespace strain::nn {

using namespace detail;

namespace {

Tensor new_table(std::int64_t rows, std::int64_t columns, Random& random,
                 const EmbeddingOptions& options, Site site) {
  const Call call("Embedding", site, {});
  const Dims shape = {require_at_least("num_embeddings", rows, 0),
                      require_at_least("embedding_dim", columns, 0)};
  // `random` moves on only if the options are taken.
  Random drawing = random;
  const Tensor values = randn(shape, drawing, DType::kF64);
  if (options.padding_idx) fill_(select(values, 0, *options.padding_idx), 0);
  Tensor table = new_parameter(values, options.dtype, options.device);
  random = drawing;
  return table;
}

}  // namespace

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, Random& random,
                     const EmbeddingOptions& options, Site site)
    : weight_(new_table(num_embeddings, embedding_dim, random, options, site)),
      padding_idx_(options.padding_idx) {}

Tensor Embedding::operator()(const Tensor& indices, Site site) const {
  return embedding(weight_, indices, padding_idx_, site);
}

}  // namespace strain::nn

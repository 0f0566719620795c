#pragma once

#include <cstdint>
#include <optional>

#include "strain/base/random.h"
#include "strain/nn/parameters.h"

namespace strain::nn {

struct EmbeddingOptions {
  /// This row starts as zeros and gets no gradient. A negative one counts from the end.
  std::optional<std::int64_t> padding_idx = std::nullopt;
  DType dtype = DType::kF32;
  Device device = Device();
};

/// A table of vectors, as torch.nn.Embedding. Its "weight" [count, features] starts standard
/// normal.
class Embedding {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, Random& random,
            const EmbeddingOptions& options = {}, Site site = Site::current());

  /// Takes indices of any shape, and gives that shape with one more dim.
  Tensor operator()(const Tensor& indices, Site site = Site::current()) const;

  const Tensor& weight() const { return weight_; }
  Parameters parameters() const { return {{"weight", weight_}}; }

 private:
  Tensor weight_;
  std::optional<std::int64_t> padding_idx_;
};

}  // namespace strain::nn

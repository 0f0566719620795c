#pragma once

// Ops along dims. An empty list of dims means all of them.

#include <optional>

#include "strain/tensor/arguments.h"

namespace strain {

/// Integers and bool give i64.
Tensor sum(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
           Output output = Site::current());
Tensor prod(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
            Output output = Site::current());
Tensor cumsum(const Tensor& input, std::int64_t dim, Output output = Site::current());
inline Tensor cumsum_(Destination self, std::int64_t dim, Site site = Site::current()) {
  return cumsum(self.tensor(), dim, in_place(self, site));
}

/// These take floats only, except that `logsumexp` gives f32 for integers and bool. `var` divides
/// by max(0, count - correction).
Tensor mean(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
            Output output = Site::current());
Tensor var(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false,
           Output output = Site::current());
Tensor logsumexp(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                 Output output = Site::current());
Tensor softmax(const Tensor& input, std::int64_t dim, Output output = Site::current());
Tensor log_softmax(const Tensor& input, std::int64_t dim, Output output = Site::current());

/// A NaN wins. A reduced dim of size 0 is refused. Ties share the gradient evenly.
Tensor amax(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
            Output output = Site::current());
Tensor amin(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
            Output output = Site::current());

/// The first winner's index, as i64. With no dim, it indexes the flattened tensor.
Tensor argmax(const Tensor& input, std::optional<std::int64_t> dim = std::nullopt,
              bool keepdim = false, Output output = Site::current());
Tensor argmin(const Tensor& input, std::optional<std::int64_t> dim = std::nullopt,
              bool keepdim = false, Output output = Site::current());

struct Sorted {
  Tensor values;
  Tensor indices;
};

/// Both are stable and sorted, and take NaN as the greatest value.
Sorted sort(const Tensor& input, std::int64_t dim = -1, bool descending = false,
            Site site = Site::current());
Sorted topk(const Tensor& input, std::int64_t k, std::int64_t dim = -1, bool largest = true,
            Site site = Site::current());

}  // namespace strain

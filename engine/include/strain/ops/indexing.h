#pragma once

// Ops that take an index tensor, of i64 or i32. An index that is negative or past the end of its
// dim is an IndexError. Writes to one element happen in index order, so the last `scatter` wins.

#include <optional>

#include "strain/tensor/arguments.h"

namespace strain {

/// `index` has the input's rank, and is no larger than it in any dim but `dim`.
Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index,
              Output output = Site::current());

/// `index` has at most one dim.
Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index,
                    Output output = Site::current());
Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha = 1, Output output = Site::current());

/// The rows of the float matrix `weight` that `indices` names, in the shape of `indices` and one
/// more dim. The row `padding_idx` gets no gradient.
Tensor embedding(const Tensor& weight, const Tensor& indices,
                 std::optional<std::int64_t> padding_idx = std::nullopt,
                 Site site = Site::current());

enum class ScatterReduce { kSum, kProd, kMean, kAmax, kAmin };

/// `index` is as for `gather`, and no larger than `src` in any dim. `src` has the input's dtype;
/// for `scatter` it may be a number. The mean of integers is rounded down.
Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, Operand src,
               Output output = Site::current());
Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                   Output output = Site::current());
Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                      ScatterReduce reduce, bool include_self = true,
                      Output output = Site::current());

inline Tensor index_add_(Destination self, std::int64_t dim, const Tensor& index,
                         const Tensor& source, Scalar alpha = 1, Site site = Site::current()) {
  return index_add(self.tensor(), dim, index, source, alpha, in_place(self, site));
}
inline Tensor scatter_(Destination self, std::int64_t dim, const Tensor& index, Operand src,
                       Site site = Site::current()) {
  return scatter(self.tensor(), dim, index, src, in_place(self, site));
}
inline Tensor scatter_add_(Destination self, std::int64_t dim, const Tensor& index,
                           const Tensor& src, Site site = Site::current()) {
  return scatter_add(self.tensor(), dim, index, src, in_place(self, site));
}
inline Tensor scatter_reduce_(Destination self, std::int64_t dim, const Tensor& index,
                              const Tensor& src, ScatterReduce reduce, bool include_self = true,
                              Site site = Site::current()) {
  return scatter_reduce(self.tensor(), dim, index, src, reduce, include_self, in_place(self, site));
}

}  // namespace strain

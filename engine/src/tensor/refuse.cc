#include "tensor/refuse.h"

#include <fmt/core.h>

#include <algorithm>

namespace strain::detail {
namespace {

[[noreturn]] void refuse_dim(const Tensor& tensor, std::int64_t dim, std::int64_t rank) {
  std::vector<Detail> details = with_site(
      {{"input", describe(tensor)},
       {"dim", rank == 0 ? fmt::format("{}, but the input has no dims", dim)
                         : fmt::format("{}, expected {} to {}", dim, -rank, rank - 1)},
       {"rank", fmt::format("{}, from {}", tensor.dim(), to_string(tensor.rank_origin()))}});
  if (was_squeezed(tensor)) {
    details.push_back({"fix", "tell squeeze which dim to remove, so that a batch of 1 survives"});
  }
  throw ShapeError(current_op().name(), "dim is out of range", details);
}

}  // namespace

std::vector<Detail> with_site(std::initializer_list<Detail> details) {
  std::vector<Detail> all = {{"at", to_string(current_op().site)}};
  all.insert(all.end(), details);
  return all;
}

Detail about(const char* label, const Tensor& tensor) {
  return {label, describe(tensor) + "; rank from " + to_string(tensor.rank_origin())};
}

std::string strides_text(const Dims& strides) {
  std::string text = to_string(strides);
  text.front() = '(';
  text.back() = ')';
  return text;
}

std::size_t wrap_dim(const Tensor& tensor, std::int64_t dim, bool inserting) {
  const std::int64_t rank = inserting ? tensor.dim() + 1 : std::max<std::int64_t>(tensor.dim(), 1);
  if (dim < -rank || dim >= rank) refuse_dim(tensor, dim, rank);
  return static_cast<std::size_t>(dim < 0 ? dim + rank : dim);
}

std::size_t existing_dim(const Tensor& tensor, std::int64_t dim) {
  if (tensor.dim() == 0) refuse_dim(tensor, dim, 0);
  return wrap_dim(tensor, dim);
}

}  // namespace strain::detail

#include "tensor/refuse.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/printable.h"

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

void require_writable(const Tensor& tensor) {
  if (!tensor.is_read_only()) return;
  refuse<ValueError>("the destination is read-only",
                     {{"destination", describe(tensor)}, {"fix", "write to a clone"}});
}

void refuse_opaque(const Tensor& tensor, const Origin& use) {
  std::vector<Detail> details;
  if (use.site.line() != 0) details.push_back({"at", to_string(use.site)});
  details.push_back({"tensor", printable(tensor.opaque()->name) + ", " + describe(tensor)});
  details.push_back({"fix", "convert it before it is saved, or decode the bytes of opaque()"});
  if (tensor.opaque()->has_engine_dtype) {
    throw ShapeError(use.name(), "the engine cannot hold a tensor of this shape", details);
  }
  throw DTypeError(use.name(), "the engine cannot hold a tensor of this dtype", details);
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

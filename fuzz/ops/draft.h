#pragma once

#include <algorithm>
#include <string_view>

#include "fuzz/model/random.h"
#include "fuzz/ops/plan.h"
#include "fuzz/program/program.h"

namespace strain::fuzz {

/// A line that an op is proposing to the generator. The op says what its operands and attributes
/// must be like; the generator decides whether to reuse a tensor or make one, and with what layout
/// and values. A proposal that turns out illegal is dropped, so it need only be right most of the
/// time.
class Draft {
 public:
  virtual ~Draft() = default;

  virtual Random& random() = 0;
  virtual void set(std::string_view key, Value value) = 0;

  // Each of these adds the next operand.
  /// Of a dtype that the op takes.
  virtual const Tensor& any(int min_rank = 0, int max_rank = 8) = 0;
  virtual const Tensor& shaped(const Shape& shape, DType dtype) = 0;
  /// Free of zeros, if `dtype` is an integer.
  virtual const Tensor& divisor(const Shape& shape, DType dtype) = 0;
  /// With values in [0, bound).
  virtual const Tensor& index(const Shape& shape, std::int64_t bound) = 0;
  /// The same, and no value repeats along `dim`, whose size is at most `bound`.
  virtual const Tensor& distinct_index(const Shape& shape, std::int64_t bound,
                                       std::int64_t dim) = 0;
  /// A new tensor with the data of that fill, or with these values.
  virtual const Tensor& filled(const Shape& shape, DType dtype, std::string_view fill) = 0;
  virtual const Tensor& listed(const Shape& shape, DType dtype, const Ints& values) = 0;
  /// A result that requires grad, if any exists.
  virtual void differentiable() = 0;
  virtual const Tensor& operand(std::size_t index) const = 0;
  virtual std::size_t operands() const = 0;
  /// What `op` would make of the line so far, if that is a valid call of it.
  virtual std::optional<Plan> plan_as(const Op& op) const = 0;
  /// Drops the line, and does not return.
  virtual void abandon() = 0;

  /// A dtype that the op takes, and a size for one dim.
  virtual DType dtype() = 0;
  virtual std::int64_t size() = 0;
  /// One of the engine's, whether or not the op takes it.
  virtual DType any_dtype() = 0;
  /// A value that `dtype` holds, often an awkward one.
  virtual Scalar scalar(DType dtype) = 0;

  bool percent(int chance) { return random().percent(chance); }
  std::int64_t between(std::int64_t low, std::int64_t high) { return random().between(low, high); }
  /// A size that is not zero, and at most `most`.
  std::int64_t size_up_to(std::int64_t most) { return std::clamp<std::int64_t>(size(), 1, most); }
  /// A size for each of `rank` dims.
  Shape sizes(std::int64_t rank);
  /// Sets a flag half of the time.
  void toss(std::string_view key) {
    if (percent(50)) set(key, percent(50));
  }
  /// Picks one of `rank` dims and sets `key` to it, counted from either end.
  std::int64_t dim(std::string_view key, std::int64_t rank);
  /// Some of `rank` dims, at least one, in any order and counted from either end.
  Ints dims(std::int64_t rank);
  /// Now and then one of the extremes of i32 and i64 in place of `usual`.
  std::int64_t or_extreme(std::int64_t usual);
  /// `dtype`, or now and then another.
  DType partner(DType dtype);
  /// A shape that broadcasts to `shape`.
  Shape narrower(const Shape& shape);
  /// A shape that broadcasts with `shape`.
  Shape compatible(const Shape& shape);
  /// A factor such as `alpha`.
  Scalar factor(DType dtype);
};

}  // namespace strain::fuzz

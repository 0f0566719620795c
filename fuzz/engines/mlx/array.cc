#include "fuzz/engines/mlx/array.h"

#include <algorithm>
#include <array>

namespace strain::fuzz::mlx {
namespace {

constexpr std::array kDTypes = {mx::float16, mx::bfloat16, mx::float32, mx::float64, mx::int32,
                                mx::int64,   mx::uint8,    mx::bool_,   mx::int8,    mx::int16};

}  // namespace

mx::Dtype to_mlx(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }

DType from_mlx(mx::Dtype dtype) {
  const auto found = std::find(kDTypes.begin(), kDTypes.end(), dtype);
  if (found == kDTypes.end()) throw ForeignDType("MLX gave a dtype that programs lack");
  return static_cast<DType>(found - kDTypes.begin());
}

Array::Array(Expression expression)
    : held_(std::make_shared<const Expression>(std::move(expression))) {}

const Expression* Array::expression() const {
  const auto* written = std::get_if<std::shared_ptr<const Expression>>(&held_);
  return written == nullptr ? nullptr : written->get();
}

mx::Dtype Array::dtype() const {
  return is_written(*this) ? expression()->dtype.value() : value().dtype();
}

const mx::Shape& Array::shape() const {
  return is_written(*this) ? expression()->shape.value() : value().shape();
}

std::vector<mx::array> values_of(const Arrays& arrays) {
  std::vector<mx::array> values;
  values.reserve(arrays.size());
  for (const Array& array : arrays) values.push_back(array.value());
  return values;
}

Array as_type(const Array& array, mx::Dtype dtype) {
  return is_written(array) && array->dtype == dtype ? array : MX(astype, array, dtype);
}

Array int64_if(const Array& result, mx::Dtype expected) {
  if (is_written(result)) return Array(Expression{"int64_if", {result, expected}});
  return result.dtype() == expected ? as_type(result, mx::int64) : result;
}

}  // namespace strain::fuzz::mlx

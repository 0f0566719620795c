#include "kernels/scatter.h"

#include <cstring>

#include "kernels/launch.h"
#include "kernels/loop.h"
#include "kernels/map.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// `tensor` as the index's shape walks it, standing still along `dim`.
struct Indexed {
  Indexed(const Tensor& tensor, std::size_t dim, const Tensor& index)
      : layout{index.shape(), tensor.strides().replaced(dim, 0), 0},
        jump(tensor.shape()[dim] > 1 && tensor.numel() > 0
                 ? tensor.strides()[dim] * size_of(tensor.dtype())
                 : 0) {}

  Layout layout;
  std::int64_t jump;  // In bytes, for each unit of the index.
};

template <class T>
T& at(const Loop::Row& row, std::size_t array, std::int64_t i, std::int64_t extra = 0) {
  return *reinterpret_cast<T*>(row.data[array] + i * row.step[array] + extra);
}

template <std::size_t Size>
void gather_row(const Loop::Row& row, std::int64_t jump) {
  for (std::int64_t i = 0; i < row.count; ++i) {
    const std::int64_t extra = at<std::int64_t>(row, 1, i) * jump;
    std::memcpy(&at<std::byte>(row, 0, i), &at<std::byte>(row, 2, i, extra), Size);
  }
}

template <class T, class Fold>
void scatter_with(const Tensor& target, std::size_t dim, const Tensor& index, const Tensor& source,
                  Fold fold) {
  const Indexed to(target, dim, index);
  launch(
      target, {&index, &source},
      [fold, jump = to.jump,
       loop = Loop(index.shape(), {source, index, {bytes_of(target), target.dtype(), to.layout}})] {
        loop.serial([&](const Loop::Row& row) {
          for (std::int64_t i = 0; i < row.count; ++i) {
            T& element = at<T>(row, 2, i, at<std::int64_t>(row, 1, i) * jump);
            element = fold(element, at<T>(row, 0, i));
          }
        });
      });
}

}  // namespace

Tensor gather_along(const Tensor& input, std::size_t dim, const Tensor& index) {
  Tensor out = allocate(index.shape(), input.dtype(), input.device());
  const Indexed from(input, dim, index);
  const std::int64_t size = size_of(input.dtype());
  const auto gather = size == 1   ? gather_row<1>
                      : size == 2 ? gather_row<2>
                      : size == 4 ? gather_row<4>
                                  : gather_row<8>;
  launch(out, {&input, &index},
         [gather, jump = from.jump,
          loop = Loop(index.shape(), {out, index, {bytes_of(input), input.dtype(), from.layout}})] {
           loop.parallel([&](const Loop::Row& row) { gather(row, jump); });
         });
  return out;
}

DType scatter_dtype(DType dtype, Combine combine) {
  const bool is_exact = combine == Combine::kReplace || dtype == DType::kU8 ||
                        dtype == DType::kI8 || dtype == DType::kI32;
  return is_exact ? dtype : compute_dtype(dtype);
}

void scatter_along(const Tensor& target, std::size_t dim, const Tensor& index, const Tensor& source,
                   Combine combine) {
  constexpr auto kLast = [](auto /*old*/, auto next) { return next; };
  const auto as = [&]<class T, class Wraps = Wrapping<T>>(T, Wraps = {}) {
    switch (combine) {
      case Combine::kReplace:
        return scatter_with<T>(target, dim, index, source, kLast);
      case Combine::kSum:
        return scatter_with<Wraps>(target, dim, index, source, kPlus);
      case Combine::kProduct:
        return scatter_with<Wraps>(target, dim, index, source, kTimes);
      case Combine::kMax:
        return scatter_with<T>(target, dim, index, source, kLarger);
      case Combine::kMin:
        return scatter_with<T>(target, dim, index, source, kSmaller);
    }
  };
  const DType dtype = target.dtype();
  if (dtype == DType::kI8) return as(std::int8_t{}, std::uint8_t{});
  if (size_of(dtype) == 1) return as(std::uint8_t{}, std::uint8_t{});
  if (size_of(dtype) == 2) return scatter_with<std::uint16_t>(target, dim, index, source, kLast);
  dtype == DType::kI32 ? as(std::int32_t{}, std::uint32_t{}) : with_compute_type(dtype, as);
}

void accumulate(const Tensor& target, const Tensor& source) {
  with_float_type(target.dtype(), [&]<class T>(T) {
    launch(target, {&source}, [loop = Loop(target.shape(), {target, source})] {
      loop.serial([](const Loop::Row& row) {
        for (std::int64_t i = 0; i < row.count; ++i) at<T>(row, 0, i) += at<T>(row, 1, i);
      });
    });
  });
}

}  // namespace strain::detail

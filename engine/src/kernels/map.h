#pragma once

// The elementwise kernel. A formula is compiled only as a loop over dense arrays of a compute
// dtype; `map` brings any strides and dtypes to it, a block at a time.

#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "kernels/convert.h"
#include "kernels/fold.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

/// A function of one to four elements, for each compute dtype that it supports.
struct Formula {
  using Row = void (*)(void* out, const void* const* in, std::int64_t count);
  Row f32 = nullptr;
  Row f64 = nullptr;
  Row i64 = nullptr;
};

template <class F>
constexpr std::size_t kArity = std::is_invocable_v<F, float>                 ? 1
                               : std::is_invocable_v<F, float, float>        ? 2
                               : std::is_invocable_v<F, float, float, float> ? 3
                                                                             : 4;

/// The elements in one step of a loop: several vectors, so that one's instructions fill the waits
/// in another's. AVX-512 has the registers for twice as many.
template <class T, int Bytes>
constexpr std::int64_t kStep = (Bytes == 64 ? 4 : 2) * (Bytes / sizeof(T));

/// `out` may be one of `in`, and does not overlap them otherwise.
template <class T, class F, int Bytes, class... In>
STRAIN_INLINE inline void apply_to_each(Width<Bytes> /*width*/, T* out, std::int64_t count,
                                        const In*... in) {
#ifdef __clang__
  // Left to itself, it would join several steps, and take a row shorter than that one by one.
#pragma clang loop vectorize(assume_safety) vectorize_width(kStep<T, Bytes>) interleave_count(1)
#else
#pragma omp simd
#endif
  for (std::int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(F{}(in[i]...));
}

/// Marks a formula that calls the C library, and so gains nothing from wider vectors.
template <class F>
struct OneByOne : F {};
template <class F>
constexpr OneByOne<F> one_by_one(F /*formula*/) {
  return {};
}
template <class F>
constexpr bool kIsOneByOne = false;
template <class F>
constexpr bool kIsOneByOne<OneByOne<F>> = true;

template <class T, class F, std::size_t... I>
constexpr Formula::Row row_of(std::index_sequence<I...> /*operands*/) {
  return [](void* out, const void* const* in, std::int64_t count) {
    std::int64_t first = 0;
    std::int64_t length = count;
    const auto kernel = [&](auto width) STRAIN_INLINE {
      apply_to_each<T, F>(width, static_cast<T*>(out) + first, length,
                          static_cast<const T*>(in[I]) + first...);
    };
    if constexpr (std::is_integral_v<T> || kIsOneByOne<F>) {
      kernel(Width<16>());
    } else {
      length -= count % kStep<T, 64>;
      if (length > 0) vectorised(kernel);
      first = std::exchange(length, count - length);
      if (length > 0) vectorised(kernel, true);
    }
  };
}

/// These make a Formula from lambdas that capture nothing.
template <class F>
constexpr Formula on_floats(F /*formula*/) {
  constexpr std::make_index_sequence<kArity<F>> kOperands;
  return {row_of<float, F>(kOperands), row_of<double, F>(kOperands), nullptr};
}
template <class Integer = std::int64_t, class F, class G>
constexpr Formula on_numbers(F for_floats, G /*for_integers*/) {
  Formula formula = on_floats(for_floats);
  formula.i64 = row_of<Integer, G>(std::make_index_sequence<kArity<F>>());
  return formula;
}
template <class F>
constexpr Formula on_numbers(F formula) {
  return on_numbers(formula, formula);
}
/// Integers arrive unsigned, so that overflow wraps.
template <class F>
constexpr Formula wrapping(F formula) {
  return on_numbers<std::uint64_t>(formula, formula);
}

/// An operand of `map`: a tensor, or else a number. It is first rounded to the dtype `as`.
struct Source {
  Source() = default;
  Source(const Tensor& operand) : tensor(&operand), as(operand.dtype()) {}
  Source(const Tensor* operand, Scalar number, DType dtype)
      : tensor(operand), value(number), as(dtype) {}
  Source(Scalar number, DType dtype) : value(number), as(dtype) {}

  const Tensor* tensor = nullptr;
  Scalar value = 0;
  DType as = DType::kF64;
};

/// Writes `formula` of the broadcast sources to `out`, working in the compute dtype of `dtype`. A
/// source that overlaps `out` must address exactly the same elements.
void map_into(const Tensor& out, const Formula& formula, DType dtype,
              std::span<const Source> sources);

/// The same into a new tensor of `dtype`, with the shape and device of `like`.
Tensor map(const Tensor& like, const Formula& formula, DType dtype,
           std::initializer_list<Source> sources);

/// Whether `predicate` holds for any element of `source`. It waits for the device.
bool any_of(const Source& source, const Formula& predicate);

bool has_nan(const Tensor& tensor);

}  // namespace strain::detail

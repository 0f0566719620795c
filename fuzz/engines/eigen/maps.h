#pragma once

// Turns the parts of a Job into Eigen's types, and a generic lambda into Kernels.

#define EIGEN_USE_THREADS
#include <unsupported/Eigen/CXX11/Tensor>

#include "fuzz/engines/eigen/kernels.h"

namespace strain::fuzz::eigen {

using f16 = Eigen::half;
using bf16 = Eigen::bfloat16;
using f32 = float;
using f64 = double;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;

template <typename T>
constexpr std::size_t dtype_index() {
  constexpr std::array kIs = {std::is_same_v<T, f16>, std::is_same_v<T, bf16>,
                              std::is_same_v<T, f32>, std::is_same_v<T, f64>,
                              std::is_same_v<T, i32>, std::is_same_v<T, i64>,
                              std::is_same_v<T, u8>,  std::is_same_v<T, bool>};
  return std::find(kIs.begin(), kIs.end(), true) - kIs.begin();
}

/// Most evaluators have one branch for each of Eigen's two layouts. Elements of 2 and 8 bytes take
/// the column-major one, with their dims reversed, so that both run and no kernel is compiled
/// twice.
template <typename T>
constexpr bool kColumnMajor = sizeof(T) == 2 || sizeof(T) == 8;

template <typename T, int Rank>
constexpr Eigen::Index axis(Eigen::Index dim) {
  return kColumnMajor<T> ? Rank - 1 - dim : dim;
}

/// One item for each dim, in the order of T's layout.
template <typename T, int Rank = kRank, typename Item = Eigen::Index>
Eigen::array<Item, Rank> by_dim(const Ints& items) {
  eigen_assert(items.size() == Rank);
  Eigen::array<Item, Rank> ordered;
  for (int dim = 0; dim < Rank; ++dim) ordered[axis<T, Rank>(dim)] = static_cast<Item>(items[dim]);
  return ordered;
}

/// A map of `Element`s in T's layout.
template <typename T, int Rank = kRank, typename Element = T>
auto map(const Dense& dense) {
  using Tensor = Eigen::Tensor<Element, Rank, kColumnMajor<T> ? Eigen::ColMajor : Eigen::RowMajor>;
  auto* const data = static_cast<Element*>(dense.data.get());
  if constexpr (Rank == 0) {
    return Eigen::TensorMap<Tensor>(data);
  } else {
    return Eigen::TensorMap<Tensor>(data, by_dim<T, Rank>(dense.shape));
  }
}

/// A map of rank 1 over all the elements.
template <typename T>
Eigen::TensorMap<Eigen::Tensor<T, 1>> flat(const Dense& dense) {
  Eigen::Index count = 1;
  for (const std::int64_t size : dense.shape) count *= size;
  return {static_cast<T*>(dense.data.get()), count};
}

template <typename T>
T scalar_as(const Scalar& scalar) {
  if (const double* real = std::get_if<double>(&scalar)) return static_cast<T>(*real);
  if (const bool* flag = std::get_if<bool>(&scalar)) return static_cast<T>(*flag);
  return static_cast<T>(std::get<std::int64_t>(scalar));
}

template <typename...>
struct Types {};
using Floats = Types<f16, bf16, f32, f64>;
using Signed = Types<f16, bf16, f32, f64, i32, i64>;
using Every = Types<f16, bf16, f32, f64, i32, i64, u8, bool>;

/// Compiles `Body`, which is `[]<typename T>(const Device&, const Job&)`, for each of `Ts`.
template <typename... Ts, typename Body>
Kernels compile(Types<Ts...> /*types*/, Body /*body*/) {
  Kernels kernels = {};
  ((kernels[dtype_index<Ts>()] =
        [](const Device& device, const Job& job) { Body().template operator()<Ts>(device, job); }),
   ...);
  return kernels;
}

/// A row of flat tensors, whose text is the very expression that is compiled.
#define ELEMENTWISE(kind, types, Result, ...)                                    \
  Row {                                                                          \
    compile(types(),                                                             \
            []<typename T>(const Device& device, const Job& job) {               \
              [[maybe_unused]] const auto x = flat<T>(job.in.front());           \
              [[maybe_unused]] const auto y = flat<T>(job.in.back());            \
              [[maybe_unused]] const T a =                                       \
                  job.scalars.empty() ? T() : scalar_as<T>(job.scalars.front()); \
              [[maybe_unused]] const T b =                                       \
                  job.scalars.empty() ? T() : scalar_as<T>(job.scalars.back());  \
              flat<Result>(job.out).device(device) = __VA_ARGS__;                \
            }),                                                                  \
        #__VA_ARGS__, kind                                                       \
  }

/// For a body that only moves elements: the dtypes of one size share a kernel.
template <typename Body>
Kernels compile_by_size(Body body) {
  Kernels kernels = compile(Types<f16, f32, f64, u8>(), body);
  kernels[dtype_index<bf16>()] = kernels[dtype_index<f16>()];
  kernels[dtype_index<i32>()] = kernels[dtype_index<f32>()];
  kernels[dtype_index<i64>()] = kernels[dtype_index<f64>()];
  kernels[dtype_index<bool>()] = kernels[dtype_index<u8>()];
  return kernels;
}

}  // namespace strain::fuzz::eigen

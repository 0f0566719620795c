// The kernels that reduce or scan.

#include "fuzz/engines/eigen/maps.h"

// A row whose text is the very expression that is compiled.
#define OF_DIMS(...) [](const auto& x, auto dims) { return __VA_ARGS__; }, #__VA_ARGS__

namespace strain::fuzz::eigen {
namespace {

template <typename T, int Rank, int Dim>
using StaticDim = Eigen::IndexList<Eigen::type2index<axis<T, Rank>(Dim)>>;

/// Eigen has a path for a full reduction, two for dims that are known at compile time, and a
/// general one. The operand's rank picks among them: [reduced], [kept, reduced], [kept, reduced,
/// kept], or four dims with a list of the two that are reduced.
template <typename... Ts, typename Expression>
Row reduction(Expression /*expression*/, std::string_view text) {
  const Kernels kernels =
      compile(Types<Ts...>(), []<typename T>(const Device& device, const Job& job) {
        const Dense& x = job.in[0];
        const Expression reduce;
        if (x.shape.size() == 1) {
          map<T, 0>(job.out).device(device) = reduce(map<T, 1>(x), StaticDim<T, 1, 0>());
        } else if (x.shape.size() == 2) {
          map<T, 1>(job.out).device(device) = reduce(map<T, 2>(x), StaticDim<T, 2, 1>());
        } else if (x.shape.size() == 3) {
          map<T, 2>(job.out).device(device) = reduce(map<T, 3>(x), StaticDim<T, 3, 1>());
        } else {
          const Eigen::array<Eigen::Index, 2> dims = {axis<T, 4>(job.lists[0][0]),
                                                      axis<T, 4>(job.lists[0][1])};
          map<T, 2>(job.out).device(device) = reduce(map<T, 4>(x), dims);
        }
      });
  return {kernels, text, Row::shaped, spell::reduced};
}

/// Lists: the dim, or none for the position among all elements.
template <typename Expression>
Row position(Expression /*expression*/, std::string_view text) {
  const Kernels kernels =
      compile(Types<f32, f64, i32>(), []<typename T>(const Device& device, const Job& job) {
        const Expression find;
        if (job.lists.empty()) {
          map<T, 0, Eigen::Index>(job.out).device(device) = find(map<T>(job.in[0]));
        } else {
          map<T, kRank - 1, Eigen::Index>(job.out).device(device) =
              find(map<T>(job.in[0]), axis<T, kRank>(job.lists[0][0]));
        }
      });
  return {kernels, text, Row::shaped, spell::one_axis};
}

constexpr auto kCumsum = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0]).cumsum(axis<T, kRank>(job.lists[0][0]));
};

}  // namespace

KernelTable reduction_kernels() {
  return {
      {"sum", reduction<f16, f32, f64, i64>(OF_DIMS(x.sum(dims)))},
      {"mean", reduction<f16, f32, f64>(OF_DIMS(x.mean(dims)))},
      {"prod", reduction<bf16, f32, i64>(OF_DIMS(x.prod(dims)))},
      {"amax", reduction<f16, f32, f64, i32>(
                   OF_DIMS(x.template maximum<decltype(dims), Eigen::PropagateNaN>(dims)))},
      {"amin", reduction<bf16, f32, i64>(
                   OF_DIMS(x.template minimum<decltype(dims), Eigen::PropagateNaN>(dims)))},
      {"argmax",
       position([](const auto& x, auto... dim) { return x.argmax(dim...); }, "x.argmax($)")},
      {"argmin",
       position([](const auto& x, auto... dim) { return x.argmin(dim...); }, "x.argmin($)")},
      {"cumsum",
       {compile(Types<f16, f32, f64, i64>(), kCumsum), "x.cumsum($)", Row::shaped,
        spell::one_axis}},
  };
}

}  // namespace strain::fuzz::eigen

// The kernels that contract, or slide a window.

#include "fuzz/engines/eigen/maps.h"

namespace strain::fuzz::eigen {
namespace {

/// Of two matrices. Lists: the dim of each that is contracted.
constexpr auto kContract = []<typename T>(const Device& device, const Job& job) {
  // With its dims reversed, a product is that of the factors in the other order.
  constexpr int kLeft = kColumnMajor<T> ? 1 : 0;
  const Ints& dims = job.lists[0];
  const Eigen::array<Eigen::IndexPair<Eigen::Index>, 1> pair = {
      {{axis<T, 2>(dims[kLeft]), axis<T, 2>(dims[1 - kLeft])}}};
  map<T, 2>(job.out).device(device) =
      map<T, 2>(job.in[kLeft]).contract(map<T, 2>(job.in[1 - kLeft]), pair);
};

/// [N,C,H,W] by one filter of [C,H,W]. Lists: the padding on both sides of each dim.
constexpr auto kConvolve = []<typename T>(const Device& device, const Job& job) {
  Eigen::array<std::pair<Eigen::Index, Eigen::Index>, 4> padding;
  for (int dim = 0; dim < 4; ++dim)
    padding[axis<T, 4>(dim)] = {job.lists[0][dim], job.lists[0][dim]};
  const auto dims = by_dim<T, 3>({axis<T, 4>(1), axis<T, 4>(2), axis<T, 4>(3)});
  map<T, 4>(job.out).device(device) =
      map<T, 4>(job.in[0]).pad(padding).convolve(map<T, 3>(job.in[1]), dims);
};

/// From [N,H,W,C] to [N,patch,H,W,C]. Lists, each for H and W: the stride, the dilation, and the
/// padding before and after. Scalars: the padding's value. Eigen's rows run along W.
constexpr auto kImagePatches = []<typename T>(const Device& device, const Job& job) {
  const Ints& stride = job.lists[0];
  const Ints& dilation = job.lists[1];
  const Ints& before = job.lists[2];
  const Ints& after = job.lists[3];
  map<T, 5>(job.out).device(device) = map<T, 4>(job.in[0]).extract_image_patches(
      job.out.shape[3], job.out.shape[2], stride[1], stride[0], dilation[1], dilation[0], 1, 1,
      before[1], after[1], before[0], after[0], scalar_as<T>(job.scalars[0]));
};

}  // namespace

KernelTable product_kernels() {
  const Types<f32, f64> wide;
  return {{"contract", {compile(wide, kContract), "$", Row::shaped, spell::contract}},
          {"convolve", {compile(wide, kConvolve), "x$", Row::shaped, spell::convolve}},
          {"image patches",
           {compile(wide, kImagePatches), "x.extract_image_patches($, a)", Row::shaped,
            spell::image_patches}}};
}

std::shared_ptr<const Device> make_device(int threads) {
  struct Owner {
    explicit Owner(int count) : pool(count, /*allow_spinning=*/false), device(&pool, count) {}
    Eigen::ThreadPool pool;
    Device device;
  };
  const auto owner = std::make_shared<Owner>(threads);
  return {owner, &owner->device};
}

std::string version() {
#ifdef EIGEN_VERSION_STRING
  return EIGEN_VERSION_STRING;
#else
  return EIGEN_MAKESTRING(EIGEN_WORLD_VERSION) "." EIGEN_MAKESTRING(
      EIGEN_MAJOR_VERSION) "." EIGEN_MAKESTRING(EIGEN_MINOR_VERSION);
#endif
}

std::string_view instruction_sets() {
#ifdef __AVX2__
  return " -mavx2 -mfma -mf16c";
#else
  return "";
#endif
}

}  // namespace strain::fuzz::eigen

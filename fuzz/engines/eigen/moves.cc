// The kernels that move elements without arithmetic.

#include "fuzz/engines/eigen/maps.h"

namespace strain::fuzz::eigen {
namespace {

template <typename T>
Eigen::array<Eigen::Index, kRank> permutation(const Ints& dims) {
  Eigen::array<Eigen::Index, kRank> order = by_dim<T>(dims);
  for (Eigen::Index& dim : order) dim = axis<T, kRank>(dim);
  return order;
}

/// Lists: the starts. The extents are the result's shape.
constexpr auto kSlice = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) =
      map<T>(job.in[0]).slice(by_dim<T>(job.lists[0]), by_dim<T>(job.out.shape));
};

/// Lists: the starts, stops and steps.
constexpr auto kStridedSlice = []<typename T>(const Device& device, const Job& job) {
  using Sizes = Eigen::DSizes<Eigen::Index, kRank>;
  map<T>(job.out).device(device) =
      map<T>(job.in[0]).stridedSlice(Sizes(by_dim<T>(job.lists[0])), Sizes(by_dim<T>(job.lists[1])),
                                     Sizes(by_dim<T>(job.lists[2])));
};

/// Lists: the dim with the index. The result's rank is one less.
constexpr auto kChip = []<typename T>(const Device& device, const Job& job) {
  map<T, kRank - 1>(job.out).device(device) =
      map<T>(job.in[0]).chip(job.lists[0][1], axis<T, kRank>(job.lists[0][0]));
};

constexpr auto kShuffle = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0]).shuffle(permutation<T>(job.lists[0]));
};

constexpr auto kBroadcast = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0]).broadcast(by_dim<T>(job.lists[0]));
};

constexpr auto kReverse = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0]).reverse(by_dim<T, kRank, bool>(job.lists[0]));
};

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
constexpr auto kRoll = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0]).roll(by_dim<T>(job.lists[0]));
};
#endif

constexpr auto kConcatenate = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) =
      map<T>(job.in[0]).concatenate(map<T>(job.in[1]), axis<T, kRank>(job.lists[0][0]));
};

/// From a rank of one less. Lists: the shape of a patch.
constexpr auto kPatches = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) =
      map<T, kRank - 1>(job.in[0]).extract_patches(by_dim<T, kRank - 1>(job.lists[0]));
};

/// Lists: the extents of a slice from the origin, the steps, the order of the dims, and how often
/// each is repeated.
constexpr auto kView = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0])
                                       .slice(by_dim<T>(Ints(kRank)), by_dim<T>(job.lists[0]))
                                       .stride(by_dim<T>(job.lists[1]))
                                       .shuffle(permutation<T>(job.lists[2]))
                                       .broadcast(by_dim<T>(job.lists[3]));
};

/// Lists: the first three of kView.
constexpr auto kIntoView = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out)
      .slice(by_dim<T>(Ints(kRank)), by_dim<T>(job.lists[0]))
      .stride(by_dim<T>(job.lists[1]))
      .shuffle(permutation<T>(job.lists[2]))
      .device(device) = map<T>(job.in[0]);
};

constexpr auto kIntoSlice = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).slice(by_dim<T>(Ints(kRank)), by_dim<T>(job.in[0].shape)).device(device) =
      map<T>(job.in[0]);
};

constexpr auto kIntoShuffle = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).shuffle(permutation<T>(job.lists[0])).device(device) = map<T>(job.in[0]);
};

constexpr auto kReshape = []<typename T>(const Device& device, const Job& job) {
  map<T>(job.out).device(device) = map<T>(job.in[0]).reshape(by_dim<T>(job.out.shape));
};

}  // namespace

KernelTable move_kernels() {
  return {
      {"reshape", compile_by_size(kReshape)},
      {"slice", compile_by_size(kSlice)},
      {"strided slice", compile_by_size(kStridedSlice)},
      {"chip", compile_by_size(kChip)},
      {"shuffle", compile_by_size(kShuffle)},
      {"broadcast", compile_by_size(kBroadcast)},
      {"reverse", compile_by_size(kReverse)},
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
      {"roll", compile_by_size(kRoll)},
#endif
      {"concatenate", compile_by_size(kConcatenate)},
      {"patches", compile_by_size(kPatches)},
      {"view", compile_by_size(kView)},
      {"into view", compile_by_size(kIntoView)},
      {"into slice", compile_by_size(kIntoSlice)},
      {"into shuffle", compile_by_size(kIntoShuffle)},
  };
}

}  // namespace strain::fuzz::eigen

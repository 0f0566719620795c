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

Row move(auto body, std::string_view text, std::string (*arguments)(const Parts&)) {
  const unsigned direction = text.starts_with("out") ? Row::into : Row::shaped;
  return {compile_by_size(body), text, Row::by_size | direction, arguments};
}

}  // namespace

KernelTable move_kernels() {
  return {
      {"reshape", move(kReshape, "x.reshape($)", spell::result_shape)},
      {"slice", move(kSlice, "x.slice($)", spell::slice)},
      {"strided slice", move(kStridedSlice, "x.stridedSlice($)", spell::strided_slice)},
      {"chip", move(kChip, "x.chip($)", spell::chip)},
      {"shuffle", move(kShuffle, "x.shuffle($)", spell::first_order)},
      {"broadcast", move(kBroadcast, "x.broadcast($)", spell::first_list)},
      {"reverse", move(kReverse, "x.reverse($)", spell::reverse)},
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
      {"roll", move(kRoll, "x.roll($)", spell::first_list)},
#endif
      {"concatenate", move(kConcatenate, "x.concatenate(y, $)", spell::one_axis)},
      {"patches", move(kPatches, "x.extract_patches($)", spell::first_list)},
      {"view", move(kView, "x$", spell::view)},
      {"into view", move(kIntoView, "out$", spell::view)},
      {"into slice", move(kIntoSlice, "out.slice($)", spell::into_slice)},
      {"into shuffle", move(kIntoShuffle, "out.shuffle($)", spell::first_order)},
  };
}

}  // namespace strain::fuzz::eigen

// Ops take a large input a part at a time. That bounds their memory, and changes no result.

#include <functional>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

struct Use {
  const char* call;
  std::function<Tensor(const Tensor& x, std::int64_t dim)> run;
  bool takes_integers = true;
};

#define USE(call, ...)                                                                          \
  Use {                                                                                         \
    #call, [](const Tensor& x, [[maybe_unused]] std::int64_t dim) { return call; }, __VA_ARGS__ \
  }

const Use kUses[] = {USE(amax(x)),
                     USE(amax(x, dim)),
                     USE(amin(x, dim)),
                     USE(sum(x)),
                     USE(sum(x, dim)),
                     USE(prod(x, dim)),
                     USE(argmax(x)),
                     USE(argmin(x, dim)),
                     USE(logsumexp(x)),
                     USE(logsumexp(x, dim)),
                     USE(cumsum(x, dim)),
                     USE(topk(x, 1, dim).indices),
                     USE(mean(x, dim), false),
                     USE(var(x), false),
                     USE(var(x, dim), false),
                     USE(softmax(x, dim), false),
                     USE(log_softmax(x, dim), false)};

constexpr std::size_t kLarge = 1 << 20;

/// The bytes in buffers over `kLarge` that `op` allocates, other than its result.
std::size_t large_working_bytes(const std::function<Tensor()>& op) {
  std::size_t total = 0;
  const AllocationGate gate([&](Device, std::size_t size) {
    total += size > kLarge ? size : 0;
    return true;
  });
  const Tensor result = op();
  const auto bytes = static_cast<std::size_t>(result.numel() * size_of(result.dtype()));
  return total - (bytes > kLarge ? bytes : 0);
}

TEST(WorkingSpace, IsCountedWhereAnInputIsConvertedWhole) {
  const Tensor x = ones(kLarge, kU8);
  EXPECT_EQ(large_working_bytes([&] { return amax(to(x, kI64)); }), 8 * kLarge);
}

TEST(WorkingSpace, OfTheMaximumOfBytesIsASmallShareOfThem) {
  const Parallelism parallelism(2, grain_size());
  const Tensor x = ones(32 << 20, kU8);
  std::size_t total = 0;
  const AllocationGate gate([&](Device, std::size_t size) { return (total += size) > 0; });
  EXPECT_EQ(show(amax(x)), "u8 [] 1");
  EXPECT_LT(total, x.numel() / 12);
}

TEST(WorkingSpace, OfAnOpAlongDimsHoldsNoCopyOfTheInput) {
  const Parallelism parallelism(2, 4096);
  const Tensor inputs[] = {ones({1024, 512}, kU8), ones({1, 1 << 19}, kBool),
                           ones({512, 1024}, kF16), ones({1, 1 << 19}, kBF16),
                           transpose(ones({512, 1024}), 0, 1)};
  for (const Use& use : kUses) {
    for (const Tensor& x : inputs) {
      if (!use.takes_integers && !is_floating(x.dtype())) continue;
      for (std::int64_t dim = x.size(0) == 1 ? 1 : 0; dim < 2; ++dim) {
        EXPECT_EQ(large_working_bytes([&] { return use.run(x, dim); }), 0U)
            << use.call << " of " << describe(x) << " along " << dim;
      }
    }
  }
}

TEST(WorkingSpace, OfOtherOpsHoldsNoCopyOfTheInput) {
  const Parallelism parallelism(2, 1024);
  const Tensor bytes = ones(kLarge / 2, kU8);
  const Tensor images = ones({128, 1, 64, 64}, kF16);
  Random random(1);
  EXPECT_EQ(large_working_bytes([&] { return remainder(bytes, bytes); }), 0U);
  const Tensor first = i64({0});
  EXPECT_EQ(large_working_bytes([&] { return scatter_add(bytes, 0, first, bytes); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return index_add(bytes, 0, first, ones(1, kU8)); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return scatter(view(images, -1), 0, first, 2); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return tril(view(bytes, {512, -1})); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return layer_norm(images, {64, 64}); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return max_pool2d(images, 2); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return avg_pool2d(images, 2); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return conv2d(images, ones({1, 1, 2, 2}, kF16)); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return rand(kLarge, random, kF16); }), 0U);
  EXPECT_EQ(large_working_bytes([&] { return arange(kLarge, kU8); }), 0U);
}

/// Small whole numbers of any dtype, whose sums and products in f32 are exact.
Tensor small_numbers(const Dims& shape, DType dtype, std::uint64_t seed = 1) {
  Random random(seed);
  return to(floor(rand(shape, random) * 3), dtype);
}

TEST(WorkingSpace, OfAProductHoldsAPartOfAFactorAtATime) {
  const std::pair<Dims, Dims> shapes[] = {{{1, 1100}, {1100, 1001}},
                                          {{1101, 1000}, {1000, 2}},
                                          {Dims(1'100'001), Dims(1'100'001)},
                                          {{3, 1, 2, 600}, {2, 600, 901}}};
  for (const auto& [left, right] : shapes) {
    const Tensor a = small_numbers(left, kBF16);
    const Tensor b = small_numbers(right, kBF16, 2);
    const Tensor expected = to(matmul(to(a, kF32), to(b, kF32)), kBF16);
    const AllocationGate gate([](Device, std::size_t size) { return size <= 4 * kLarge; });
    EXPECT_TRUE(bits(matmul(a, b)) == bits(expected)) << left << " by " << right;
  }
}

TEST(Bands, ChangeNoBitOfAResult) {
  Random random(1);
  const Tensor values = rand({7, 141, 3, 6}, random) + 0.5;
  const Tensor inputs[] = {to(values, kF16), to(values * 9, kI32), permute(values, {2, 1, 3, 0}),
                           expand(slice(to(values, kF64), 2, 0, 1, 2), {7, 141, 2, 6}),
                           to(to(values, kBF16), Device::simulated())};
  std::vector<Use> uses(std::begin(kUses), std::end(kUses));
  uses.insert(
      uses.end(),
      {USE(sum(x, {dim, (dim + 1) % 4})), USE(amax(x, {dim, (dim + 2) % 4})),
       USE(sort(x, dim).indices), USE(var(x, {dim, (dim + 2) % 4}), false),
       USE(layer_norm(x, x.size(3), select(view(contiguous(x), {-1, x.size(3)}), 0, 0)), false),
       USE(avg_pool2d(x, 2), false), USE(conv2d(x, slice(x, 0, 0, 2)), false)});
  for (const Use& use : uses) {
    for (const Tensor& x : inputs) {
      if (!use.takes_integers && !is_floating(x.dtype())) continue;
      for (const std::int64_t dim : {0, 1, 3}) {
        const auto with_grain = [&](std::int64_t grain) {
          const Parallelism parallelism(1, grain);
          return bits(use.run(x, dim));
        };
        EXPECT_TRUE(with_grain(77) == with_grain(kLarge))
            << use.call << " of " << describe(x) << " along " << dim;
      }
    }
  }
}

/// Longer than any row that a kernel takes whole.
constexpr std::int64_t kLong = 140'001;

TEST(LongRows, GiveTheSameBitsForAnyBandsAndStrides) {
  Random random(1);
  const Tensor columns = randn({kLong, 2}, random);
  const Tensor rows = contiguous(transpose(columns, 0, 1));
  for (const Use& use : kUses) {
    const std::string whole = bits(use.run(rows, 1));
    const Parallelism parallelism(3, 100);
    EXPECT_TRUE(bits(use.run(transpose(columns, 0, 1), 1)) == whole) << use.call;
  }
}

TEST(LongRows, GiveWhatTheirFormulasGive) {
  const Parallelism parallelism(2, 100);
  Random random(1);
  const Tensor x = randn({kLong, 2}, random, kF16);
  const Tensor wide = to(x, kF64);
  const auto expect_rounded = [](const Tensor& actual, const Tensor& exact) {
    EXPECT_EQ(describe(actual), describe(to(exact, kF16)));
    EXPECT_LE(item<double>(amax(abs(actual - exact) - abs(exact) * 0x1.1p-11)), 0x1p-25);
  };
  const Tensor centered = wide - mean(wide, 0);
  const Tensor log_total = log(sum(exp(wide), 0));
  expect_rounded(var(x, 0, 1000), sum(centered * centered, 0) / (kLong - 1000));
  expect_rounded(logsumexp(x, 0), log_total);
  expect_rounded(softmax(x, 0), exp(wide - log_total));
  expect_rounded(log_softmax(x, 0), wide - log_total);
  expect_rounded(cumsum(x, 0), transpose(cumsum(contiguous(transpose(wide, 0, 1)), 1), 0, 1) * 1);
  EXPECT_EQ(show(logsumexp(zeros(kLong, kU8))), "f32 [] 11.849");
  EXPECT_EQ(show(logsumexp(full(kLong, -kInf))), "f32 [] -inf");
}

TEST(LongRows, ChooseTheFirstWinnerAndLetANanWin) {
  const Parallelism parallelism(2, 100);
  for (const DType dtype : {kF16, kF32}) {
    const Tensor x = zeros(kLong, dtype);
    for (const std::int64_t at : {40'000, 90'000, 140'000}) fill_(select(x, 0, at), 1);
    EXPECT_EQ(show(stack({argmax(x), argmin(x), argmin(-x)})), "i64 [3] 40000 0 40000");
    EXPECT_EQ(show(topk(x, 5).indices), "i64 [5] 40000 90000 140000 0 1");
    for (const std::int64_t at : {100'000, 130'000}) fill_(select(x, 0, at), kNan);
    EXPECT_EQ(show(stack({argmax(x), argmin(x)})), "i64 [2] 100000 100000");
    EXPECT_EQ(show(topk(x, 3).indices), "i64 [3] 100000 130000 40000");
    EXPECT_EQ(show(to(stack({var(x), logsumexp(x), amax(softmax(x, 0))}), kF32)),
              "f32 [3] nan nan nan");
  }
}

}  // namespace
}  // namespace strain

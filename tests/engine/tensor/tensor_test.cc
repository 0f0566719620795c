#include <array>
#include <sstream>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

TEST(Dims, KeepsItsEntriesPastTheInlineCapacity) {
  Dims dims = {0, 1, 2, 3, 4, 5};
  dims.push_back(6);
  EXPECT_EQ(to_string(dims.inserted(2, 9)), "[0,1,9,2,3,4,5,6]");
  EXPECT_EQ(to_string(dims.erased(0).replaced(5, -1)), "[1,2,3,4,5,-1]");
  EXPECT_NE(dims, dims.slice(0, 6));
}

template <class Half>
void expect_exact_rounding(unsigned infinity) {
  Half low;
  Half high;
  for (unsigned pattern = 0; pattern + 1 < infinity; ++pattern) {
    low.bits = pattern;
    high.bits = pattern + 1;
    const auto below = static_cast<float>(low);
    const auto above = static_cast<float>(high);
    const float tie = below + (above - below) / 2;
    const bool is_right = Half(below).bits == pattern && Half(-below).bits == (pattern | 0x8000U) &&
                          Half(std::nextafter(tie, below)).bits == pattern &&
                          Half(tie).bits == pattern + pattern % 2 &&
                          Half(std::nextafter(tie, above)).bits == pattern + 1;
    ASSERT_TRUE(is_right) << pattern;
  }
}

TEST(Halves, RoundEveryGapToNearestWithTiesToEven) {
  expect_exact_rounding<Float16>(0x7c00);
  expect_exact_rounding<BFloat16>(0x7f80);
  EXPECT_EQ(show(of(kF16, {1, 65519, 65520, -kInf, kNan, 0x1p-24, 0x1p-25})),
            "f16 [7] 1 65504 inf -inf nan 5.9605e-08 0");
}

TEST(Halves, AreRoundedOnceFromWiderTypes) {
  // By way of f32 each would first become a tie, and then round down.
  EXPECT_EQ(item<double>(of(kF16, {1 + 0x1p-11 + 0x1p-40})), 1 + 0x1p-10);
  const Tensor wide = i64({(1LL << 62) + (1LL << 54) + 1});
  EXPECT_EQ(item<double>(to(wide, kBF16)), 0x1p62 + 0x1p55);
}

TEST(Creation, GivesTheShapeDTypeAndValuesAskedFor) {
  EXPECT_EQ(show(zeros({2, 1})), "f32 [2,1] 0 0");
  EXPECT_EQ(show(ones({}, kBool)), "bool [] 1");
  EXPECT_EQ(show(full(2, kMax64, kI64)), "i64 [2] 9223372036854775807 9223372036854775807");
  EXPECT_EQ(show(arange(3, kBF16)), "bf16 [3] 0 1 2");
  EXPECT_EQ(show(ones_like(zeros({3, 0}, kU8))), "u8 [3,0]");
  EXPECT_EQ(show(tensor<std::int32_t>({1, 2}, {2, 1})), "i32 [2,1] 1 2");
}

TEST(Creation, RefusesShapesThatNoTensorCanHave) {
  EXPECT_REFUSED(ShapeError, zeros({2, -1}), "a size is negative");
  EXPECT_REFUSED(ShapeError, zeros({kMax64, 0, 2}), "overflows");
  EXPECT_REFUSED(ShapeError, zeros(Dims::filled(65, 1)), "at most 64 dims");
  EXPECT_REFUSED(OutOfMemory, zeros(kMax64), "overflows");
  EXPECT_REFUSED(OutOfMemory, zeros(1LL << 50), "zeros: out of memory");
  EXPECT_REFUSED(ShapeError, tensor<float>({1, 2, 3}, {2, 2}), "number of elements");
}

TEST(Creation, DrawsTheSameValuesFromTheSameSeed) {
  Random first(7);
  Random second(7);
  EXPECT_EQ(bits(randn(9, first)), bits(randn(9, second)));
  EXPECT_NE(bits(rand(9, first)), bits(rand(9, first)));
  EXPECT_LT(item<double>(amax(rand(5000, first, kBF16))), 1);
  EXPECT_REFUSED(DTypeError, rand(1, first, kI32), "must be a float");
}

TEST(Creation, LeavesTheGeneratorAloneWhenItFails) {
  Random random(7);
  int count = 0;
  const AllocationGate gate([&](Device, std::size_t) { return ++count < 2; });
  EXPECT_THROW(randn(4, random, kF32, Device::simulated()), OutOfMemory);
  EXPECT_EQ(random.next(), Random(7).next());
}

TEST(Tensor, ThrowsWhenUsedAfterAMove) {
  std::vector<Tensor> handles = {zeros(1)};
  const Tensor taken = std::move(handles[0]);
  EXPECT_REFUSED(ValueError, exp(handles[0]), "moved from");
}

TEST(Tensor, LendsItsElementsOnlyAsWhatTheyAre) {
  const Tensor x = counting({2, 3});
  x.mutable_data<float>()[4] = 9;
  EXPECT_EQ(x.data<float>()[4], 9);
  EXPECT_EQ(x.version(), 1U);
  const Tensor turned = transpose(x, 0, 1);
  EXPECT_REFUSED(LayoutError, turned.data<float>(), "from transpose at " + here(-1));
  EXPECT_REFUSED(DTypeError, x.data<double>(), "another type");
  const Tensor remote = to(x, Device::simulated());
  EXPECT_REFUSED(DeviceError, remote.data<float>(), "not on the CPU");
  EXPECT_REFUSED(ShapeError, item<float>(x), "exactly one element");
}

template <class T>
concept Lends = requires { std::declval<T>().template data<float>(); };
static_assert(Lends<const Tensor&> && !Lends<Tensor>, "a pointer into a temporary would dangle");

TEST(Printing, AlignsRowsUnderADescription) {
  std::ostringstream stream;
  stream << transpose(f32({1, -2.5, kInf, 400}, {2, 2}), 0, 1);
  EXPECT_EQ(stream.str(), "f32 [2,2], strides (1,2)\n[[   1,  inf],\n [-2.5,  400]]");
  EXPECT_EQ(to_string(counting({2, 1, 2}, kI32)), "i32 [2,1,2]\n[[[0, 1]],\n\n [[2, 3]]]");
  EXPECT_EQ(to_string(of(kBool, {1, 0})), "bool [2]\n[ true, false]");
  EXPECT_EQ(to_string(set_requires_grad(full({}, 0.1))), "f32 [], requires grad\n0.1");
  EXPECT_EQ(to_string(f32({kNan, -kNan})), "f32 [2]\n[nan, nan]");
  EXPECT_EQ(to_string(zeros({0, 3})), "f32 [0,3]\n[]");
  EXPECT_EQ(to_string(ones(1, kU8, Device::simulated())), "u8 [1], on simulated:0\n[1]");
}

TEST(Printing, ShowsAndReadsOnlyTheEdgesOfALargeTensor) {
  EXPECT_EQ(to_string(counting({2, 1, 600}, kI32)),
            "i32 [2,1,600]\n[[[   0,    1,    2, ...,  597,  598,  599]],\n\n"
            " [[ 600,  601,  602, ..., 1197, 1198, 1199]]]");
  EXPECT_THAT(to_string(expand(ones({}), {1 << 20, 1 << 20, 1 << 20})),
              HasSubstr("[1, 1, 1, ..., 1, 1, 1],\n  ...,\n"));
}

TEST(OutsideMemory, IsReadAndWrittenWhereItLies) {
  std::array<float, 6> memory = {0, 1, 2, 3, 4, 5};
  const Tensor x = borrow(std::as_writable_bytes(std::span(memory)), kF32, {2, 2}, {1, 3}, 1);
  EXPECT_EQ(show(x), "f32 [2,2] 1 4 2 5");
  neg_(x);
  EXPECT_EQ(memory, (std::array<float, 6>{0, -1, -2, 3, -4, -5}));
}

TEST(OutsideMemory, MustHoldTheWholeLayout) {
  std::array<float, 6> memory = {};
  const auto bytes = std::as_writable_bytes(std::span(memory));
  EXPECT_REFUSED(LayoutError, borrow(bytes, kF32, {2, 3}, {3, 1}, 1), "past the end");
  EXPECT_REFUSED(LayoutError, borrow(bytes, kF32, 3, kMax64), "past the end");
  EXPECT_REFUSED(LayoutError, borrow(bytes, kF32, 2, -1, 1), "negative");
  EXPECT_REFUSED(LayoutError, borrow(bytes, kF32, {2, 3}, 1), "one stride for each dim");
  EXPECT_REFUSED(LayoutError, borrow(bytes.subspan(1), kF32, 2, 1), "not aligned");
}

TEST(OutsideMemory, IsKeptByViewsAndByTheGraph) {
  std::array<float, 2> memory = {3, 4};
  int deleted = 0;
  const Tensor w = set_requires_grad(ones({}));
  const Tensor y = [&] {
    const Buffer buffer = Buffer::wrap({}, memory.data(), sizeof memory, [&](void*) { ++deleted; });
    return w * select(from_buffer(buffer, kF32, 2, 1), 0, 1);
  }();
  EXPECT_EQ(deleted, 0);
  backward(y);
  EXPECT_EQ(show(*grad(w)), "f32 [] 4");
  EXPECT_EQ(deleted, 1);
}

TEST(OutsideMemory, WrappedTwiceIsStillSeenToOverlap) {
  std::array<float, 4> memory = {1, 2, 3, 4};
  const auto bytes = std::as_writable_bytes(std::span(memory));
  add_(borrow(bytes, kF32, 3, 1, 1), borrow(bytes, kF32, 3, 1));
  EXPECT_EQ(memory, (std::array<float, 4>{1, 3, 5, 7}));
}

TEST(OutsideMemory, MayHoldAnyByteForTrue) {
  std::array<std::uint8_t, 3> memory = {0, 2, 255};
  const Tensor flags = borrow(std::as_writable_bytes(std::span(memory)), kBool, 3, 1);
  EXPECT_EQ(show(sum(flags)), "i64 [] 2");
  EXPECT_EQ(to_vector<bool>(flags), (std::vector{false, true, true}));
}

TEST(Devices, CopiesConvertAndCrossBetweenAnyTwo) {
  const Tensor first = to(counting({2, 2}), Device::simulated(0));
  const Tensor second = zeros({2, 2}, kI32, Device::simulated(1));
  copy_(transpose(second, 0, 1), first);
  EXPECT_EQ(show(second), "i32 [2,2] 0 2 1 3");
  EXPECT_EQ(show(copy_(zeros({2, 2}), select(second, 1, 1))), "f32 [2,2] 2 3 2 3");
  EXPECT_REFUSED(DeviceError, first + second, "simulated:0 and simulated:1");
  EXPECT_REFUSED(DeviceError, exp(first, out(zeros({2, 2}))), "different devices");
}

TEST(Devices, CudaHoldsTensorsAndRefusesToComputeOnThem) {
  if (const std::string why = why_unavailable(Device::cuda()); !why.empty()) {
    EXPECT_THROW(zeros(1, kF32, Device::cuda()), DeviceError);
    GTEST_SKIP() << why;
  }
  const Tensor x = to(counting(3), Device::cuda());
  EXPECT_EQ(show(x), "f32 [3] 0 1 2");
  EXPECT_REFUSED(DeviceError, exp(x), "exp: this device holds and copies memory");
}

}  // namespace
}  // namespace strain

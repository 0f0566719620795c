#include "strain/tensor/dlpack.h"

#include <array>
#include <cstddef>
#include <functional>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

TEST(DLPack, ExportDescribesTheLayoutAndKeepsTheMemory) {
  DLManagedTensor* const managed = to_dlpack(slice(transpose(counting({2, 3}), 0, 1), 0, 1));
  const DLTensor& exported = managed->dl_tensor;
  EXPECT_EQ(exported.device.device_type, kDLCPU);
  EXPECT_EQ(exported.dtype.code, kDLFloat);
  EXPECT_EQ(exported.dtype.bits, 32);
  EXPECT_EQ(std::vector(exported.shape, exported.shape + exported.ndim), (std::vector{2L, 2L}));
  EXPECT_EQ(std::vector(exported.strides, exported.strides + 2), (std::vector{1L, 3L}));
  EXPECT_EQ(static_cast<const float*>(exported.data)[3], 4);
  managed->deleter(managed);
  EXPECT_REFUSED(DeviceError, to_dlpack(zeros(1, kF32, Device::simulated())), "to the CPU first");
}

TEST(DLPack, ARoundTripSharesTheVersionCounter) {
  const Tensor x = counting(2);
  fill_(from_dlpack(to_dlpack(x)), 7);
  EXPECT_EQ(show(x), "f32 [2] 7 7");
  EXPECT_EQ(x.version(), 1U);
}

TEST(DLPack, EveryDTypeCrossesInBothDirections) {
  for (const DType dtype : {kBool, kU8, kI8, kI32, kI64, kF16, kBF16, kF32, kF64}) {
    const Tensor x = counting({2, 2}, dtype);
    DLManagedTensor* const exported = to_dlpack(x);
    DLManagedTensor foreign{exported->dl_tensor, nullptr, nullptr};
    EXPECT_EQ(bits(from_dlpack(&foreign)), bits(x));
    exported->deleter(exported);
  }
}

/// A tensor as another library would offer it.
struct Offer {
  std::array<std::int32_t, 7> memory = {9, 0, 1, 2, 3, 4, 5};
  std::array<std::int64_t, 2> shape = {2, 3};
  std::array<std::int64_t, 2> strides = {1, 2};
  int deleted = 0;
  DLManagedTensor managed{
      {memory.data(), {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape.data(), strides.data(), 4},
      this,
      [](DLManagedTensor* self) { ++static_cast<Offer*>(self->manager_ctx)->deleted; }};
};

TEST(DLPack, ImportCallsTheDeleterOnceAfterTheLastView) {
  Offer offer;
  std::optional<Tensor> row = select(from_dlpack(&offer.managed), 0, 1);
  EXPECT_EQ(show(*row), "i32 [3] 1 3 5");
  EXPECT_EQ(offer.deleted, 0);
  row.reset();
  EXPECT_EQ(offer.deleted, 1);
}

TEST(DLPack, ImportTakesAbsentAndMeaninglessStrides) {
  Offer offer;
  offer.shape = {1, 3};
  offer.strides = {-5, 2};
  EXPECT_EQ(show(from_dlpack(&offer.managed)), "i32 [1,3] 0 2 4");
  offer.managed.dl_tensor.strides = nullptr;
  EXPECT_EQ(show(from_dlpack(&offer.managed)), "i32 [1,3] 0 1 2");
  offer.shape = {0, 3};
  offer.managed.dl_tensor.data = nullptr;
  EXPECT_EQ(show(from_dlpack(&offer.managed)), "i32 [0,3]");
  EXPECT_EQ(offer.deleted, 3);
}

TEST(DLPack, ARefusedImportStaysTheCallers) {
  const auto refusal = [](void (*damage)(DLTensor&)) {
    Offer offer;
    damage(offer.managed.dl_tensor);
    const std::string message = thrown<Error>([&] { from_dlpack(&offer.managed); });
    return offer.deleted == 0 ? message : "(the deleter was called)";
  };
  EXPECT_THAT(refusal([](DLTensor& t) { t.dtype.bits = 16; }), HasSubstr("no such dtype"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.dtype.lanes = 4; }), HasSubstr("no such dtype"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.device.device_type = kDLMetal; }), HasSubstr("only CPU"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.ndim = -1; }), HasSubstr("not valid"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.shape[0] = -2; }), HasSubstr("negative"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.strides[0] = -1; }), HasSubstr("negative"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.strides[0] = kMax64; }), HasSubstr("past the end"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.byte_offset = 1; }), HasSubstr("not aligned"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.data = nullptr; }), HasSubstr("null"));
  EXPECT_REFUSED(ValueError, from_dlpack(nullptr), "null");
}

static_assert(offsetof(DLManagedTensorVersioned, deleter) == 16 &&
                  offsetof(DLManagedTensorVersioned, flags) == 24 &&
                  offsetof(DLManagedTensorVersioned, dl_tensor) == 32,
              "the layout of DLPack 1");

/// A [2,2] matrix of floats, as another library would offer it in the versioned form.
struct VersionedOffer {
  explicit VersionedOffer(std::uint64_t flags) { managed.flags = flags; }

  std::array<float, 4> memory = {1, 2, 3, 4};
  std::array<std::int64_t, 2> shape = {2, 2};
  int deleted = 0;
  DLManagedTensorVersioned managed{
      {1, 0},
      this,
      [](DLManagedTensorVersioned* self) {
        ++static_cast<VersionedOffer*>(self->manager_ctx)->deleted;
      },
      0,
      {memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0}};
};

constexpr std::uint64_t kReadOnly = DLPACK_FLAG_BITMASK_READ_ONLY;

TEST(VersionedDLPack, AnImportOfAnyMinorVersionIsWrittenWhereItLies) {
  VersionedOffer offer(2);  // The producer made a copy for us.
  offer.managed.version.minor = 99;
  from_dlpack_versioned(&offer.managed) += 1;
  EXPECT_EQ(offer.memory, (std::array<float, 4>{2, 3, 4, 5}));
  EXPECT_EQ(offer.deleted, 1);
}

TEST(VersionedDLPack, AnotherMajorVersionIsRefusedAndStaysTheCallers) {
  VersionedOffer offer(0);
  offer.managed.version = {2, 1};
  EXPECT_REFUSED(ValueError, from_dlpack_versioned(&offer.managed), "version: 2.1");
  EXPECT_EQ(offer.deleted, 0);
  EXPECT_REFUSED(ValueError, from_dlpack_versioned(nullptr), "null");
}

TEST(VersionedDLPack, EveryWriteToAReadOnlyImportIsRefused) {
  const Tensor other = ones({2, 2});
  const Tensor index = zeros({2, 2}, kI64);
  const std::function<void(const Tensor&)> writes[] = {
      [&](const Tensor& x) { x += 1; },
      [&](const Tensor& x) { fill_(x, 0); },
      [&](const Tensor& x) { copy_(x, other); },
      [&](const Tensor& x) { exp(other, out(x)); },
      [&](const Tensor& x) { mm(other, other, out(x)); },
      [&](const Tensor& x) { cat(chunk(other, 2), 0, out(x)); },
      [&](const Tensor& x) { scatter_(x, 0, index, other); },
      [&](const Tensor& x) { neg_(select(transpose(x, 0, 1), 0, 1)); },
      [&](const Tensor& x) { neg_(as_strided(detach(x), 2, 1)); },
      [&](const Tensor& x) { neg_(chunk(contiguous(x), 2)[1]); },
      [&](const Tensor& x) { neg_(from_dlpack_versioned(to_dlpack_versioned(x))); },
      [&](const Tensor& x) { x.mutable_data<float>()[0] = 0; },
      [&](const Tensor& x) { nn::assign({{"a", other}, {"x", x}}, {{"a", x}, {"x", other}}); },
      [&](const Tensor& x) {
        backward(sum(set_requires_grad(x)));
        nn::SGD({{"x", x}}).step();
      }};
  for (const auto& write : writes) {
    SCOPED_TRACE(&write - writes);
    VersionedOffer offer(kReadOnly);
    const Tensor x = from_dlpack_versioned(&offer.managed);
    EXPECT_REFUSED(ValueError, write(x), "the destination is read-only");
    EXPECT_EQ(show(x), "f32 [2,2] 1 2 3 4");
    EXPECT_EQ(x.version(), 0U);
    EXPECT_EQ(show(other), "f32 [2,2] 1 1 1 1");
  }
}

TEST(VersionedDLPack, WhatIsComputedFromAReadOnlyImportIsWritable) {
  VersionedOffer offer(kReadOnly);
  const Tensor x = from_dlpack_versioned(&offer.managed);
  EXPECT_EQ(describe(x), "f32 [2,2], read-only");
  for (const Tensor& result : {clone(x), x * 1, roll(x, 0), sum(unsqueeze(x, 0), 0)}) {
    EXPECT_EQ(show(neg_(result)), "f32 [2,2] -1 -2 -3 -4");
  }
}

TEST(VersionedDLPack, AReadOnlyImportThatBecomesAGradientIsCopied) {
  VersionedOffer offer(kReadOnly);
  const Function outside = {
      "outside", [](const std::vector<Tensor>& inputs) { return inputs[0]; },
      [&](const Tensor&, const std::vector<Tensor>&, const Tensor&) {
        return std::vector<std::optional<Tensor>>{from_dlpack_versioned(&offer.managed)};
      }};
  const Tensor w = set_requires_grad(ones({2, 2}));
  backward(sum(apply_function(outside, {w}) + w));
  EXPECT_EQ(show(*grad(w)), "f32 [2,2] 2 3 4 5");
  zero_grad(w);
  backward(sum(apply_function(outside, {w})));
  EXPECT_EQ(show(neg_(*grad(w))), "f32 [2,2] -1 -2 -3 -4");
  EXPECT_EQ(offer.memory, (std::array<float, 4>{1, 2, 3, 4}));
}

TEST(VersionedDLPack, AnExportIsReadOnlyIfAskedOrIfItsTensorIs) {
  const auto flags_of = [](DLManagedTensorVersioned* managed) {
    EXPECT_EQ(managed->version.major, 1U);
    const std::uint64_t flags = managed->flags;
    managed->deleter(managed);
    return flags;
  };
  const Tensor x = counting(2);
  EXPECT_EQ(flags_of(to_dlpack_versioned(x)), 0U);
  EXPECT_EQ(flags_of(to_dlpack_versioned(x, Access::kReadOnly)), kReadOnly);

  const Tensor back = from_dlpack_versioned(to_dlpack_versioned(x, Access::kReadOnly));
  EXPECT_EQ(flags_of(to_dlpack_versioned(select(back, 0, 1))), kReadOnly);
  EXPECT_REFUSED(ValueError, to_dlpack(back), "cannot say that a tensor is read-only");
  fill_(x, 7);
  EXPECT_EQ(show(back), "f32 [2] 7 7");
  EXPECT_EQ(back.version(), 1U);
}

TEST(DLPack, ACudaImportIsReadAfterItsProducerHasWritten) {
  const Device device = Device::cuda();
  if (const std::string why = why_unavailable(device); !why.empty()) GTEST_SKIP() << why;
  VersionedOffer offer(0);
  const auto producer = driver_of(device)->create_stream();
  const auto produce = [&](void* to) {
    producer->copy(to, offer.memory.data(), sizeof offer.memory, CopyKind::kHostToDevice);
  };
  DLTensor& offered = offer.managed.dl_tensor;
  offered.device = {kDLCUDA, 0};
  offered.data = device_malloc(device, sizeof offer.memory);
  produce(offered.data);
  EXPECT_EQ(show(from_dlpack_versioned(&offer.managed)), "f32 [2,2] 1 2 3 4");
  device_free(device, offered.data);

  DLManagedTensor* const lent = to_dlpack(zeros(4, kF32, device));
  produce(lent->dl_tensor.data);
  EXPECT_EQ(show(from_dlpack(lent)), "f32 [4] 1 2 3 4");
}

}  // namespace
}  // namespace strain

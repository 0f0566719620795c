// A write to a temporary reaches the elements that it names, or is refused.

#include <type_traits>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

/// `Made` is what a call gives. A named copy of it takes a new value, and the call itself does not.
template <class Made, class Named = std::remove_cvref_t<Made>>
constexpr bool kTakesValuesOnlyOnceNamed =
    !std::is_assignable_v<Made, Named> && !std::is_assignable_v<Made, const Named&> &&
    std::is_assignable_v<Named&, Named> && std::is_assignable_v<Named&, const Named&>;

#define ONLY_ONCE_NAMED(call) static_assert(kTakesValuesOnlyOnceNamed<decltype(call)>)

[[maybe_unused]] void assignments(const Tensor& x, const nn::Linear& layer) {
  ONLY_ONCE_NAMED(select(x, 0, 0));
  ONLY_ONCE_NAMED(reshape(x, -1));
  ONLY_ONCE_NAMED(chunk(x, 2)[0]);
  ONLY_ONCE_NAMED((sort(x).values));
  ONLY_ONCE_NAMED(grad(x));
  ONLY_ONCE_NAMED(*grad(x));
  ONLY_ONCE_NAMED(x.device());
  ONLY_ONCE_NAMED(x.shape());
  ONLY_ONCE_NAMED(layer.parameters());
  ONLY_ONCE_NAMED(layer.parameters().at("weight"));
  ONLY_ONCE_NAMED(layer.parameters().find("weight"));
  ONLY_ONCE_NAMED(current_stream(x.device()));
  ONLY_ONCE_NAMED(current_stream(x.device()).record());
  ONLY_ONCE_NAMED(Buffer::allocate(x.device(), 1));
}

static_assert(!std::is_assignable_v<MaybeCopy, Tensor> && std::is_assignable_v<MaybeCopy&, Tensor>);
static_assert(!std::is_assignable_v<Tensor, MaybeCopy> && std::is_assignable_v<Tensor&, MaybeCopy>);

template <class T>
concept TakesASum = requires { std::declval<T>() += 1; };
static_assert(TakesASum<Tensor> && !TakesASum<MaybeCopy> && !TakesASum<const MaybeCopy>);

template <class T>
concept TakesAName = requires(const Tensor& x) { std::declval<T>().add("x", x); };
static_assert(TakesAName<nn::Parameters&> && !TakesAName<nn::Parameters>);

TEST(CompoundAssignment, ToATemporaryViewWritesThrough) {
  const Tensor x = counting({2, 2});
  select(x, 0, 0) += 10;
  chunk(x, 2, 1)[1] *= 2;
  detach(x) -= 1;
  contiguous(x) /= 2;
  EXPECT_EQ(show(x), "f32 [2,2] 4.5 10.5 0.5 2.5");

  const Tensor w = set_requires_grad(ones(1));
  backward(w * 4);
  *grad(w) *= 0.5;
  EXPECT_EQ(show(*grad(w)), "f32 [1] 2");
}

TEST(CompoundAssignment, ToATemporaryCopyIsRefused) {
  const Tensor x = counting({2, 2});
  EXPECT_REFUSED(ValueError, index_select(x, 0, i64({1})) += 1,
                 "operator+=: the left side is a temporary copy");
  EXPECT_REFUSED(ValueError, contiguous(transpose(x, 0, 1)) -= 1, "from contiguous at " + here());
  EXPECT_REFUSED(ValueError, to(x, kF64) *= 2, "the write would be lost");
  EXPECT_REFUSED(ValueError, flip(x, 0) /= 2, "the write would be lost");
  EXPECT_REFUSED(ValueError, gather(x, 0, i64({1}, {1, 1})) += 1, "the write would be lost");
  EXPECT_REFUSED(ValueError, roll(x, 1) += 1, "the write would be lost");
}

TEST(CompoundAssignment, ToAPlainlyNewTensorGivesIt) {
  EXPECT_EQ(show((clone(counting(2)) += 1) *= 2), "f32 [2] 2 4");
}

}  // namespace
}  // namespace strain

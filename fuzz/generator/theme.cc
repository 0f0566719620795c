#include "fuzz/generator/theme.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "fuzz/model/fill.h"
#include "fuzz/ops/statements.h"

namespace strain::fuzz {
namespace {

std::int64_t tiny_size(Random& random) {
  return random.percent(3) ? 0 : random.pick<std::int64_t>({1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6});
}

/// A power of two, or a little to either side of it.
std::int64_t near_power(Random& random, std::int64_t least, std::int64_t greatest) {
  const std::int64_t power = std::int64_t{1} << random.between(least, greatest);
  return power + (random.percent(70) ? random.between(-1, 1) : random.between(2, power / 4 + 2));
}

Scalar scalar_of(Real value, DType dtype) {
  if (dtype == DType::boolean) return value != 0;
  if (is_floating(dtype)) return static_cast<double>(value);
  return static_cast<std::int64_t>(value);
}

std::string_view draw_fill(Random& random, bool wild) {
  if (wild) return random.percent(12) ? "edges" : random.pick({"special", "special", "wide"});
  if (random.percent(4)) return "clustered";
  if (random.percent(5)) return "decimals";
  // Small integers come most often, since sums of them are exact in any order.
  return random.pick({"ints", "ints", "ints", "ints", "arange", "uniform", "normal", "positive",
                      "positive", "nonzero"});
}

}  // namespace

Theme Theme::draw(Random& random, bool engine_has_gradients) {
  Theme theme{};
  const std::int64_t roll = random.below(1000);
  theme.scale = roll < 7     ? Scale::large
                : roll < 10  ? Scale::tiled
                : roll < 60  ? Scale::blocked
                : roll < 270 ? Scale::vector
                             : Scale::tiny;
  theme.gradients = engine_has_gradients && theme.scale != Scale::tiled &&
                    random.percent(theme.is_big() ? 15 : 38);
  const bool floats = theme.gradients || random.percent(theme.is_big() ? 85 : 65);
  if (!floats) {
    theme.dtype = random.pick({DType::i32, DType::i32, DType::i64, DType::i64, DType::u8,
                               DType::boolean, DType::i8, DType::i16});
  } else if (!theme.gradients && random.percent(3)) {
    theme.dtype = random.pick({DType::f8e4m3, DType::f8e5m2});
  } else if (random.percent(theme.is_big() ? 45 : 28)) {
    theme.dtype = random.pick({DType::f16, DType::bf16});
  } else {
    theme.dtype = random.pick({DType::f32, DType::f32, DType::f64});
  }
  // One NaN in a long reduction or a gradient leaves little to check.
  const bool is_tame = random.percent(theme.gradients || theme.is_big() ? 85 : 45);
  theme.wildness = is_tame ? 0 : random.pick({25, 60, 100});
  if (random.percent(30)) {
    theme.family = static_cast<Family>(
        random.between(static_cast<int>(Family::views), static_cast<int>(Family::quantized)));
  } else if (theme.is_big() && random.percent(50)) {
    theme.family = random.pick({Family::reductions, Family::reductions, Family::linear});
  }
  if (random.percent(theme.family == Family::nn ? 35 : 15))
    theme.order = random.pick({Order::row_major, Order::channels_last});
  return theme;
}

std::int64_t Theme::size(Random& random) const {
  if (scale == Scale::plain) return random.between(2, 4);
  if (length > 0 && random.percent(35)) return length;
  if (length > 0) return std::max<std::int64_t>(tiny_size(random), 1);
  if (scale == Scale::tiled)
    return random.percent(15) ? random.between(1, 3)
                              : near_power(random, 5, random.pick({7, 8, 8, 10}));
  if (scale == Scale::tiny || random.percent(scale == Scale::blocked ? 25 : 55))
    return tiny_size(random);
  // Not every tile is a power of two wide.
  if (random.percent(25)) return random.between(7, scale == Scale::vector ? 33 : 100);
  if (scale == Scale::vector) return near_power(random, 3, random.percent(70) ? 5 : 7);
  if (scale == Scale::blocked)
    return random.percent(50) ? near_power(random, 4, 6) : near_power(random, 6, 10);
  return near_power(random, 5, 9);
}

Shape Theme::shape(Random& random, int min_rank, int max_rank) const {
  int usual = scale == Scale::large     ? random.pick({1, 1, 2, 2, 2, 3})
              : scale == Scale::blocked ? random.pick({1, 2, 2, 2, 2, 3})
              : scale == Scale::tiled   ? random.pick({2, 2, 2, 3})
                                        : random.pick({0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5});
  // An engine keeps only so many dims in a small vector or a table of kernels.
  if (usual == 5 && random.percent(30)) usual = random.pick({6, 7, 7, 8});
  Shape shape(usual < min_rank || usual > max_rank
                  ? random.between(min_rank, std::min(max_rank, min_rank + 1))
                  : usual);
  std::int64_t room = max_elements() / (scale == Scale::blocked ? 2 : 4);
  for (std::int64_t& dim : shape) {
    const bool is_long =
        &dim == shape.data() && (length > 0 || (scale == Scale::large && random.percent(75)));
    dim = !is_long     ? size(random)
          : length > 0 ? length
                       : near_power(random, random.percent(50) ? 15 : 8, 16);
    if (shape.size() > 5) dim = std::min<std::int64_t>(dim, random.between(1, 3));
    if (dim > room && !is_long) {
      dim = random.between(
          1, std::clamp<std::int64_t>(room, 1,
                                      scale == Scale::blocked || scale == Scale::tiled ? 40 : 3));
    }
    room /= std::max<std::int64_t>(dim, 1);
  }
  random.shuffle(shape);
  return shape;
}

Placement Theme::placement(Random& random, const Shape& shape, bool may_overlap) const {
  if (order == Order::any) return draw_placement(random, shape, may_overlap);
  if (order == Order::row_major || shape.size() < 3) return {contiguous_strides(shape)};
  Shape stored = shape;
  std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
  Ints strides = contiguous_strides(stored);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return {std::move(strides)};
}

std::int64_t Theme::max_elements() const {
  constexpr std::array<std::int64_t, 6> kMost = {400, 1200, 12'000, 280'000, 280'000, 400};
  return std::max(kMost[static_cast<std::size_t>(scale)],
                  std::min<std::int64_t>(32 * length, 280'000));
}

std::int64_t Theme::max_work() const {
  constexpr std::array<std::int64_t, 6> kMost = {4000, 10'000, 40'000, 600'000, 600'000, 4000};
  return std::max(kMost[static_cast<std::size_t>(scale)],
                  std::min<std::int64_t>(128 * length, 600'000));
}

void Theme::draw_data(Random& random, DType of, std::int64_t elements, Instruction& tensor,
                      std::string_view fill) const {
  for (const char* key : kDataKeys) tensor.erase(key);
  const bool wild = !fill.empty() || random.percent(wildness);
  if (elements == 0) return;
  if (scale == Scale::tiled) {
    tensor.set("fill", "ints");
    return tensor.set("seed", random.below(1000));
  }
  if (fill.empty() && random.percent(wild || scale == Scale::large ? 20 : 5)) {
    return tensor.set("value",
                      value_of(wild ? draw_scalar(random, of)
                                    : scalar_of(static_cast<Real>(random.between(1, 3)), of)));
  }
  if (!wild && (is_big() || length > 0) && random.percent(10)) fill = "spikes";
  const bool is_long = scale == Scale::large || length > 4096;
  if (fill.empty() && !wild && is_long && is_floating(of) && random.percent(55)) {
    // A long sum is judged exactly if its terms are whole. With no signs, its parts also outgrow a
    // short dtype.
    tensor.set("fill", "ints");
    tensor.set("high", random.between(2, 4));
    return tensor.set("seed", random.below(1000));
  }
  if (fill.empty()) fill = draw_fill(random, wild);
  if (elements <= 4 && (wild || fill == "ints")) {
    // A reader of a finding then sees the values.
    List values;
    for (std::int64_t at = 0; at < elements; ++at)
      values.push_back(scalar_of(fill_named(fill)(random, of, {{elements}, at}), of));
    return tensor.set("values", std::move(values));
  }
  tensor.set("fill", std::string(fill));
  if (fill != "arange") tensor.set("seed", random.below(1000));
}

Shape long_lanes(Random& random, int min_rank) {
  Shape shape = {near_power(random, 12, 15)};
  if (min_rank > 1 || random.percent(40))
    shape.insert(random.percent(75) ? shape.begin() : shape.end(), random.between(1, 2));
  return shape;
}

Scalar draw_scalar(Random& random, DType dtype) {
  // An optimiser folds away what it takes for the identity of an op.
  if (random.percent(15))
    return scalar_of(random.pick<Real>({0, 1, is_floating(dtype) ? -0.0L : 0}), dtype);
  if (is_floating(dtype) && random.percent(25)) return random.between(-3, 3);
  const std::string_view fill = random.pick<std::string_view>(
      {"special", "special", "special", "special", "nonzero", "wide", "edges"});
  return scalar_of(fill_named(fill)(random, dtype, {{}, 0}), dtype);
}

Scalar draw_foldable(Random& random, DType dtype) {
  const Real value = random.pick<Real>({0, 0, 0, 1, 1, 1, 1, -1, 2, 2, 0.5L});
  if (value < 0 && format_of(dtype).lowest == 0) return scalar_of(1, dtype);
  // Whole numbers are mostly written as integers, whatever the tensor holds.
  const bool is_integer = value != 0.5L && dtype != DType::boolean && random.percent(60);
  return scalar_of(value, is_integer ? DType::i64 : dtype);
}

Placement draw_placement(Random& random, const Shape& shape, bool may_overlap) {
  Placement placement{contiguous_strides(shape), random.percent(12) ? random.between(1, 9) : 0};
  if (shape.empty() || random.percent(45)) return placement;
  if (may_overlap && shape.size() > 2 && random.percent(4)) return expanded_vector(random, shape);

  // The dims, from the one whose stride is least.
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const bool permuted = shape.size() > 1 && random.percent(60);
  if (permuted && shape.size() >= 4 && random.percent(40)) {
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);  // Channels last.
  } else if (permuted) {
    random.shuffle(order);
  }
  std::int64_t stride = 1;
  const std::size_t gapped = !permuted || random.percent(30) ? random.among(order) : shape.size();
  for (const std::size_t dim : order) {
    if (dim == gapped) {
      // A column of a matrix has a cache line for each element.
      const bool is_wide = wide_count(shape) < 1100 && random.percent(20);
      stride = is_wide              ? stride * random.between(3, 33)
               : random.percent(50) ? 2 * stride
                                    : stride + random.between(1, 2);
    }
    // The stride of a dim of size 1 means nothing, and may be anything.
    placement.strides[dim] = shape[dim] == 1 && random.percent(40) ? random.between(0, 9) : stride;
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  if (may_overlap && random.percent(20)) {
    // With a stride that is one less, a dim just reaches into those inside it.
    std::int64_t& lowered = random.among(placement.strides);
    lowered = random.pick<std::int64_t>({0, 0, 0, 1, std::max<std::int64_t>(lowered - 1, 0)});
  }
  return placement;
}

Placement expanded_vector(Random& random, const Shape& shape) {
  Placement placement{Ints(shape.size())};
  random.among(placement.strides) = 1;
  return placement;
}

void set_placement(const Placement& placement, const Shape& shape, Instruction& tensor) {
  tensor.erase("strides");
  tensor.erase("offset");
  // They read best straight after the dtype and the shape.
  auto next =
      tensor.attributes.begin() + std::min<std::ptrdiff_t>(2, std::ssize(tensor.attributes));
  if (placement.offset != 0) next = tensor.attributes.insert(next, {"offset", placement.offset});
  if (placement.strides != contiguous_strides(shape)) {
    tensor.attributes.insert(next, {"strides", list_of(placement.strides)});
  }
}

}  // namespace strain::fuzz

// The ops on quantised tensors, as ops on their bytes and scales. An engine could not refuse bytes
// that mean something else, so a line with such operands is not run.

#include <algorithm>

#include "fuzz/model/blocks.h"
#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

std::uint8_t byte_of(const Number& x) { return static_cast<std::uint8_t>(integer_of(x)); }

/// A weight, with the two parts that an engine may multiply and sum apart.
struct Parts {
  Number scaled;
  Number offset;
};

/// Fills the result with the products of the rows of `inputs` and those of `weights`.
void multiply_rows(Evaluation& e, const Math& m, const Numbers& inputs,
                   const std::vector<Parts>& weights, std::int64_t depth) {
  const std::int64_t outputs = std::ssize(weights) / depth;
  Numbers terms;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    terms.clear();
    for (std::int64_t k = 0; k < depth; ++k) {
      const Number& x = inputs[at / outputs * depth + k];
      const Parts& weight = weights[at % outputs * depth + k];
      terms.push_back(m.mul(x, weight.scaled));
      if (!weight.offset.is_zero()) terms.push_back(m.mul(x, weight.offset));
    }
    // A scale may be applied to a partial sum, which hides a zero from an infinity.
    e.out[0][at] =
        std::ranges::all_of(terms, &Number::is_finite) ? m.sum(terms) : Number::unknown();
  }
}

void add_product(const Line& line, Plan& plan, std::int64_t outputs, std::int64_t depth) {
  Shape shape = line[0].shape;
  try_only_if(
      !shape.empty() && shape.back() == depth && depth > 0 && outputs > 0 && count(shape) > 0,
      "the inner sizes differ, or a factor is empty");
  shape.back() = outputs;
  plan.add(line[0].dtype, shape);
  plan.work = count(shape) * depth;
}

const BlockFormat& format_in(const Line& line) {
  return *std::ranges::find(kBlockFormats, line.args.word("format"), &BlockFormat::name);
}

/// How many weights each row of operand `k` holds.
std::int64_t depth_of_blocks(const Line& line, std::size_t k, Plan& plan) {
  const BlockFormat& format = format_in(line);
  try_only_if(line[k].dtype == DType::i8 && line[k].rank() == 2 && line[k].count() > 0 &&
                  line[k].shape[1] % format.bytes == 0,
              "the blocks are not a matrix of i8, with whole blocks in each row");
  try_only_if(!line.any_requires_grad(), "a quantised op has no gradient");
  plan.unconverted |= std::uint64_t{1} << k;
  return line[k].shape[1] / format.bytes * format.weights;
}

std::vector<Parts> weights_of_blocks(const Evaluation& e, std::span<const Number> stored) {
  const BlockFormat& format = format_in(e.line);
  std::vector<std::uint8_t> bytes(stored.size());
  std::ranges::transform(stored, bytes.begin(), byte_of);
  std::vector<Parts> weights;
  for (std::size_t start = 0; start < bytes.size(); start += format.bytes) {
    for (int at = 0; at < format.weights; ++at) {
      const Weight weight = format.weight(std::span(bytes).subspan(start, format.bytes), at);
      // Formats differ from their kernels on a scale that is no number, or is out of range.
      const bool is_plain = std::fabs(weight.scaled) + std::fabs(weight.offset) < 0x1p126;
      weights.push_back({is_plain ? e.math.round({weight.scaled}, 2) : Number::unknown(),
                         e.math.round({-weight.offset})});
    }
  }
  return weights;
}

/// What is left of a block that is rounded to 255 levels of its largest size, under a scale in f16.
void quantize_block(std::span<Number> block) {
  Real largest = 0;
  for (const Number& x : block) largest = std::max(largest, x.is_finite() ? x.size() : HUGE_VALL);
  const Real scale = largest / 127;
  const bool is_in_range = scale == 0 || (scale >= format_of(DType::f16).min_normal &&
                                          scale <= format_of(DType::f16).max);
  const auto is_level = [&](const Number& x) {
    return x.is_exact() && std::fmod(Real{x.value}, scale) == 0;
  };
  if (is_in_range && (scale == 0 || (scale == std::exp2(std::logb(scale)) &&
                                     std::ranges::all_of(block, is_level))))
    return;
  for (Number& x : block)
    x = is_in_range ? widened(x, scale * 0.501L + x.size() * 0x1p-10L) : Number::unknown();
}

void block_linear_formula(Evaluation& e) {
  const std::int64_t length = format_in(e.line).weights;
  for (std::size_t start = 0; e.math.contract().narrows_factors && start < e.in[0].size();
       start += length)
    quantize_block(std::span(e.in[0]).subspan(start, length));
  multiply_rows(e, e.math, e.in[0], weights_of_blocks(e, e.in[1]), e.line[0].shape.back());
}

void block_rows_formula(Evaluation& e) {
  const Shape& table = e.line[0].shape;
  auto next = e.out[0].begin();
  for (const Number& entry : e.in[1]) {
    always_refuse_unless(entry.value >= 0 && entry.value < static_cast<Real>(table[0]),
                         "an index is out of range");
    for (const Parts& weight :
         weights_of_blocks(e, std::span(e.in[0]).subspan(integer_of(entry) * table[1], table[1])))
      *next++ = e.math.add(weight.scaled, weight.offset);
  }
}

/// Sets the format, and gives it with a number of blocks for each row.
std::pair<const BlockFormat&, std::int64_t> propose_format(Draft& d) {
  const BlockFormat& format = d.random().among(kBlockFormats);
  d.set("format", std::string(format.name));
  return {format, d.percent(50) ? 1 : d.between(2, format.weights > 32 ? 3 : 9)};
}

void propose_inputs(Draft& d, std::int64_t depth, DType dtype) {
  Shape shape(d.random().pick({1, 2, 2, 2, 3}), 1);
  for (std::int64_t& size : shape) size = d.percent(50) ? 1 : d.size_up_to(40);
  shape.back() = depth;
  d.percent(70) ? d.filled(shape, dtype, "full_scale") : d.shaped(shape, dtype);
}

/// How many weights each row of operand `k` holds. The scales follow it, and then any biases.
std::int64_t depth_of_groups(const Line& line, std::size_t k, Plan& plan) {
  const std::int64_t bits = line.args.integer("bits");
  const std::int64_t group = line.args.integer("group_size");
  try_only_if(bits >= 2 && bits <= 8 && group >= 8 && group <= 1024 && group % 8 == 0,
              "the bits are not from 2 to 8, or a group is not a multiple of 8 up to 1024");
  try_only_if(line[k].dtype == DType::u8 && line[k].rank() == 2 && line[k].count() > 0 &&
                  8 * line[k].shape[1] % (bits * group) == 0,
              "the levels are not a matrix of u8, with whole groups in each row");
  try_only_if(!line.any_requires_grad(), "a quantised op has no gradient");
  const std::int64_t depth = 8 * line[k].shape[1] / bits;
  for (std::size_t other = k + 1; other < line.operands.size(); ++other) {
    try_only_if(line[other].shape == Shape{line[k].shape[0], depth / group} &&
                    line[other].dtype == line[k + 1].dtype,
                "there is not one scale and one bias of one dtype for each group");
  }
  plan.unconverted |= std::uint64_t{1} << k;
  return depth;
}

std::vector<Parts> weights_of_groups(const Evaluation& e, std::size_t k) {
  const Math& m = e.math;
  const std::int64_t bits = e.line.args.integer("bits");
  const std::int64_t group = e.line.args.integer("group_size");
  std::vector<Parts> weights;
  for (std::int64_t at = 0; at * bits < 8 * std::ssize(e.in[k]); ++at) {
    std::int64_t level = 0;
    for (std::int64_t bit = at * bits; bit < (at + 1) * bits; ++bit)
      level += std::int64_t{byte_of(e.in[k][bit / 8]) >> bit % 8 & 1} << bit % bits;
    const Number& scale = e.in[k + 1][at / group];
    const Number middle = {-(std::int64_t{1} << (bits - 1))};
    weights.push_back({m.mul(scale, {level}),
                       e.in.size() > k + 2 ? e.in[k + 2][at / group] : m.mul(scale, middle)});
  }
  return weights;
}

void propose_groups(Draft& d, bool has_inputs) {
  const DType dtype = d.dtype();
  const auto bits = d.random().pick<std::int64_t>({2, 3, 4, 4, 4, 5, 6, 8, 8});
  const auto group = d.random().pick<std::int64_t>({16, 32, 32, 32, 64, 128});
  const Shape groups = {d.size_up_to(70), d.percent(50) ? 1 : d.between(2, 5)};
  d.set("bits", bits);
  d.set("group_size", group);
  if (has_inputs) propose_inputs(d, groups[1] * group, dtype);
  d.filled({groups[0], groups[1] * group * bits / 8}, DType::u8, "bytes");
  for (std::int64_t more = d.between(1, 2); more > 0; --more)
    d.percent(70) ? d.filled(groups, dtype, "ints") : d.shaped(groups, dtype);
}

/// For each element of the first operand, the number of its scale and of its zero point.
Positions scales_of(const Line& line) {
  Shape along(line[0].shape.size(), 1);
  if (line[1].rank() == 1) along[dim_of(line)] = line[1].count();
  return broadcast_sources(along, line[0].shape);
}

void per_axis_rule(const Line& line, Plan& plan, bool quantizes) {
  try_only_if(line[1].shape == line[2].shape &&
                  (line[1].rank() == 0 ||
                   (line[0].rank() > 0 && line[1].shape == Shape{line[0].shape[dim_of(line)]})),
              "there is not one scale and one zero point, or one for each index of the dim");
  try_only_if(kFloats.has(line[1].dtype) &&
                  (is_byte(line[2].dtype) || line[2].dtype == DType::i16) &&
                  line[0].dtype == line[quantizes ? 1 : 2].dtype,
              "the scale is not of the floats' dtype, or the zero point not of the levels'");
  try_only_if(!line.any_requires_grad(), "a quantised op has no gradient");
  plan.add(line[quantizes ? 2 : 1].dtype, line[0].shape);
  plan.compute = line[1].dtype;
  plan.unconverted = quantizes ? 0b100 : 0b101;
}

void quantize_formula(Evaluation& e) {
  const Math& m = e.math;
  const Format& levels = format_of(e.line[2].dtype);
  const Positions scales = scales_of(e.line);
  for (std::size_t at = 0; at < scales.size(); ++at) {
    const Number& scale = e.in[1][scales[at]];
    const Number ratio =
        m.stairs([](auto x) { return std::nearbyint(x); }, m.scale_down(e.in[0][at], scale));
    const auto level = [&](Real x) {
      return std::clamp(x + e.in[2][scales[at]].value, levels.lowest, levels.max);
    };
    const bool is_defined = ratio.is_known() && !std::isnan(ratio.value) && scale.low() > 0;
    e.out[0][at] =
        is_defined ? Number::between(level(ratio.low()), level(ratio.high())) : Number::unknown();
  }
}

void dequantize_formula(Evaluation& e) {
  const Positions scales = scales_of(e.line);
  for (std::size_t at = 0; at < scales.size(); ++at) {
    const Number steps = e.math.constant(e.in[0][at].value - e.in[2][scales[at]].value);
    e.out[0][at] = e.math.mul(steps, e.in[1][scales[at]]);
  }
}

void propose_per_axis(Draft& d, bool quantizes) {
  const DType levels = d.random().pick({DType::u8, DType::u8, DType::i8, DType::i8, DType::i16});
  const Shape shape = d.sizes(d.between(1, 4));
  const Tensor& x = quantizes ? d.any() : d.shaped(shape, levels);
  const DType dtype = quantizes ? x.dtype : d.dtype();
  const Shape scales =
      x.rank() > 0 && d.percent(40) ? Shape{x.shape[d.dim("dim", x.rank())]} : Shape();
  Ints powers(std::min<std::int64_t>(count(scales), 1024));
  for (std::int64_t& power : powers) power = std::int64_t{1} << d.between(0, 2);
  d.percent(50) ? d.listed(scales, dtype, powers) : d.filled(scales, dtype, "positive");
  d.filled(scales, levels, d.percent(50) ? "ints" : "uniform");
}

}  // namespace

std::vector<Op> quantized_ops() {
  Parameter format = {"format", Type::word, true};
  for (const BlockFormat& each : kBlockFormats) format.words.push_back(each.name);
  const std::vector<Parameter> grouping = {required("bits", Type::integer),
                                           required("group_size", Type::integer)};
  const Set<DType> narrow = {DType::f16, DType::bf16, DType::f32};
  return {
      {.name = "block_linear",
       .min_operands = 2,
       .parameters = {format},
       .dtypes = {DType::f32},
       .note = "`linear`, with a weight whose rows are ggml's blocks, as bytes of `i8`",
       .rule =
           [](const Line& line, Plan& plan) {
             add_product(line, plan, line[1].size(0), depth_of_blocks(line, 1, plan));
           },
       .formula = block_linear_formula,
       .propose =
           [](Draft& d) {
             const auto [chosen, blocks] = propose_format(d);
             propose_inputs(d, blocks * chosen.weights, DType::f32);
             d.filled({d.size_up_to(70), blocks * chosen.bytes}, DType::i8, chosen.name);
           }},
      {.name = "block_rows",
       .min_operands = 2,
       .parameters = {format},
       .dtypes = {DType::f32},
       .note = "`embedding`, with a table of such blocks and a vector of indices",
       .rule =
           [](const Line& line, Plan& plan) {
             const std::int64_t depth = depth_of_blocks(line, 0, plan);
             try_only_if(line[1].rank() == 1 && line[1].dtype == DType::i64,
                         "the indices are not a vector of i64");
             take_unconverted(line, 1, DType::i64, plan);
             plan.add(DType::f32, {line[1].count(), depth});
             plan.index_bound = line[0].shape[0];
           },
       .formula = block_rows_formula,
       .propose =
           [](Draft& d) {
             const auto [chosen, blocks] = propose_format(d);
             const std::int64_t rows = d.size_up_to(40);
             d.filled({rows, blocks * chosen.bytes}, DType::i8, chosen.name);
             d.index({d.size_up_to(40)}, rows);
           },
       .indexes = true},
      {.name = "group_linear",
       .min_operands = 3,
       .max_operands = 4,
       .parameters = grouping,
       .dtypes = narrow,
       .note = "`linear` of the input with the weight that `group_dequantize` makes of the other "
               "operands",
       .rule =
           [](const Line& line, Plan& plan) {
             const std::int64_t depth = depth_of_groups(line, 1, plan);
             try_only_if(line[2].dtype == line[0].dtype, "the scales are not of the input's dtype");
             add_product(line, plan, line[1].shape[0], depth);
           },
       .formula =
           [](Evaluation& e) {
             multiply_rows(e, e.math.wide(), e.in[0], weights_of_groups(e, 1),
                           e.line[0].shape.back());
           },
       .propose = [](Draft& d) { propose_groups(d, true); }},
      {.name = "group_dequantize",
       .min_operands = 2,
       .max_operands = 3,
       .parameters = grouping,
       .dtypes = narrow,
       .note = "Rows of `u8` that hold levels from the lowest bit on, the scales, the biases. A "
               "weight is scale × "
               "level + bias, or with no biases scale × (level − 2^(bits − 1))",
       .rule =
           [](const Line& line, Plan& plan) {
             const std::int64_t depth = depth_of_groups(line, 0, plan);
             plan.add(line[1].dtype, {line[0].shape[0], depth});
           },
       .formula =
           [](Evaluation& e) {
             std::ranges::transform(
                 weights_of_groups(e, 0), e.out[0].begin(),
                 [&](const Parts& weight) { return e.math.add(weight.scaled, weight.offset); });
           },
       .propose = [](Draft& d) { propose_groups(d, false); }},
      {.name = "quantize",
       .min_operands = 3,
       .parameters = {with_default("dim", Type::integer, 0)},
       .dtypes = narrow,
       .note = "ONNX's `QuantizeLinear`: the input, the scale, the zero point",
       .rule = [](const Line& line, Plan& plan) { per_axis_rule(line, plan, true); },
       .formula = quantize_formula,
       .propose = [](Draft& d) { propose_per_axis(d, true); },
       .rounds = true},
      {.name = "dequantize",
       .min_operands = 3,
       .parameters = {with_default("dim", Type::integer, 0)},
       .dtypes = narrow,
       .note = "ONNX's `DequantizeLinear`: the levels, the scale, the zero point",
       .rule = [](const Line& line, Plan& plan) { per_axis_rule(line, plan, false); },
       .formula = dequantize_formula,
       .propose = [](Draft& d) { propose_per_axis(d, false); }},
  };
}

}  // namespace strain::fuzz

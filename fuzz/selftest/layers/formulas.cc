#include "fuzz/selftest/layers/formulas.h"

#include "fuzz/ops/statistics.h"

namespace strain::fuzz::layers {
namespace {

using Vector = std::span<const Number>;

const Array* find(const Arrays& given, const std::string& name) {
  const auto found = given.find(name);
  return found == given.end() ? nullptr : &found->second;
}

/// The sum of terms that an engine may store on the way: as two products, and each with its bias.
Number total_of(const Math& m, const Numbers& terms) {
  Number total = m.wide().sum(terms);
  if (!total.is_finite()) return total;
  Real size = 0;
  for (const Number& term : terms) size += term.size();
  const Format& format = format_of(m.dtype());
  const Real error = total.radius + 2 * format.roundoff * size + 4 * format.tiny;
  total.radius = 2 * size < format.max ? Number::around(0, error).radius : HUGE_VAL;
  return m.round(total);
}

/// weight × x + bias.
struct Affine {
  const Array& weight;
  const Array* bias;

  /// The terms of one row, after `terms`.
  Numbers row(const Math& m, std::int64_t number, Vector x, Numbers terms = {}) const {
    for (std::size_t i = 0; i < x.size(); ++i) {
      terms.push_back(m.mul(weight.values[number * x.size() + i], x[i]));
    }
    if (bias != nullptr) terms.push_back(bias->values[number]);
    return terms;
  }

  Array of(const Math& m, const Array& input) const {
    const Shape outer(input.shape.begin(), input.shape.end() - 1);
    const std::int64_t width = input.shape.back();
    Array output{input.dtype, outer, {}};
    output.shape.push_back(weight.shape[0]);
    for (std::int64_t at = 0; at < count(outer); ++at) {
      for (std::int64_t number = 0; number < weight.shape[0]; ++number) {
        output.values.push_back(
            total_of(m, row(m, number, Vector(input.values).subspan(at * width, width))));
      }
    }
    return output;
  }
};

/// A sequence with its first two dims swapped if `swaps`.
Array swapped(const Array& sequence, bool swaps) {
  if (!swaps) return sequence;
  Array result{sequence.dtype, {sequence.shape[1], sequence.shape[0], sequence.shape[2]}};
  for_each_index(result.shape, [&](std::int64_t at, const Ints& index) {
    result.values[at] = sequence.at({index[1], index[0], index[2]});
  });
  return result;
}

/// The `width` elements that start at `index`.
Vector run_at(const Array& array, const Ints& index, std::int64_t width) {
  return Vector(array.values).subspan(flat_index(index, array.shape), width);
}

Numbers next_state(const Math& m, const Affine& of_input, const Affine& of_state, Vector x,
                   const Numbers& state) {
  const std::int64_t size = std::ssize(state);
  const auto gate = [&](std::int64_t row) {
    return m.apply(kSigmoid, total_of(m, of_state.row(m, row, state, of_input.row(m, row, x))));
  };
  Numbers next;
  for (std::int64_t unit = 0; unit < size; ++unit) {
    const std::int64_t row = 2 * size + unit;
    const Number recalled = m.mul(gate(unit), total_of(m, of_state.row(m, row, state)));
    const Number candidate = m.apply(kTanh, total_of(m, of_input.row(m, row, x, {recalled})));
    next.push_back(blend(m, candidate, state[unit], gate(size + unit)));
  }
  return next;
}

/// The third of a packed parameter that projects operand `which`.
Array third_of(const Array& packed, std::int64_t which) {
  const std::int64_t size = std::ssize(packed.values) / 3;
  const auto first = packed.values.begin() + which * size;
  Array third{packed.dtype, packed.shape, Numbers(first, first + size)};
  third.shape[0] /= 3;
  return third;
}

/// Gives [length, batch, embed_dim].
Array projected(const Math& m, const Arrays& given, std::int64_t which, bool batch_first) {
  const std::string name = std::array{"query", "key", "value"}[which];
  const Array* packed_weight = find(given, "in_proj_weight");
  const Array* packed_bias = find(given, "in_proj_bias");
  const Array weight = packed_weight != nullptr ? third_of(*packed_weight, which)
                                                : given.at(name.substr(0, 1) + "_proj_weight");
  const Array bias = packed_bias != nullptr ? third_of(*packed_bias, which) : Array();
  return Affine{weight, packed_bias != nullptr ? &bias : nullptr}.of(
      m, swapped(given.at(name), batch_first));
}

/// Adds a float mask's element to `terms`. True if a bool mask hides the key.
bool hides(const Array* mask, const Ints& index, Numbers& terms) {
  if (mask == nullptr) return false;
  // A mask with no dim for the heads takes the last two of the index.
  const Number& element = mask->at(Ints(index.end() - std::ssize(mask->shape), index.end()));
  if (mask->dtype == DType::boolean) return element.value != 0;
  terms.push_back(element);
  return false;
}

/// Softmax over the keys that have a score. The others get exactly 0.
Numbers weights_of(const Math& m, const std::vector<std::optional<Number>>& scores) {
  Numbers seen;
  for (const std::optional<Number>& score : scores) {
    if (score) seen.push_back(*score);
  }
  if (seen.empty() && !scores.empty()) m.mark_singular();
  softmax_in_place(m, seen);
  Numbers weights(scores.size(), seen.empty() ? Number::nan() : Number());
  for (std::size_t key = 0, next = 0; key < scores.size(); ++key) {
    if (scores[key]) weights[key] = seen[next++];
  }
  return weights;
}

}  // namespace

Number blend(const Math& m, const Number& from, const Number& to, const Number& weight) {
  return total_of(m, {from, m.mul(weight, to), m.neg(m.mul(weight, from))});
}

Array mse_formula(const Math& m, const Array& input, const Array& target,
                  std::string_view reduction) {
  Array losses = input;
  for (std::size_t at = 0; at < losses.values.size(); ++at) {
    const Number error = m.sub(input.values[at], target.values[at]);
    losses.values[at] = m.mul(error, error);
  }
  if (reduction == "none") return losses;
  const Number total = reduction == "sum" ? m.wide().sum(losses.values) : mean_of(m, losses.values);
  return {input.dtype, {}, {m.round(total)}};
}

Array linear_formula(const Math& m, const Arrays& given) {
  return Affine{given.at("weight"), find(given, "bias")}.of(m, given.at("input"));
}

std::string cell_suffix(std::int64_t layer, std::int64_t direction) {
  return "_l" + std::to_string(layer) + (direction == 1 ? "_reverse" : "");
}

std::vector<Array> gru_formula(const Math& m, const Arrays& given, const nn::GRUOptions& options) {
  Array sequence = swapped(given.at("input"), options.batch_first);
  const std::int64_t length = sequence.shape[0];
  const std::int64_t batch = sequence.shape[1];
  const std::int64_t size = given.at("weight_hh_l0").shape[1];
  const std::int64_t directions = options.bidirectional ? 2 : 1;
  const Array* first = find(given, "hidden");
  Array states =
      first != nullptr ? *first : Array{m.dtype(), {options.num_layers * directions, batch, size}};
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    Array output{m.dtype(), {length, batch, directions * size}};
    for_each_index({directions, batch}, [&](std::int64_t /*at*/, const Ints& index) {
      const std::int64_t direction = index[0];
      const std::int64_t item = index[1];
      const std::string suffix = cell_suffix(layer, direction);
      const Affine of_input{given.at("weight_ih" + suffix), find(given, "bias_ih" + suffix)};
      const Affine of_state{given.at("weight_hh" + suffix), find(given, "bias_hh" + suffix)};
      Number* const kept = &states.at({layer * directions + direction, item, 0});
      Numbers state(kept, kept + size);
      for (std::int64_t done = 0; done < length; ++done) {
        const std::int64_t step = direction == 0 ? done : length - 1 - done;
        state = next_state(m, of_input, of_state,
                           run_at(sequence, {step, item, 0}, sequence.shape[2]), state);
        std::copy(state.begin(), state.end(), &output.at({step, item, direction * size}));
      }
      std::copy(state.begin(), state.end(), kept);
    });
    sequence = std::move(output);
  }
  return {swapped(sequence, options.batch_first), states};
}

std::vector<Array> attention_formula(const Math& m, const Arrays& given, std::int64_t heads,
                                     bool batch_first, bool is_causal) {
  const Array queries = projected(m, given, 0, batch_first);
  const Array keys = projected(m, given, 1, batch_first);
  const Array values = projected(m, given, 2, batch_first);
  const std::int64_t width = queries.shape[2] / heads;
  const Number root = m.constant(std::sqrt(static_cast<Real>(width)));
  const Shape rows = {queries.shape[1], heads, queries.shape[0]};
  Array all_weights{m.dtype(), {rows[0], rows[1], rows[2], keys.shape[0]}, {}};
  Array mixed{m.dtype(), queries.shape};
  for_each_index(rows, [&](std::int64_t /*at*/, const Ints& index) {
    const auto [item, head, query] = std::tie(index[0], index[1], index[2]);
    std::vector<std::optional<Number>> scores(keys.shape[0]);
    for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
      Numbers terms;
      if ((is_causal && key > query) ||
          hides(find(given, "key_padding_mask"), {item, key}, terms) ||
          hides(find(given, "attn_mask"), {item * heads + head, query, key}, terms)) {
        continue;
      }
      for (std::int64_t i = head * width; i < (head + 1) * width; ++i) {
        const Number scaled = m.scale_down(queries.at({query, item, i}), root);
        terms.push_back(m.mul(scaled, keys.at({key, item, i})));
      }
      scores[key] = total_of(m, terms);
    }
    const Numbers weights = weights_of(m, scores);
    all_weights.values.insert(all_weights.values.end(), weights.begin(), weights.end());
    for (std::int64_t i = head * width; i < (head + 1) * width; ++i) {
      Numbers terms;
      for (std::int64_t key = 0; key < std::ssize(weights); ++key) {
        terms.push_back(m.mul(weights[key], values.at({key, item, i})));
      }
      mixed.at({query, item, i}) = total_of(m, terms);
    }
  });
  const Affine out_proj{given.at("out_proj.weight"), find(given, "out_proj.bias")};
  return {swapped(out_proj.of(m, mixed), batch_first), all_weights};
}

}  // namespace strain::fuzz::layers

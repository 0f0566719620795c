#include "strain/nn/gru.h"

#include <fmt/core.h>

#include <cmath>

#include "autograd/call.h"
#include "base/arithmetic.h"
#include "kernels/bands.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/matmul.h"
#include "kernels/recurrence.h"
#include "nn/layer.h"
#include "strain/ops/copies.h"
#include "strain/ops/create.h"
#include "strain/ops/reductions.h"
#include "strain/ops/views.h"

namespace strain::nn {

using namespace detail;

namespace {

/// The inputs are the projected sequence, the first state, the weight, and the bias if there is
/// one.
class RecurrenceRule final : public Rule {
 public:
  RecurrenceRule(Call& call, const Recurrence& run, const Tensor& weight, bool reverse)
      : before_(call.save(run.before)),
        gates_(call.save(run.gates)),
        weight_(call.save(weight)),
        reverse_(reverse) {}

  void apply(const Tensor& grad, std::span<const NodePtr> inputs,
             std::span<Gradient> results) const override {
    const auto [projected, scaled, state] = recurrence_gradients(
        widened(grad), before_.get(), gates_.get(), widened(weight_.get()), reverse_);
    const auto rows_of = [](const Tensor& sequence) { return to_rows(sequence, only(2)); };
    if (inputs[0]) results[0] = projected;
    if (inputs[1]) results[1] = state;
    const Tensor of_gates = narrow(rows_of(projected), 1, 0, 2 * scaled.shape()[2]);
    const Tensor of_scaled = rows_of(scaled);
    if (inputs[2]) {
      const Tensor states = rows_of(before_.get());
      results[2] = cat({multiply_matrices(transposed(of_gates), states),
                        multiply_matrices(transposed(of_scaled), states)});
    }
    if (inputs.size() > 3 && inputs[3]) {
      // The sum of a whole tensor needs no copy of a part of it.
      results[3] =
          cat({narrow(sum(projected, {0, 1}), 0, 0, of_gates.shape()[1]), sum(of_scaled, 0)});
    }
  }

 private:
  Saved before_;
  Saved gates_;
  Saved weight_;
  bool reverse_;
};

/// The state after each step. It is one op, so that its cost grows with the steps and no faster.
Tensor all_states(const std::vector<Tensor>& inputs, bool reverse, Site site) {
  Call call("GRU", site, inputs);
  const Tensor& weight = inputs[2];
  const Tensor bias = inputs.size() > 3 ? widened(inputs[3])
                                        : filled(weight.shape()[0], 0,
                                                 compute_dtype(weight.dtype()), weight.device());
  const Recurrence run =
      run_recurrence(widened(inputs[0]), widened(inputs[1]), widened(weight), bias, reverse);
  if (call.records())
    call.record_rule(std::make_shared<RecurrenceRule>(call, run, weight, reverse));
  return call.finish(run.after, weight.dtype());
}

}  // namespace

GRU::GRU(std::int64_t input_size, std::int64_t hidden_size, Random& random,
         const GRUOptions& options, Site site)
    : input_size_(input_size), hidden_size_(hidden_size), options_(options) {
  const Call call("GRU", site, {});
  require_at_least("input_size", input_size, 1);
  require_at_least("hidden_size", hidden_size, 1);
  require_at_least("num_layers", options.num_layers, 1);
  const std::int64_t gates = saturating_mul(3, hidden_size);
  const auto draw = [&](const Dims& shape) {
    const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
    return new_parameter(shape, bound, random, options.dtype, options.device);
  };
  const auto draw_bias = [&] { return options.bias ? std::optional(draw(gates)) : std::nullopt; };
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    const std::int64_t features =
        layer == 0 ? input_size : hidden_size * static_cast<std::int64_t>(directions());
    for (std::size_t direction = 0; direction < directions(); ++direction) {
      cells_.push_back(
          {draw({gates, features}), draw({gates, hidden_size}), draw_bias(), draw_bias()});
    }
  }
}

Parameters GRU::parameters() const {
  Parameters all;
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    const std::string suffix =
        fmt::format("_l{}{}", i / directions(), i % directions() == 1 ? "_reverse" : "");
    all.add("weight_ih" + suffix, cells_[i].weight_ih);
    all.add("weight_hh" + suffix, cells_[i].weight_hh);
    all.add("bias_ih" + suffix, cells_[i].bias_ih);
    all.add("bias_hh" + suffix, cells_[i].bias_hh);
  }
  return all;
}

GRUResult GRU::Cell::run(const Tensor& sequence, Tensor state, bool reverse, Site site) const {
  const Tensor projected = affine(sequence, weight_ih, bias_ih, site);
  if (sequence.shape()[0] == 0) return {narrow(projected, 2, 0, state.shape()[1], site), state};
  std::vector<Tensor> inputs = {projected, std::move(state), weight_hh};
  if (bias_hh) inputs.push_back(*bias_hh);
  const Tensor states = all_states(inputs, reverse, site);
  return {states, select(states, 0, reverse ? 0 : -1, site)};
}

GRUResult GRU::operator()(const Tensor& input, const std::optional<Tensor>& hidden,
                          Site site) const {
  const Tensor first_states = [&] {
    const Call call("GRU", site, {});
    if (cells_.empty()) refuse<ValueError>("the layer was moved from");
    const Tensor& weight = cells_.front().weight_ih;
    require_sequences("input", input, input_size_, options_.batch_first, weight);
    const Dims shape = {static_cast<std::int64_t>(cells_.size()),
                        input.shape()[options_.batch_first ? 0 : 1], hidden_size_};
    if (!hidden) return zeros(shape, weight.dtype(), weight.device());
    if (hidden->shape() != shape) {
      refuse<ShapeError>("the hidden state does not fit the input",
                         {about("input", input),
                          about("hidden", *hidden),
                          {"expected", to_string(shape) + ": layers * directions, batch, hidden"}});
    }
    require_like_weight("hidden", *hidden, weight);
    return *hidden;
  }();

  Tensor sequence = options_.batch_first ? transpose(input, 0, 1, site) : input;
  std::vector<Tensor> last_states;
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    const Tensor state = select(first_states, 0, static_cast<std::int64_t>(i), site);
    const GRUResult result = cells_[i].run(sequence, state, i % directions() == 1, site);
    last_states.push_back(result.hidden);
    outputs.push_back(result.output);
    if (outputs.size() < directions()) continue;
    sequence = outputs.size() == 1 ? outputs[0] : cat(outputs, 2, site);
    outputs.clear();
  }
  if (options_.batch_first) sequence = contiguous(transpose(sequence, 0, 1, site), site);
  const Origin origin{"GRU", site};
  return {with_rank_from(origin, sequence), with_rank_from(origin, stack(last_states, 0, site))};
}

}  // namespace strain::nn

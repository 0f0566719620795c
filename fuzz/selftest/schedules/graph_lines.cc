#include "fuzz/selftest/schedules/graph_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fuzz/selftest/schedules/caller.h"
#include "strain/autograd/autograd.h"
#include "strain/ops/binary.h"
#include "strain/ops/copies.h"
#include "strain/ops/create.h"
#include "strain/ops/linear.h"
#include "strain/ops/read.h"
#include "strain/ops/reductions.h"
#include "strain/ops/unary.h"
#include "strain/ops/views.h"
#include "strain/sync/thread.h"

namespace strain::fuzz {
namespace {

/// What a `custom` op's backward half throws.
struct Thrown {};

Tensor custom(const Tensor& input, bool throws) {
  const Function twice{
      "custom", [](const std::vector<Tensor>& inputs) { return inputs[0] * 2; },
      [throws](const Tensor& grad_output, const std::vector<Tensor>&, const Tensor&) {
        yield();
        if (throws) throw Thrown();
        return std::vector<std::optional<Tensor>>{grad_output * 2};
      }};
  return apply_function(twice, {input});
}

bool are_same(const std::vector<float>& a, const std::vector<float>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](float x, float y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

std::string shown(const std::vector<std::vector<float>>& gradients) {
  std::string text;
  for (const std::vector<float>& values : gradients) {
    text += values.empty() ? " none" : " [";
    for (const float& value : values) {
      text += fmt::format("{}{}", value, &value == &values.back() ? ']' : ',');
    }
  }
  return text;
}

std::int64_t caller_of(const Instruction& line) { return fields_of(line).integer("caller"); }

}  // namespace

Grammar GraphLines::verbs() {
  Grammar verbs = {
      {.name = "leaf", .makes = "tensor", .most = 3, .is_staple = true},
      {.name = "custom", .makes = "tensor", .takes = {"tensor"}, .fields = {flag_field("throws")}},
      // The orders of these two are tried one by one, so there must be few.
      {.name = "backward",
       .takes = {"tensor"},
       .fields = {flag_field("release"), caller_field()},
       .most = 4,
       .is_staple = true},
      {.name = "zero_grad", .fields = {integer_field("leaf", 0, 0, 2), caller_field()}, .most = 2},
  };
  for (const char* name : {"tanh", "transpose", "softmax"}) {
    verbs.push_back({.name = name, .makes = "tensor", .takes = {"tensor"}});
  }
  for (const char* name : {"add", "mul", "matmul"}) {
    verbs.push_back({.name = name, .makes = "tensor", .takes = {"tensor", "tensor"}});
  }
  return verbs;
}

Tensor GraphLines::make(const Instruction& line) {
  if (line.op == "leaf") {
    // Fractions, so that a sum in another order has other bits.
    strain::Random random(leaves_.size());
    return leaves_.emplace_back(set_requires_grad(to(randn({side_, side_}, random), device_)));
  }
  const Tensor& first = named_.at(line.operands[0]);
  if (line.op == "custom") return custom(first, fields_of(line).flag("throws"));
  if (line.op == "tanh") return tanh(first);
  if (line.op == "transpose") return transpose(first, 0, 1);
  if (line.op == "softmax") return softmax(first, 1);
  const Tensor& second = named_.at(line.operands[1]);
  if (line.op == "matmul") return matmul(first, second);
  return line.op == "add" ? first + second : first * second;
}

void GraphLines::prepare(const Instruction& line) {
  if (!line.results.empty()) {
    named_.emplace(line.results[0], make(line));
  } else if (line.op == "backward") {
    const Tensor& output = named_.at(line.operands[0]);
    const Outcome alone = pass(output, true);
    events_.push_back({&line, output, alone, gradients()});
    for (const Tensor& leaf : leaves_) zero_grad(leaf);
  } else if (!leaves_.empty()) {
    events_.push_back({&line, leaves_[fields_of(line).integer("leaf") % leaves_.size()]});
  }
}

GraphLines::Outcome GraphLines::pass(const Tensor& output, bool retain_graph) {
  try {
    backward(output, ones_like(output), retain_graph);
    return Outcome::kDone;
  } catch (const Thrown&) {
    return Outcome::kThrew;
  } catch (const AutogradError&) {
    return Outcome::kRefused;
  }
}

void GraphLines::run(const Instruction& line) {
  for (Event& event : events_) {
    if (event.line != &line) continue;
    if (line.op == "zero_grad") return zero_grad(event.operand);
    event.outcome = pass(event.operand, !fields_of(line).flag("release"));
  }
}

std::vector<GraphLines::Values> GraphLines::gradients() const {
  std::vector<Values> all;
  for (const Tensor& leaf : leaves_) {
    const std::optional<Tensor> gradient = grad(leaf);
    all.push_back(gradient ? to_vector<float>(*gradient) : Values());
  }
  return all;
}

/// The gradients if the callers take turns in that order, one event at a time.
std::vector<GraphLines::Values> GraphLines::gradients_after(
    const std::vector<std::int64_t>& callers) const {
  std::vector<Values> totals(leaves_.size());
  std::array<std::size_t, kCallers> next{};
  for (const std::int64_t caller : callers) {
    while (caller_of(*events_[next[caller]].line) != caller) ++next[caller];
    const Event& event = events_[next[caller]++];
    for (std::size_t leaf = 0; leaf < totals.size() && event.outcome == Outcome::kDone; ++leaf) {
      if (event.line->op == "zero_grad" && event.operand.is_same(leaves_[leaf])) {
        totals[leaf].clear();
      } else if (leaf < event.parts.size()) {
        const Values& part = event.parts[leaf];
        totals[leaf].resize(std::max(totals[leaf].size(), part.size()));
        for (std::size_t i = 0; i < part.size(); ++i) totals[leaf][i] += part[i];
      }
    }
  }
  return totals;
}

void GraphLines::check(Referee& referee) const {
  std::vector<std::int64_t> callers;
  for (const Event& event : events_) {
    callers.push_back(caller_of(*event.line));
    const bool may_be_released = std::any_of(events_.begin(), events_.end(), [&](const Event& by) {
      return &by != &event && by.line->op == "backward" && fields_of(*by.line).flag("release");
    });
    if (event.outcome == Outcome::kRefused ? !may_be_released : event.outcome != event.alone) {
      referee.report({Kind::wrong_gradient, "a backward pass did not end as the serial one does",
                      "", event.line->line});
    }
  }
  const std::vector<Values> got = gradients();
  const std::vector<Values> in_script_order = gradients_after(callers);
  std::sort(callers.begin(), callers.end());
  do {
    const std::vector<Values> serial = gradients_after(callers);
    if (std::equal(got.begin(), got.end(), serial.begin(), are_same)) return;
  } while (std::next_permutation(callers.begin(), callers.end()));
  referee.report({Kind::wrong_gradient, "the gradients differ from the serial ones",
                  "got:   " + shown(got) + "\nserial:" + shown(in_script_order)});
}

}  // namespace strain::fuzz

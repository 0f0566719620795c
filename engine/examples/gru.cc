// A GRU with 3 inputs and 7 hidden units, at batch 1 and 2: the workload of repro/lost-batch-dim.
// A hand-written cell is checked against nn::GRU. Then the same cell runs with the reported
// mistake, a squeeze of every dim, to show the error that leads back to it.

#include <strain/strain.h>

#include <iostream>

using namespace strain;

namespace {

constexpr std::int64_t kSteps = 5;
constexpr std::int64_t kInputs = 3;
constexpr std::int64_t kHidden = 7;

/// The last state of a one-layer GRU with these weights.
Tensor run_cell(const nn::Parameters& weights, const Tensor& sequence, bool with_mistake) {
  const auto gates = [&](const Tensor& operand, const std::string& kind) {
    Tensor all =
        addmm(weights.at("bias_" + kind), operand, transpose(weights.at("weight_" + kind), 0, 1));
    if (with_mistake) all = squeeze(all);
    return chunk(all, 3, 1);
  };
  Tensor state = zeros({sequence.size(1), kHidden});
  for (std::int64_t step = 0; step < sequence.size(0); ++step) {
    const std::vector<Tensor> x = gates(select(sequence, 0, step), "ih_l0");
    const std::vector<Tensor> h = gates(state, "hh_l0");
    const Tensor reset = sigmoid(x[0] + h[0]);
    const Tensor update = sigmoid(x[1] + h[1]);
    state = (1 - update) * tanh(x[2] + reset * h[2]) + update * state;
  }
  return state;
}

}  // namespace

int main() {
  Random random(1);
  const nn::GRU gru(kInputs, kHidden, random);
  std::cout << to_string(gru.parameters());

  bool is_right = true;
  for (const std::int64_t batch : {2, 1}) {
    const Tensor sequence = randn({kSteps, batch, kInputs}, random);
    const auto [output, hidden] = gru(sequence);
    const Tensor by_hand = run_cell(gru.parameters(), sequence, false);
    const auto difference = item<double>(amax(abs(select(hidden, 0, 0) - by_hand)));
    std::cout << "\nbatch " << batch << ": output " << describe(output) << ", hidden "
              << describe(hidden) << ", within " << difference << " of the hand-written cell\n";

    bool was_refused = false;
    try {
      run_cell(gru.parameters(), sequence, true);
      std::cout << "the squeeze does no harm\n";
    } catch (const ShapeError& error) {
      was_refused = true;
      std::cout << "the squeeze is caught:\n" << error.what() << '\n';
    }
    is_right = is_right && difference < 1e-5 && was_refused == (batch == 1);
  }
  return is_right ? 0 : 1;
}

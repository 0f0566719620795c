#include "fuzz/engines/mlx/history.h"

#include <mlx/transforms.h>

#include <set>

#include "fuzz/model/format.h"
#include "fuzz/program/derivative.h"

namespace strain::fuzz::mlx {

/// A source, or else a call.
struct Origin {
  struct Operand {
    std::shared_ptr<Origin> origin;
    std::size_t index;
  };

  std::optional<mx::array> source = {};
  bool is_leaf = false;
  std::optional<mx::array> gradient = {};

  std::optional<Call> call = {};
  std::vector<Operand> operands = {};
};

namespace {

using Values = std::vector<mx::array>;

Values results_of(const Call& call, const Values& operands);

Values derivative(const Call& call, const Values& operands) {
  const std::size_t order = order_of(call.op);
  const std::size_t own = operands.size() - order;
  const std::size_t along = call.arguments.integer("along");
  Call primal = primal_call(call);
  const mx::Shape& shape = operands[own].shape();
  if (order == 2) primal.results[0].shape.assign(shape.begin(), shape.end());
  const auto varying = [&](Values point) {
    point.erase(point.begin() + static_cast<std::ptrdiff_t>(own), point.end());
    return [&primal, along, point](const Values& varied) mutable {
      point[along] = varied[0];
      return results_of(primal, point);
    };
  };
  if (order == 1)
    return mx::jvp(varying(operands), Values{operands[along]}, Values{operands.back()}).second;
  const std::size_t wrt = call.arguments.integer("wrt");
  const auto gradient = [&](const Values& wanted) {
    Values point = operands;
    point[wrt] = wanted[0];
    return mx::vjp(varying(point), Values{point[along]}, Values{point[own]}).second;
  };
  return mx::vjp(gradient, Values{operands[wrt]}, Values{operands.back()}).second;
}

Values results_of(const Call& call, const Values& operands) {
  if (order_of(call.op) > 0) return derivative(call, operands);
  return values_of((*find_mapping(call.op))(Step(call, Arrays(operands.begin(), operands.end()))));
}

bool is_floating(const mx::array& array) { return mx::issubdtype(array.dtype(), mx::floating); }

/// To PyTorch, a 0-dim tensor has the dims 0 and -1. To MLX it has none, as to NumPy.
bool names_dim_of_scalar(const Call& call) {
  const bool names_dim_of_result = call.op == "unsqueeze" || call.op == "stack";
  return call.operand<Tensor>(0).array.ndim() == 0 && !names_dim_of_result &&
         (!call.arguments.ints("dim").empty() || call.arguments.has("dim0"));
}

/// Adds `origin` to `order`, after all that it depends on.
void list_origins(Origin* origin, std::set<Origin*>& seen, std::vector<Origin*>& order) {
  if (!seen.insert(origin).second) return;
  for (const Origin::Operand& operand : origin->operands) {
    list_origins(operand.origin.get(), seen, order);
  }
  order.push_back(origin);
}

/// The results of the last origin in `order`, with `primals` in place of the leaves.
Values remake(const std::vector<Origin*>& order, const Values& primals) {
  std::map<const Origin*, Values> made;
  auto primal = primals.begin();
  for (const Origin* origin : order) {
    if (origin->source) {
      made[origin] = {origin->is_leaf ? *primal++ : *origin->source};
      continue;
    }
    Values operands;
    for (const auto& [from, index] : origin->operands) {
      // MLX leaves it to the caller to keep gradients out of indices and other integers.
      const mx::array& operand = made[from.get()][index];
      operands.push_back(is_floating(operand) ? operand : mx::stop_gradient(operand));
    }
    made[origin] = results_of(*origin->call, operands);
  }
  return made[order.back()];
}

}  // namespace

Tensor source(const mx::array& array, bool requires_grad) {
  return {array, std::make_shared<Origin>(Origin{array, requires_grad}), 0, requires_grad};
}

unsigned limits_of(const Call& call) {
  if (order_of(call.op) > 0) return kDerivative | limits_of(primal_call(call));
  unsigned limits = 0;
  if (!call.operands.empty() && call.operand<Tensor>(0).array.size() == 0)
    limits |= call.op == "logsumexp" ? kEmptyLogsumexp : kEmptyTake;
  if (call.op == "inv" || call.op == "cholesky" || call.op.starts_with("solve"))
    limits |= kGradientOfSolver;
  if (call.op.starts_with("conv") && call.compute == DType::f64) limits |= kConvolutionInF64;
  if (call.op == "scatter_reduce" && call.arguments.word("reduce") == "prod")
    limits |= kGradientOfScatterProd;
  if (!fuzz::is_floating(call.compute)) limits |= kIntegerProduct;
  if (!call.results.empty() && names_dim_of_scalar(call)) limits |= kAxisOfScalar;
  return limits;
}

std::vector<Tensor> record(const Call& call) {
  const auto origin = std::make_shared<Origin>(Origin{.call = call});
  origin->call->operands.clear();
  Values operands;
  bool requires_grad = false;
  unsigned limits = limits_of(call);
  for (std::size_t k = 0; k < call.operands.size(); ++k) {
    const auto& operand = call.operand<Tensor>(k);
    operands.push_back(operand.array);
    limits |= operand.limits;
    origin->operands.push_back({operand.origin, operand.index});
    requires_grad = requires_grad || (operand.requires_grad && call.op != "detach");
  }
  std::vector<Tensor> results;
  for (const mx::array& array : results_of(call, operands)) {
    results.push_back({array, origin, results.size(), requires_grad && is_floating(array), limits});
  }
  return results;
}

void accumulate_gradients(const Tensor& root, const mx::array& cotangent) {
  std::set<Origin*> seen;
  std::vector<Origin*> order;
  list_origins(root.origin.get(), seen, order);
  std::vector<Origin*> leaves = order;
  std::erase_if(leaves, [](const Origin* origin) { return !origin->is_leaf; });
  Values primals;
  for (const Origin* leaf : leaves) primals.push_back(*leaf->source);

  const auto function = [&](const Values& in) { return Values{remake(order, in)[root.index]}; };
  Values gradients = mx::vjp(function, primals, {cotangent}).second;
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (leaves[k]->gradient) gradients[k] = mx::add(*leaves[k]->gradient, gradients[k]);
  }
  mx::eval(gradients);
  for (std::size_t k = 0; k < leaves.size(); ++k) leaves[k]->gradient = gradients[k];
}

std::optional<mx::array> gradient_of(const Tensor& leaf) { return leaf.origin->gradient; }

}  // namespace strain::fuzz::mlx

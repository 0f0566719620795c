#include "strain/ops/linalg.h"

#include "autograd/call.h"
#include "kernels/copy.h"
#include "kernels/factors.h"
#include "kernels/matmul.h"
#include "strain/ops/binary.h"
#include "strain/ops/copies.h"
#include "strain/ops/unary.h"
#include "strain/ops/views.h"

namespace strain {

using namespace detail;

namespace {

Tensor on_host(const Tensor& tensor) { return cast(moved(tensor, Device()), DType::kF64); }

Tensor like(const Tensor& tensor, const Tensor& value) {
  return moved(cast(value, tensor.dtype()), tensor.device());
}

void require_matrices(const Tensor& a, bool is_square) {
  require_float(a);
  if (a.dim() < 2) refuse<ShapeError>("it needs a matrix, or a batch of them", {about("a", a)});
  if (is_square && a.size(-2) != a.size(-1))
    refuse<ShapeError>("the matrix must be square", {about("a", a)});
}

void require_systems(const Tensor& a, const Tensor& b) {
  require_matrices(a, true);
  require_same_dtype(a, b);
  if (b.dim() != a.dim() || b.shape().replaced(b.shape().size() - 1, a.size(-1)) != a.shape()) {
    refuse<ShapeError>(
        "b must have the shape of a, apart from its last dim",
        {about("a", a), about("b", b), {"fix", "make a vector a column with unsqueeze(b, -1)"}});
  }
}

/// `solver(a, b, is_transposed)` takes tensors from `on_host`, and `mask_unread` zeroes what it
/// ignores of `a`. The call's inputs are `a`, and `b` unless that is a constant.
template <class Solver, class Mask>
Tensor finish_solution(Call& call, const Tensor& a, const Tensor& b, Solver solver,
                       Mask mask_unread) {
  const Tensor x = solver(on_host(a), on_host(b), false);
  if (call.records()) {
    // A copy, since the result may be `x` itself.
    call.record([=, saved = call.save(a), solution = call.save_for(0, copy_of(x, x.dtype()))](
                    const Tensor& g, std::size_t i) {
      const Tensor of_sides = solver(on_host(saved.get()), on_host(g), true);
      return i == 1 ? of_sides
                    : mask_unread(neg(multiply_matrices(of_sides, transposed(solution.get()))));
    });
  }
  return call.finish(like(a, x));
}

Tensor finish_general_solution(Call& call, const Tensor& a, const Tensor& b) {
  return finish_solution(call, a, b, solved, [](const Tensor& whole) { return whole; });
}

Tensor with_unit_diagonal(const Tensor& matrices) {
  Tensor copy = copy_of(matrices, matrices.dtype());
  fill(diagonal(copy, 0, -2, -1), 1);
  return copy;
}

/// With P the lower triangle of Lᵀ G and half its diagonal, it is the symmetric part of L⁻ᵀ P L⁻¹.
Tensor cholesky_gradient(const Tensor& lower, const Tensor& grad) {
  const Tensor upper = on_host(transposed(lower));
  const Tensor part = tril(multiply_matrices(upper, tril(grad)));
  mul_(diagonal(part, 0, -2, -1), 0.5);
  const Tensor half = substituted(upper, part, Triangle::kUpper);
  const Tensor whole = substituted(upper, on_host(transposed(half)), Triangle::kUpper);
  return (whole + transposed(whole)) / 2;
}

std::vector<Tensor> factorized(const char* name, const Tensor& a, bool is_square,
                               std::vector<Tensor> (*kernel)(const Tensor&), Site site) {
  const Call call(name, site, {&a});
  require_matrices(a, is_square);
  if (call.records())
    refuse<AutogradError>("this op has no gradient", {{"fix", "detach the operand"}});
  std::vector<Tensor> factors = kernel(on_host(a));
  for (Tensor& factor : factors) factor = like(a, factor);
  return factors;
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b, Site site) {
  Call call("solve", site, {&a, &b});
  require_systems(a, b);
  return finish_general_solution(call, a, b);
}

Tensor inv(const Tensor& a, Site site) {
  Call call("inv", site, {&a});
  require_matrices(a, true);
  return finish_general_solution(call, a,
                                 with_unit_diagonal(filled(a.shape(), 0, DType::kF64, Device())));
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool unitriangular,
                        Site site) {
  Call call("solve_triangular", site, {&a, &b});
  require_systems(a, b);
  const auto solver = [=](const Tensor& matrices, const Tensor& sides, bool is_transposed) {
    const Tensor read = is_transposed ? transposed(matrices) : matrices;
    return substituted(unitriangular ? with_unit_diagonal(read) : on_host(read), sides,
                       upper != is_transposed ? Triangle::kUpper : Triangle::kLower);
  };
  return finish_solution(call, a, b, solver,
                         [=, skipped = unitriangular ? 1 : 0](const Tensor& whole) {
                           return upper ? triu(whole, skipped) : tril(whole, -skipped);
                         });
}

Tensor det(const Tensor& a, Site site) {
  Call call("det", site, {&a});
  require_matrices(a, true);
  if (call.records()) {
    call.record([saved = call.save(a)](const Tensor& g, std::size_t) {
      return cofactors(on_host(saved.get())) * unsqueeze(unsqueeze(on_host(g), -1), -1);
    });
  }
  return call.finish(like(a, determinants(on_host(a))));
}

Tensor cholesky(const Tensor& a, Site site) {
  Call call("cholesky", site, {&a});
  require_matrices(a, true);
  const Tensor lower = cholesky_factors(on_host(a));
  if (call.records()) {
    call.record([saved = call.save(copy_of(lower, lower.dtype()))](const Tensor& g, std::size_t) {
      return cholesky_gradient(saved.get(), on_host(g));
    });
  }
  return call.finish(like(a, lower));
}

QR qr(const Tensor& a, Site site) {
  const std::vector<Tensor> factors = factorized("qr", a, false, qr_factors, site);
  return {factors[0], factors[1]};
}

SVD svd(const Tensor& a, Site site) {
  const std::vector<Tensor> factors = factorized("svd", a, false, singular_triples, site);
  return {factors[0], factors[1], factors[2]};
}

Eigenpairs eigh(const Tensor& a, Site site) {
  const std::vector<Tensor> factors = factorized("eigh", a, true, eigenpairs, site);
  return {factors[0], factors[1]};
}

}  // namespace strain

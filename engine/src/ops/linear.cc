#include "strain/ops/linear.h"

#include "kernels/copy.h"
#include "kernels/matmul.h"
#include "kernels/reduce.h"
#include "ops/elementwise.h"
#include "strain/ops/binary.h"
#include "strain/ops/views.h"

namespace strain {

using namespace detail;

namespace {

/// A product with both operands seen as matrices, or batches of them.
struct Product {
  /// Checks the operands by the rules of `matmul`.
  Product(const Tensor& a, const Tensor& b) : left(a), right(b) {
    require_same_dtype(a, b);
    require_number(a.dtype());
    const auto mismatch = [&](std::string_view reason) {
      refuse<ShapeError>(reason, {about("left", a), about("right", b)});
    };
    if (a.dim() == 0 || b.dim() == 0) mismatch("an operand has no dims");
    if (a.dim() == 1) left = unsqueeze(a, 0);
    if (b.dim() == 1) right = unsqueeze(b, 1);
    const std::size_t left_batch = left.shape().size() - 2;
    const std::size_t right_batch = right.shape().size() - 2;
    if (left.shape().back() != right.shape()[right_batch]) mismatch("the inner sizes differ");
    for (std::size_t d = 0; d < left_batch; ++d) shape.push_back(left.shape()[d]);
    if (right_batch > 0 && !broadcast(shape, right.shape().slice(0, right_batch))) {
      mismatch("the batch dims do not broadcast");
    }
    if (a.dim() > 1) shape.push_back(left.shape()[left_batch]);
    if (b.dim() > 1) shape.push_back(right.shape().back());
    // A batch against one matrix is a single taller product, and so is that matrix's gradient.
    if (left.dim() > 2 && right.dim() == 2) left = flatten(left, 0, -2);
  }

  Tensor left;
  Tensor right;
  Dims shape;
};

bool lies_by_columns(const Tensor& matrices) {
  const std::size_t d = matrices.shape().size() - 2;
  return matrices.shape()[d] > 1 && matrices.shape()[d + 1] > 1 &&
         matrices.strides()[d] < matrices.strides()[d + 1];
}

/// The gradients of `product.left` and `product.right`, which stand for inputs `first` and
/// `first + 1` of the call. They are still broadcast over the batch.
auto matrices_rule(Call& call, std::size_t first, const Product& product) {
  return [first, left = call.save_for(first + 1, product.left),
          right = call.save_for(first, product.right),
          by_columns = std::array{lies_by_columns(product.left), lies_by_columns(product.right)}](
             const Tensor& g, std::size_t input) {
    const std::size_t side = input - first;
    const Tensor x = side == 0 ? g : transposed(left.get());
    const Tensor y = side == 0 ? transposed(right.get()) : g;
    // A transposed operand gets a transposed gradient, which its own transpose then undoes.
    return by_columns[side] ? transposed(multiply_matrices(transposed(y), transposed(x)))
                            : multiply_matrices(x, y);
  };
}

/// The same in the shapes of the operands as they were given.
auto product_rule(Call& call, std::size_t first, const Tensor& a, const Tensor& b,
                  const Product& product, const Dims& value_shape) {
  return [=, of_matrices = matrices_rule(call, first, product),
          as_matrices = std::array{product.left.shape(), product.right.shape()},
          as_given = std::array{a.shape(), b.shape()}](const Tensor& grad, std::size_t input) {
    const Tensor g = grad.shape() == value_shape ? grad : Tensor(reshape(grad, value_shape));
    const std::size_t side = input - first;
    const Tensor summed = sum_to(of_matrices(g, input), as_matrices[side], g.dtype());
    return summed.shape() == as_given[side] ? summed : reshaped(summed, as_given[side]);
  };
}

Tensor finish_product(Call& call, const Tensor& a, const Tensor& b) {
  const Product product(a, b);
  const Tensor value = multiply_matrices(product.left, product.right);
  if (a.dim() == 2 && b.dim() == 2) {
    if (call.records()) call.record(matrices_rule(call, 0, product));
    return call.finish(value, a.dtype());
  }
  if (call.records()) call.record(product_rule(call, 0, a, b, product, value.shape()));
  return call.finish(reshaped(value, product.shape), a.dtype());
}

Tensor finish_sum_of_product(Call& call, const Tensor& input, const Tensor& a, const Tensor& b,
                             Scalar beta, Scalar alpha) {
  const Product product(a, b);
  require_same_dtype(input, a);
  require_factor_fits("beta", beta, a.dtype());
  require_factor_fits("alpha", alpha, a.dtype());
  if (!broadcasts_to(input.shape(), product.shape)) {
    refuse<ShapeError>("the input does not broadcast to the product's shape",
                       {about("input", input), {"product", to_string(product.shape)}});
  }
  const Tensor value = multiply_matrices(product.left, product.right);
  const Tensor total = reshaped(value, product.shape);
  const DType dtype = total.dtype();
  const bool reads_input = beta.to_double() != 0;
  // A sum of no terms is zero whatever it is scaled by.
  const Source scale(a.shape().back() == 0 ? 0 : alpha, dtype);
  const std::array<Source, 4> terms = {
      {total, scale, reads_input ? Source(input) : Source(0, dtype), {beta, dtype}}};
  if (scale.value.to_double() == 1 && beta.to_double() == 1) {
    map_into(total, wrapping(kPlus), dtype, std::array{terms[0], terms[2]});
  } else {
    map_into(total, wrapping([](auto p, auto k, auto x, auto j) { return k * p + j * x; }), dtype,
             terms);
  }
  if (call.records()) {
    call.record([=, of_product = product_rule(call, 1, a, b, product, value.shape())](
                    const Tensor& g, std::size_t i) -> Gradient {
      const auto times = [](const Tensor& t, Scalar k) { return k.to_double() == 1 ? t : t * k; };
      if (i > 0) return times(of_product(g, i), alpha);
      return reads_input ? times(g, beta) : Gradient();
    });
  }
  return call.finish(total, a.dtype());
}

void require_batches(const Tensor& a, const Tensor& b) {
  require_rank("left", a, 3);
  require_rank("right", b, 3);
  if (a.shape()[0] != b.shape()[0]) {
    refuse<ShapeError>("the batch sizes differ", {about("left", a), about("right", b)});
  }
}

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other, Output output) {
  Call call("matmul", output, {&input, &other});
  return finish_product(call, input, other);
}

Tensor mm(const Tensor& input, const Tensor& mat2, Output output) {
  Call call("mm", output, {&input, &mat2});
  require_rank("left", input, 2);
  require_rank("right", mat2, 2);
  return finish_product(call, input, mat2);
}

Tensor bmm(const Tensor& input, const Tensor& mat2, Output output) {
  Call call("bmm", output, {&input, &mat2});
  require_batches(input, mat2);
  return finish_product(call, input, mat2);
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta, Scalar alpha,
             Output output) {
  Call call("addmm", output, {&input, &mat1, &mat2});
  require_rank("mat1", mat1, 2);
  require_rank("mat2", mat2, 2);
  return finish_sum_of_product(call, input, mat1, mat2, beta, alpha);
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, Scalar beta, Scalar alpha,
             Output output) {
  Call call("addmv", output, {&input, &mat, &vec});
  require_rank("mat", mat, 2);
  require_rank("vec", vec, 1);
  return finish_sum_of_product(call, input, mat, vec, beta, alpha);
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta,
               Scalar alpha, Output output) {
  Call call("baddbmm", output, {&input, &batch1, &batch2});
  require_batches(batch1, batch2);
  return finish_sum_of_product(call, input, batch1, batch2, beta, alpha);
}

}  // namespace strain

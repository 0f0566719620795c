// Requests that the engine must refuse, with the right error and no effect.

#include "fuzz/selftest/layers/stage.h"

namespace strain::fuzz::layers {
namespace {

using enum engine::DType;

/// What the requests are made of. None of it may change.
struct Props {
  /// Floats of one shape, with two dims of at least 2. The second is a leaf that requires grad.
  Tensor x;
  Tensor leaf;
  std::int64_t rows;
  std::int64_t columns;
  /// The numbers that an option must not be.
  std::int64_t negative;
  double out_of_range;
  engine::Random random;

  Tensor classes(engine::DType dtype = kI64) const { return zeros(rows, dtype, x.device()); }
  Tensor floats(const Dims& shape) const { return ones(shape, x.dtype(), x.device()); }
  nn::Parameters parameters() const { return {{"leaf", leaf}}; }
};

void view_written_outside_no_grad(const Props& p) {
  const Tensor base = clone(p.leaf);
  const Tensor row = [&] {
    const NoGrad no_grad;
    return select(base, 0, 0);
  }();
  mul_(row, select(p.leaf, 0, 1));
}

void second_pass(const Props& p) {
  const Tensor loss = sum(exp(set_requires_grad(clone(p.x))));
  backward(loss);
  backward(loss);
}

void moved_from_handle(const Props& p) {
  Tensor handle = p.x;
  const Tensor taken = std::move(handle);
  add_(taken, handle);  // NOLINT(bugprone-use-after-move): that is the misuse.
}

/// The first parameter's update is fine, and must not be written either.
void negative_step_count(const Props& p) {
  const Tensor other = set_requires_grad(clone(p.x));
  nn::Adam adam({{"leaf", p.leaf}, {"other", other}}, {.lr = 1});
  fill_(adam.state().at("other.step"), p.negative);
  backward(sum(p.leaf + other));
  try {
    adam.step();
  } catch (const Error&) {
    adam.zero_grad();
    throw;
  }
}

void strided_data(const Props& p) {
  const Tensor columns = transpose(ones({p.rows, p.columns}), 0, 1);
  columns.data<float>();
}

void data_of(const Tensor& tensor) { tensor.data<float>(); }

void borrow_floats(std::int64_t skipped, const Dims& strides) {
  alignas(float) std::array<std::byte, 20> memory = {};
  borrow(std::span(memory).subspan(skipped), kF32, {4}, strides);
}

Tensor first_of(const std::vector<Tensor>& inputs) { return inputs[0]; }

using Misuse = void (*)(Stage& stage, const std::string& what, Props& p);

#define REFUSED(name, Refusal, ...)                                                \
  {name, [](Stage& stage, const std::string& what, [[maybe_unused]] Props& p) {    \
     stage.expect_refusal<Refusal>(what, [&] { static_cast<void>(__VA_ARGS__); }); \
   }}

const std::vector<std::pair<std::string_view, Misuse>>& misuses() {
  static const std::vector<std::pair<std::string_view, Misuse>> table = {
      REFUSED("moved_from", ValueError, moved_from_handle(p)),
      REFUSED("numbers_alone", ValueError, add(1, 2)),
      REFUSED("two_devices", DeviceError,
              add_(p.x, to(p.x, p.x.device().is_cpu() ? Device::simulated() : Device::cpu()))),
      REFUSED("missing_device", DeviceError, to(p.x, Device::simulated(2))),
      REFUSED("item_of_many", ShapeError, item<double>(p.x)),
      REFUSED("data_dtype", DTypeError, data_of(ones(1, kF64))),
      REFUSED("data_device", DeviceError, data_of(ones(1, kF32, Device::simulated()))),
      REFUSED("data_strided", LayoutError, strided_data(p)),
      REFUSED("data_count", ShapeError, tensor<float>({1, 2, 3}, {p.rows, p.columns})),
      REFUSED("borrow_past_end", LayoutError, borrow_floats(8, {1})),
      REFUSED("borrow_misaligned", LayoutError, borrow_floats(1, {1})),
      REFUSED("borrow_backwards", LayoutError, borrow_floats(0, {p.negative})),
      REFUSED("rank_65", ShapeError, zeros(Dims::filled(65, 1))),
      REFUSED("count_overflow", ShapeError, zeros({1L << 32, 1L << 31})),
      REFUSED("bytes_overflow", OutOfMemory, zeros({1L << 31, 1L << 31})),
      REFUSED("view_across_seam", LayoutError, view(transpose(contiguous(p.x), 0, 1), {-1})),
      REFUSED("flatten_reversed", ShapeError, flatten(p.x, 1, 0)),
      REFUSED("squeezed_batch", ShapeError, softmax(squeeze(p.floats({1, p.columns})), 1)),
      REFUSED(
          "padding_overflow", ValueError,
          conv2d(p.floats({1, 1, 1}), p.floats({1, 1, 1, 1}), std::nullopt, 1, INT64_MAX - p.rows)),
      REFUSED("indices_into_scalar", ShapeError, index_select(p.floats({}), 0, p.classes())),
      REFUSED("cat_shapes", ShapeError, cat({p.x, slice(p.x, 1, 1)})),
      REFUSED("stack_shapes", ShapeError, stack({p.x, slice(p.x, 0, 1)})),
      REFUSED("batch_mismatch", ShapeError, matmul(p.floats({2, 1, 1}), p.floats({3, 1, 1}))),
      REFUSED("float_index", DTypeError, gather(p.x, 0, zeros_like(p.x))),
      REFUSED("fractional_factor", DTypeError, add(p.classes(), p.classes(), 0.5)),
      REFUSED("fill_with_vector", ShapeError, masked_fill_(p.x, gt(p.x, 0), p.floats(1))),
      REFUSED("norm_weight", ShapeError, layer_norm(p.x, p.columns, p.floats(1))),
      REFUSED("i32_classes", DTypeError, cross_entropy(p.x, p.classes(kI32))),
      REFUSED("smoothing", ValueError,
              cross_entropy(p.x, p.classes(), Reduction::kMean, -100, p.out_of_range)),
      REFUSED("mse_broadcast", ShapeError, mse_loss(p.x, slice(p.x, 1, 0, 1))),
      REFUSED("mse_dtypes", DTypeError, mse_loss(to(p.x, kF32), to(p.x, kF64))),
      REFUSED("mse_integers", DTypeError, mse_loss(p.classes(), p.classes())),

      REFUSED("random_integers", DTypeError, rand(1, p.random, kI32)),
      REFUSED("random_below_0", ValueError, p.random.below(0)),
      REFUSED("random_range", ValueError, p.random.uniform(0, p.out_of_range)),
      REFUSED("random_deviation", ValueError, p.random.normal(0, p.out_of_range)),

      REFUSED("integer_leaf", DTypeError, set_requires_grad(p.classes())),
      REFUSED("grad_of_result", AutogradError, grad(p.leaf * 2)),
      REFUSED("freeze_result", AutogradError, set_requires_grad(p.leaf * 2, false)),
      REFUSED("write_to_leaf", AutogradError, select(p.leaf, 0, 0) += 1),
      REFUSED("write_to_untracked", AutogradError, view_written_outside_no_grad(p)),
      REFUSED("backward_of_constant", AutogradError, backward(sum(detach(p.leaf)))),
      REFUSED("no_cotangent", AutogradError, backward(p.leaf * 2)),
      REFUSED("cotangent_shape", ShapeError, backward(p.leaf * 2, select(p.x, 0, 0))),
      REFUSED("second_pass", AutogradError, second_pass(p)),
      REFUSED("half_a_function", ValueError, apply_function({"half", first_of, {}}, {p.leaf})),
      REFUSED("gradcheck_step", ValueError,
              gradcheck(first_of, {to(p.leaf, kF64)}, p.out_of_range)),
      REFUSED("gradcheck_f32", DTypeError, gradcheck(first_of, {to(p.leaf, kF32)})),
      REFUSED("gradcheck_constant", ValueError, gradcheck(first_of, {to(p.x, kF64)})),

      REFUSED("linear_size", ValueError, nn::Linear(p.negative, 1, p.random)),
      REFUSED("integer_layer", DTypeError, nn::Linear(1, 1, p.random, {.dtype = kI64})),
      REFUSED("gru_size", ValueError, nn::GRU(1, 0, p.random)),
      REFUSED("gru_layers", ValueError, nn::GRU(1, 1, p.random, {.num_layers = 0})),
      REFUSED("uneven_heads", ValueError, nn::MultiheadAttention(p.rows + 1, p.rows, p.random)),
      REFUSED("name_twice", nn::ParameterError, nn::Parameters{{"a", p.x}, {"a", p.leaf}}),
      REFUSED("unknown_name", nn::ParameterError, p.parameters().at("lea")),
      REFUSED("unknown_prefix", nn::ParameterError, p.parameters().under("lea")),
      REFUSED("name_not_utf8", ValueError, nn::to_safetensors({{"\xff", p.x}})),
      REFUSED("nothing_to_learn", nn::ParameterError, nn::SGD(nn::Parameters{{"x", p.x}})),
      REFUSED("learn_a_result", nn::ParameterError, nn::SGD(nn::Parameters{{"x", p.leaf * 2}})),
      REFUSED("sgd_momentum", ValueError, nn::SGD(p.parameters(), {.momentum = p.out_of_range})),
      REFUSED("sgd_decay", ValueError, nn::SGD(p.parameters(), {.weight_decay = p.out_of_range})),
      REFUSED("bare_nesterov", ValueError, nn::SGD(p.parameters(), {.nesterov = true})),
      REFUSED("adam_beta1", ValueError, nn::Adam(p.parameters(), {.beta1 = 1})),
      REFUSED("adam_beta2", ValueError, nn::Adam(p.parameters(), {.beta2 = 1})),
      REFUSED("adam_eps", ValueError, nn::Adam(p.parameters(), {.eps = p.out_of_range})),
      REFUSED("adam_count", ValueError, negative_step_count(p)),
      REFUSED("instruction_set", ValueError, instruction_set_named("avx")),
      REFUSED("grain", ValueError, set_grain_size(p.negative + 1)),
  };
  return table;
}

void try_misuse(Stage& stage, std::string_view name, Misuse request) {
  const Array array =
      stage.draw(stage.dtype(), {stage.random.between(2, 4), stage.random.between(2, 4)});
  Props props = {stage.place(array),
                 set_requires_grad(stage.place(array)),
                 array.shape[0],
                 array.shape[1],
                 stage.random.pick<std::int64_t>({-1, -2, -(1L << 40)}),
                 stage.random.pick({-0x1p-30, -2.0, std::nan("")}),
                 engine::Random(0)};
  request(stage, "the misuse " + std::string(name), props);
  for (const Tensor& tensor : {props.x, props.leaf}) {
    stage.expect("a tensor after a refusal", tensor, array, "", Kind::stray_write);
    stage.require(tensor.version() == 0, "a refused request counts as a write");
  }
  stage.require(!grad(props.leaf) && is_grad_enabled() && props.random.next() == Random(0).bits(),
                "a refused request changes a gradient, a mode or a generator");
}

void misuse(Stage& stage) {
  for (const auto& [name, request] : misuses()) {
    if (stage.word("what") == "all" || stage.word("what") == name) try_misuse(stage, name, request);
  }
}

}  // namespace

Uses misuse_uses() {
  // One row at a time, a short campaign would miss some.
  Field what = choice_field("what", misuses());
  what.words.insert(what.words.begin(), "all");
  what.usual = std::string("all");
  return {{{.name = "misuse", .fields = {what, float_dtype_field()}, .most = 1}, misuse}};
}

}  // namespace strain::fuzz::layers

#include "fuzz/engines/native/native.h"

#include <algorithm>
#include <array>
#include <map>

#include "fuzz/engines/native/late_device.h"
#include "strain/strain.h"

namespace strain::fuzz {
namespace {

namespace engine = ::strain;
using engine::Tensor;

constexpr std::array kEngineDTypes = {
    engine::DType::kF16, engine::DType::kBF16, engine::DType::kF32, engine::DType::kF64,
    engine::DType::kI32, engine::DType::kI64,  engine::DType::kU8,  engine::DType::kBool};

engine::DType to_engine(DType dtype) { return kEngineDTypes[static_cast<std::size_t>(dtype)]; }

/// A call's operands and attributes, in the engine's types.
class In {
 public:
  explicit In(const Call& call) : call_(call) {}

  const Arguments* operator->() const { return &call_.arguments; }
  const Tensor& operator[](std::size_t index) const { return call_.operand<Tensor>(index); }
  std::optional<Tensor> maybe(std::size_t index) const {
    return index < call_.operands.size() ? std::optional((*this)[index]) : std::nullopt;
  }
  std::vector<Tensor> all() const {
    std::vector<Tensor> tensors;
    while (tensors.size() < call_.operands.size()) tensors.push_back((*this)[tensors.size()]);
    return tensors;
  }

  std::int64_t dim() const { return call_.arguments.integer("dim"); }
  bool keepdim() const { return call_.arguments.flag("keepdim"); }
  engine::Scalar scalar(std::string_view key) const {
    return std::visit([](auto value) { return engine::Scalar(value); },
                      call_.arguments.scalar(key));
  }
  std::optional<Operand> bound(std::string_view key) const {
    return call_.arguments.has(key) ? std::optional(Operand(scalar(key))) : std::nullopt;
  }
  /// The operand `index`, or the attribute that stands in for it.
  Operand last(std::size_t index, std::string_view key) const {
    return index < call_.operands.size() ? Operand((*this)[index]) : Operand(scalar(key));
  }
  /// The position of a word attribute among `words`, as the engine's enum.
  template <typename Enum>
  Enum choice(std::string_view key, std::initializer_list<std::string_view> words) const {
    return static_cast<Enum>(std::find(words.begin(), words.end(), call_.arguments.word(key)) -
                             words.begin());
  }

  Output output() const {
    if (call_.form == Form::out) return out(std::any_cast<const Tensor&>(*call_.out));
    return call_.form == Form::in_place ? in_place((*this)[0], Site::current())
                                        : Output(Site::current());
  }

  /// The engine's reductions have no `dtype=`: their callers convert first.
  Tensor converted() const {
    if (!call_.arguments.has("dtype")) return (*this)[0];
    const engine::DType dtype = to_engine(call_.arguments.dtype("dtype"));
    if (call_.form == Form::in_place && dtype != (*this)[0].dtype())
      throw Unsupported("dtype= in place");
    if (!is_floating(dtype) && dtype != engine::DType::kI64)
      throw Unsupported("sums of integers are i64");
    return to((*this)[0], dtype);
  }

 private:
  const Call& call_;
};

struct Results {
  Results(const Tensor& tensor) : handles{tensor} {}
  Results(const Sorted& sorted) : handles{sorted.values, sorted.indices} {}
  Results(const std::vector<Tensor>& tensors) : handles(tensors.begin(), tensors.end()) {}

  std::vector<Handle> handles;
};

using Apply = Results (*)(const In&);

// One row of the table: the op's name, and its arguments in terms of `in`.
#define OP(name, ...) {#name, [](const In& in) -> Results { return engine::name(__VA_ARGS__); }}
#define UNARY(name) OP(name, in[0], in.output())
#define BINARY(name) OP(name, in[0], in.last(1, "other"), in.output())
#define SCALED(name)                                                           \
  {#name, [](const In& in) -> Results {                                        \
     const Operand other = in.last(1, "other");                                \
     return in->scalar("alpha") == Scalar(std::int64_t{1})                     \
                ? engine::name(in[0], other, in.output())                      \
                : engine::name(in[0], other, in.scalar("alpha"), in.output()); \
   }}
#define REDUCTION(name) OP(name, in.converted(), in->ints("dim"), in.keepdim(), in.output())
#define SCAN(name) OP(name, in.converted(), in.dim(), in.output())
#define ADDED_PRODUCT(name) \
  OP(name, in[0], in[1], in[2], in.scalar("beta"), in.scalar("alpha"), in.output())

const std::map<std::string_view, Apply>& ops() {
  static const std::map<std::string_view, Apply> table = {
      OP(view, in[0], in->ints("shape")),
      OP(reshape, in[0], in->ints("shape")),
      OP(transpose, in[0], in->integer("dim0"), in->integer("dim1")),
      OP(permute, in[0], in->ints("dims")),
      OP(slice, in[0], in.dim(), in->maybe_integer("start"), in->maybe_integer("end"),
         in->integer("step")),
      OP(narrow, in[0], in.dim(), in->integer("start"), in->integer("length")),
      OP(select, in[0], in.dim(), in->integer("index")),
      OP(expand, in[0], in->ints("shape")),
      {"squeeze",
       [](const In& in) -> Results {
         return in->has("dim") ? squeeze(in[0], in->ints("dim")) : squeeze(in[0]);
       }},
      OP(unsqueeze, in[0], in.dim()),
      OP(chunk, in[0], in->integer("chunks"), in.dim()),
      OP(diagonal, in[0], in->integer("offset"), in->integer("dim1"), in->integer("dim2")),
      OP(unfold, in[0], in->integer("dimension"), in->integer("size"), in->integer("step")),
      OP(as_strided, in[0], in->ints("shape"), in->ints("stride"),
         in->maybe_integer("storage_offset")),
      OP(detach, in[0]),

      OP(contiguous, in[0]),
      OP(clone, in[0]),
      {"copy", [](const In& in) -> Results { return copy_(in[0], in[1]); }},
      {"fill", [](const In& in) -> Results { return fill_(in[0], in.scalar("value")); }},
      OP(to, in[0], to_engine(in->dtype("dtype"))),
      OP(cat, in.all(), in.dim(), in.output()),
      OP(stack, in.all(), in.dim(), in.output()),
      OP(flip, in[0], in->ints("dims")),
      OP(roll, in[0], in->ints("shifts"), in->ints("dims")),
      OP(tril, in[0], in->integer("diagonal"), in.output()),
      OP(triu, in[0], in->integer("diagonal"), in.output()),

      UNARY(neg),
      UNARY(abs),
      UNARY(sign),
      UNARY(exp),
      UNARY(expm1),
      UNARY(log),
      UNARY(log1p),
      UNARY(sqrt),
      UNARY(rsqrt),
      UNARY(reciprocal),
      UNARY(sin),
      UNARY(cos),
      UNARY(tanh),
      UNARY(sigmoid),
      UNARY(relu),
      UNARY(erf),
      UNARY(floor),
      UNARY(ceil),
      UNARY(round),
      OP(gelu, in[0], in.choice<Approximate>("approximate", {"none", "tanh"}), in.output()),

      SCALED(add),
      SCALED(sub),
      OP(div, in[0], in.last(1, "other"),
         in.choice<RoundingMode>("rounding_mode", {"none", "trunc", "floor"}), in.output()),
      OP(pow, in[0], in.last(1, "exponent"), in.output()),
      BINARY(mul),
      BINARY(floor_divide),
      BINARY(remainder),
      BINARY(fmod),
      BINARY(minimum),
      BINARY(maximum),
      BINARY(eq),
      BINARY(ne),
      BINARY(lt),
      BINARY(le),
      BINARY(gt),
      BINARY(ge),
      OP(where, in[0], in[1], in[2], in.output()),
      OP(clamp, in[0], in.bound("min"), in.bound("max"), in.output()),
      OP(masked_fill, in[0], in[1], in.scalar("value"), in.output()),

      REDUCTION(sum),
      REDUCTION(mean),
      REDUCTION(prod),
      REDUCTION(amax),
      REDUCTION(amin),
      REDUCTION(logsumexp),
      OP(var, in[0], in->ints("dim"),
         in->has("correction") ? in->real("correction") : in->real("unbiased"), in.keepdim(),
         in.output()),
      OP(argmax, in[0], in->maybe_integer("dim"), in.keepdim(), in.output()),
      OP(argmin, in[0], in->maybe_integer("dim"), in.keepdim(), in.output()),
      SCAN(cumsum),
      SCAN(softmax),
      SCAN(log_softmax),
      OP(sort, in[0], in.dim(), in->flag("descending")),
      OP(topk, in[0], in->integer("k"), in.dim(), in->flag("largest")),

      OP(matmul, in[0], in[1], in.output()),
      OP(mm, in[0], in[1], in.output()),
      OP(bmm, in[0], in[1], in.output()),
      ADDED_PRODUCT(addmm),
      ADDED_PRODUCT(addmv),
      ADDED_PRODUCT(baddbmm),

      OP(gather, in[0], in.dim(), in[1], in.output()),
      OP(index_select, in[0], in.dim(), in[1], in.output()),
      OP(index_add, in[0], in.dim(), in[1], in[2], in.scalar("alpha"), in.output()),
      OP(scatter, in[0], in.dim(), in[1], in.last(2, "value"), in.output()),
      OP(scatter_add, in[0], in.dim(), in[1], in[2], in.output()),
      OP(scatter_reduce, in[0], in.dim(), in[1], in[2],
         in.choice<ScatterReduce>("reduce", {"sum", "prod", "mean", "amax", "amin"}),
         in->flag("include_self"), in.output()),

      OP(layer_norm, in[0], in->ints("normalized_shape"), in.maybe(1), in.maybe(2),
         in->real("eps")),
      OP(cross_entropy, in[0], in[1], in.choice<Reduction>("reduction", {"none", "mean", "sum"}),
         in->integer("ignore_index"), in->real("label_smoothing")),
      OP(conv2d, in[0], in[1], in.maybe(2), in->ints("stride"), in->ints("padding"),
         in->ints("dilation"), in->integer("groups")),
      OP(max_pool2d, in[0], in->ints("kernel_size"), in->ints("stride"), in->ints("padding"),
         in->ints("dilation"), in->flag("ceil_mode")),
      OP(avg_pool2d, in[0], in->ints("kernel_size"), in->ints("stride"), in->ints("padding"),
         in->flag("ceil_mode"), in->flag("count_include_pad")),
  };
  return table;
}

class NativeAdapter final : public Adapter {
 public:
  explicit NativeAdapter(int threads) : threads_(threads) {}

  EngineInfo info() const override {
    // docs/ops.md promises 2 ulps, for the engine's own functions and those of the C library.
    return {.name = "native",
            .version = STRAIN_VERSION + choices_,
            .contract = {.function_ulps = 2,
                         .refuses_self_overlap = true,
                         .refuses_misshapen_out = true,
                         .refuses_out_with_grad = true,
                         .refuses_atomically = true,
                         .differentiates_partial_scatter = true,
                         .has_usual_kinks = true,
                         .converts_to_nearest = true,
                         .keeps_gradients_in_f32 = true},
            .gradients = true,
            .threads = threads_};
  }

  void configure(std::string_view key, std::string_view value) override {
    if (key == "cpu") {
      set_instruction_set(instruction_set_named(value));
      choices_.append("+").append(to_string(instruction_set()));
    } else if (key == "device") {
      if (value != "simulated") {
        throw Unsupported("native has no device '" + std::string(value) +
                          "': it computes on cpu or simulated");
      }
      device_.emplace();
      choices_.append("+").append(value);
    } else {
      Adapter::configure(key, value);
    }
  }

  bool supports(std::string_view op, Form /*form*/) const override { return ops().contains(op); }

  Handle wrap(const Buffer& buffer) override {
    const Layout& layout = buffer.layout;
    const engine::DType dtype = to_engine(layout.dtype);
    const engine::Buffer memory =
        engine::Buffer::borrow(device_ ? LateDevice::kDevice : Device::cpu(), buffer.storage,
                               buffer.elements * size_of(dtype));
    const Tensor tensor = from_buffer(memory, dtype, layout.shape, layout.strides, layout.offset);
    return buffer.requires_grad ? set_requires_grad(tensor) : tensor;
  }

  std::vector<Handle> apply(const Call& call) override {
    const In in(call);
    std::vector<Handle> results;
    run(device_ ? in.all() : std::vector<Tensor>(),
        [&] { results = ops().at(call.op)(in).handles; });
    return results;
  }

  Description describe(const Handle& handle) override {
    const auto& tensor = std::any_cast<const Tensor&>(handle);
    const auto dtype = std::find(kEngineDTypes.begin(), kEngineDTypes.end(), tensor.dtype()) -
                       kEngineDTypes.begin();
    const std::int64_t skipped =
        tensor.numel() == 0 ? 0 : tensor.storage_offset() * size_of(tensor.dtype());
    return {static_cast<const std::byte*>(tensor.address()) - skipped,
            {static_cast<DType>(dtype), Ints(tensor.shape().begin(), tensor.shape().end()),
             Ints(tensor.strides().begin(), tensor.strides().end()), tensor.storage_offset()}};
  }

  Failure classify(const std::exception& error) const override {
    const bool is_refusal = dynamic_cast<const Error*>(&error) != nullptr &&
                            dynamic_cast<const SyncError*>(&error) == nullptr;
    return {is_refusal ? Failure::Kind::refusal : Failure::Kind::internal, error.what()};
  }

  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
    std::optional<Tensor> seed;
    if (cotangent != nullptr) seed = std::any_cast<const Tensor&>(*cotangent);
    run(seed ? std::vector{*seed} : std::vector<Tensor>(),
        [&] { engine::backward(std::any_cast<const Tensor&>(root), seed, retain_graph); });
  }

  std::optional<Handle> grad(const Handle& leaf) override {
    std::optional<Tensor> gradient = engine::grad(std::any_cast<const Tensor&>(leaf));
    if (!gradient) return std::nullopt;
    run({}, [&] { gradient = clone(*gradient); });
    return *gradient;
  }

  void set_threads(int count) override {
    if (count != num_threads()) set_num_threads(count);
    // Generated tensors are mostly tiny, and would never reach the pool at the usual grain.
    set_grain_size(count > 1 ? 1 : usual_grain_);
  }

 private:
  void run(const std::vector<Tensor>& operands, FunctionRef<void()> call) {
    device_ ? device_->run(operands, call) : call();
  }

  int threads_;
  std::optional<LateDevice> device_;
  std::string choices_;
  std::int64_t usual_grain_ = grain_size();
};

}  // namespace

std::unique_ptr<Adapter> make_native_adapter(int threads) {
  return std::make_unique<NativeAdapter>(threads);
}

}  // namespace strain::fuzz

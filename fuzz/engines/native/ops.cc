// The table of ops. Each row is compiled twice: over Values to run a call, and over Words to spell
// it.

#include "fuzz/engines/native/ops.h"

#include <algorithm>
#include <map>

#include "fuzz/engines/native/words.h"
#include "fuzz/program/name.h"

namespace strain::fuzz::native {
namespace {

using engine::Tensor;

struct Results {
  Results(const Tensor& tensor) : handles{tensor} {}
  Results(const Sorted& sorted) : handles{sorted.values, sorted.indices} {}
  Results(const QR& factors) : handles{factors.q, factors.r} {}
  Results(const SVD& factors) : handles{factors.u, factors.s, factors.vh} {}
  Results(const Eigenpairs& pairs) : handles{pairs.values, pairs.vectors} {}
  Results(const std::vector<Tensor>& tensors) : handles(tensors.begin(), tensors.end()) {}

  std::vector<Handle> handles;
};

/// A call's operands and attributes, in the engine's types.
class Values {
 public:
  explicit Values(const Call& call) : call_(call) {}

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

  engine::DType dtype() const { return to_engine(call_.arguments.dtype("dtype")); }
  engine::Scalar scalar(std::string_view key) const {
    return std::visit([](auto value) { return engine::Scalar(value); },
                      call_.arguments.scalar(key));
  }
  std::optional<Operand> bound(std::string_view key) const {
    return call_.arguments.has(key) ? std::optional(Operand(scalar(key))) : std::nullopt;
  }
  std::optional<engine::Scalar> maybe_scalar(std::string_view key) const {
    return call_.arguments.has(key) ? std::optional(scalar(key)) : std::nullopt;
  }
  /// The operand `index`, or the attribute that stands in for it.
  Operand last(std::size_t index, std::string_view key) const {
    return index < call_.operands.size() ? Operand((*this)[index]) : Operand(scalar(key));
  }
  /// The position of a word attribute among `words`, as the engine's enum.
  template <typename Enum>
  Enum choice(std::string_view /*type*/, std::string_view key,
              std::initializer_list<std::string_view> words) const {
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
    const engine::DType dtype = this->dtype();
    if (call_.form == Form::in_place && dtype != (*this)[0].dtype())
      throw Unsupported("dtype= in place");
    if (!is_floating(dtype) && dtype != engine::DType::kI64)
      throw Unsupported("sums of integers are i64");
    return to((*this)[0], dtype);
  }

  Results call(std::string_view /*name*/, const auto& function, const auto&... arguments) const {
    return function(arguments...);
  }

 private:
  const Call& call_;
};

struct Row {
  Results (*run)(const Values&);
  std::string (*spell)(const Words&);
};

// `in` gives the line's operands and attributes.
#define ROW(name, expression)                                   \
  {                                                             \
    #name, {                                                    \
      [](const Values& in) -> Results { return (expression); }, \
          [](const Words& in) { return (expression); }          \
    }                                                           \
  }
#define CALL(name, ...) \
  in.call(#name, [](const auto&... all) { return engine::name(all...); }, __VA_ARGS__)
#define CHOICE(Enum, key, ...) in.choice<Enum>(#Enum, key, {__VA_ARGS__})
#define OP(name, ...) ROW(name, CALL(name, __VA_ARGS__))
#define UNARY(name) OP(name, in[0], in.output())
#define BINARY(name) OP(name, in[0], in.last(1, "other"), in.output())
#define SCALED(name)                                                  \
  ROW(name, in->scalar("alpha") == Scalar(std::int64_t{1})            \
                ? CALL(name, in[0], in.last(1, "other"), in.output()) \
                : CALL(name, in[0], in.last(1, "other"), in.scalar("alpha"), in.output()))
#define REDUCTION(name) OP(name, in.converted(), in->ints("dim"), in->flag("keepdim"), in.output())
#define SCAN(name) OP(name, in.converted(), in->integer("dim"), in.output())
#define ADDED_PRODUCT(name) \
  OP(name, in[0], in[1], in[2], in.scalar("beta"), in.scalar("alpha"), in.output())

const auto& rows() {
  static const std::map<std::string_view, Row, NameOrder> table = {
      OP(view, in[0], in->ints("shape")),
      OP(reshape, in[0], in->ints("shape")),
      OP(transpose, in[0], in->integer("dim0"), in->integer("dim1")),
      OP(permute, in[0], in->ints("dims")),
      OP(slice, in[0], in->integer("dim"), in->maybe_integer("start"), in->maybe_integer("end"),
         in->integer("step")),
      OP(narrow, in[0], in->integer("dim"), in->integer("start"), in->integer("length")),
      OP(select, in[0], in->integer("dim"), in->integer("index")),
      OP(expand, in[0], in->ints("shape")),
      ROW(squeeze, in->has("dim") ? CALL(squeeze, in[0], in->ints("dim")) : CALL(squeeze, in[0])),
      OP(unsqueeze, in[0], in->integer("dim")),
      OP(chunk, in[0], in->integer("chunks"), in->integer("dim")),
      OP(diagonal, in[0], in->integer("offset"), in->integer("dim1"), in->integer("dim2")),
      OP(unfold, in[0], in->integer("dimension"), in->integer("size"), in->integer("step")),
      OP(as_strided, in[0], in->ints("shape"), in->ints("stride"),
         in->maybe_integer("storage_offset")),
      OP(detach, in[0]),

      OP(contiguous, in[0]),
      OP(clone, in[0]),
      ROW(copy, CALL(copy_, in[0], in[1])),
      ROW(fill, CALL(fill_, in[0], in.scalar("value"))),
      OP(to, in[0], in.dtype()),
      OP(cat, in.all(), in->integer("dim"), in.output()),
      OP(stack, in.all(), in->integer("dim"), in.output()),
      OP(flip, in[0], in->ints("dims")),
      OP(roll, in[0], in->ints("shifts"), in->ints("dims")),
      OP(pad, in[0], in->ints("pad"),
         CHOICE(PadMode, "mode", "constant", "reflect", "replicate", "circular"),
         in.maybe_scalar("value")),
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
      UNARY(silu),
      OP(gelu, in[0], CHOICE(Approximate, "approximate", "none", "tanh"), in.output()),

      SCALED(add),
      SCALED(sub),
      OP(div, in[0], in.last(1, "other"),
         CHOICE(RoundingMode, "rounding_mode", "none", "trunc", "floor"), in.output()),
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
         in->has("correction") ? in->real("correction") : in->real("unbiased"), in->flag("keepdim"),
         in.output()),
      OP(argmax, in[0], in->maybe_integer("dim"), in->flag("keepdim"), in.output()),
      OP(argmin, in[0], in->maybe_integer("dim"), in->flag("keepdim"), in.output()),
      SCAN(cumsum),
      SCAN(softmax),
      SCAN(log_softmax),
      OP(sort, in[0], in->integer("dim"), in->flag("descending")),
      OP(topk, in[0], in->integer("k"), in->integer("dim"), in->flag("largest")),

      OP(matmul, in[0], in[1], in.output()),
      OP(mm, in[0], in[1], in.output()),
      OP(bmm, in[0], in[1], in.output()),
      ADDED_PRODUCT(addmm),
      ADDED_PRODUCT(addmv),
      ADDED_PRODUCT(baddbmm),

      OP(gather, in[0], in->integer("dim"), in[1], in.output()),
      OP(index_select, in[0], in->integer("dim"), in[1], in.output()),
      OP(embedding, in[0], in[1],
         in->integer("padding_idx") == -1 ? std::nullopt : in->maybe_integer("padding_idx")),
      OP(index_add, in[0], in->integer("dim"), in[1], in[2], in.scalar("alpha"), in.output()),
      OP(scatter, in[0], in->integer("dim"), in[1], in.last(2, "value"), in.output()),
      OP(scatter_add, in[0], in->integer("dim"), in[1], in[2], in.output()),
      OP(scatter_reduce, in[0], in->integer("dim"), in[1], in[2],
         CHOICE(ScatterReduce, "reduce", "sum", "prod", "mean", "amax", "amin"),
         in->flag("include_self"), in.output()),

      OP(layer_norm, in[0], in->ints("normalized_shape"), in.maybe(1), in.maybe(2),
         in->real("eps")),
      OP(rms_norm, in[0], in->ints("normalized_shape"), in.maybe(1), in->real("eps")),
      OP(batch_norm, in[0], in[1], in[2], in.maybe(3), in.maybe(4), in->real("eps")),
      OP(scaled_dot_product_attention, in[0], in[1], in[2], in.maybe(3), in->flag("is_causal"),
         in->has("scale") ? std::optional(in->real("scale")) : std::nullopt,
         in->flag("enable_gqa")),
      OP(rope, in[0], in->integer("offset"), in->real("base"), in->flag("interleaved")),
      OP(cross_entropy, in[0], in[1], CHOICE(Reduction, "reduction", "none", "mean", "sum"),
         in->integer("ignore_index"), in->real("label_smoothing")),
      OP(conv2d, in[0], in[1], in.maybe(2), in->ints("stride"), in->ints("padding"),
         in->ints("dilation"), in->integer("groups")),
      OP(max_pool2d, in[0], in->ints("kernel_size"), in->ints("stride"), in->ints("padding"),
         in->ints("dilation"), in->flag("ceil_mode")),
      OP(avg_pool2d, in[0], in->ints("kernel_size"), in->ints("stride"), in->ints("padding"),
         in->flag("ceil_mode"), in->flag("count_include_pad")),

      OP(solve, in[0], in[1]),
      OP(solve_triangular, in[0], in[1], in->flag("upper"), in->flag("unitriangular")),
      OP(inv, in[0]),
      OP(det, in[0]),
      OP(cholesky, in[0]),
      OP(qr, in[0]),
      OP(svd, in[0]),
      OP(eigh, in[0]),
  };
  return table;
}

}  // namespace

bool has_op(std::string_view op) { return rows().contains(op); }

std::vector<Handle> run_op(const Call& call) {
  return rows().at(call.op).run(Values(call)).handles;
}

std::string spell_op(const Call& call) { return rows().at(call.op).spell(Words(call)); }

}  // namespace strain::fuzz::native

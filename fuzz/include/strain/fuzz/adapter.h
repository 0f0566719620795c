#pragma once

// What Strain needs from an engine. This header is C++17, as some engines' headers are.

#include <any>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "strain/fuzz/arguments.h"
#include "strain/fuzz/spelling.h"

namespace strain::fuzz {

/// Holds one of the engine's own tensors.
using Handle = std::any;

/// Element `i` of a tensor is `offset + sum(i[d] * strides[d])` elements into its storage.
struct Layout {
  DType dtype = DType::f32;
  Ints shape;
  Ints strides;
  std::int64_t offset = 0;
};

/// Memory that the harness owns. It outlives every handle of the program.
struct Buffer {
  void* storage = nullptr;
  std::int64_t elements = 0;
  Layout layout;
  bool requires_grad = false;
};

/// A tensor as the engine holds it. `storage` is host memory that stays in place for as long as the
/// tensor lives. Tensors that alias each other have the same `storage`.
struct Description {
  const void* storage = nullptr;
  Layout layout;
};

/// What each handle of a Call holds in Adapter::spell: a variable of the reproducer.
struct Named {
  std::string name;
  Layout layout;
};

enum class Form : std::uint8_t { plain, in_place, out };

/// A result as the program means it.
struct Meant {
  DType dtype;
  Ints shape;
};

/// One line of a program. `op` has no trailing underscore: `add_ x y` is "add" with Form::in_place.
struct Call {
  std::string_view op;
  Form form;
  std::vector<const Handle*> operands;
  const Handle* out;
  Arguments arguments;
  /// For an engine that must be told what to allocate, or has no rules of its own for ranks and
  /// dtypes. Empty if the line is not valid. Whatever an adapter takes from here goes unchecked.
  std::vector<Meant> results = {};
  /// The dtype to which PyTorch's rules convert the operands, other than indices and masks.
  DType compute = DType::f32;

  template <typename Tensor>
  const Tensor& operand(std::size_t index) const {
    return std::any_cast<const Tensor&>(*operands.at(index));
  }
};

/// What an engine promises. The oracle derives every bound from this and holds no tolerance of its
/// own.
struct Contract {
  /// The largest error of exp, log, sin, pow and the like, in units in the last place.
  double function_ulps = 1;
  /// The absolute error of the erf inside `gelu`, where an engine uses a cheaper one there.
  double gelu_erf_error = 0;
  /// Sums and products of f16 and bf16 are kept in f32 until the end.
  bool accumulates_in_f32 = true;
  /// A destination that overlaps itself is refused. Otherwise writing to one is unspecified.
  bool refuses_self_overlap = false;
  /// An `out=` of the wrong shape is refused. Otherwise it is unspecified, and is never tried.
  bool refuses_misshapen_out = false;
  /// `out=` beside a tensor that requires grad is refused at once. Otherwise it is unspecified.
  bool refuses_out_with_grad = false;
  /// A refused call leaves even its destination as it was.
  bool refuses_atomically = false;
  /// The scatters have gradients for a source that is larger than the index. PyTorch documents that
  /// it has none.
  bool differentiates_partial_scatter = false;
  /// So has every other call that PyTorch's backward may refuse, such as `floor_divide`.
  bool differentiates_every_call = false;

  /// A line that PyTorch's rules make invalid is refused. Otherwise it only must not crash.
  bool refuses_invalid = true;
  /// Otherwise such a line breaks the caller's side of the contract, and is never run.
  bool survives_invalid = true;
  /// An index out of range is refused. Otherwise it is never tried.
  bool checks_indices = true;
  /// An integer division by zero, or one that overflows, does not crash. Otherwise it is never
  /// tried.
  bool checks_divisors = true;
  /// A destination may overlap an operand. Otherwise that is never tried, but for an elementwise op
  /// that writes each element where it read it.
  bool handles_overlap = true;
  /// Even where one of the two has gaps, or repeats an element. Otherwise that is never tried.
  bool handles_sparse_overlap = true;
  /// A view shares its operand's memory, and no other result does. Otherwise results are values:
  /// any may be a copy or share memory, with any strides, and only their elements are judged.
  bool has_views = true;

  /// A further absolute error of exp, log, sin, pow and the like, below f64.
  double function_error = 0;
  /// The error of `reciprocal` below f64, in units in the last place of f32, where it is no
  /// division.
  double reciprocal_ulps = 0;
  /// Subnormal operands and results may be taken for zero.
  bool flushes_subnormals = false;
  /// Otherwise either zero passes for the other.
  bool keeps_sign_of_zero = true;
  /// `round` takes a tie away from zero, as in C, and not to the even neighbour.
  bool rounds_ties_away = false;
  /// Otherwise the results that depend on such an operand are unspecified.
  bool takes_nan = true;
  bool takes_infinity = true;
  /// The same for a finite operand of a greater size.
  double largest_operand = std::numeric_limits<double>::infinity();

  /// At a kink, the gradient is PyTorch's: tied extremes share it evenly, `relu` and `abs` have
  /// none at 0, `clamp` passes it at a bound, and the first maximum of a window takes it. Otherwise
  /// any slope between the two sides passes.
  bool has_usual_kinks = false;
  /// `to` and `copy` give the nearest float, rounding once. Otherwise either neighbour passes.
  bool converts_to_nearest = false;
  /// The gradients of f16 and bf16 are passed on and added up in f32, and rounded at a leaf alone.
  /// It is read from the engine's contract, and not from an op's.
  bool keeps_gradients_in_f32 = false;
  /// As `flushes_subnormals`, for the lines that compute in bf16.
  bool flushes_in_bf16 = false;

  /// Floor division of floats is Python's `//`, which floors the true quotient, or it floors the
  /// rounded one. With neither promise, both pass.
  bool floors_as_python = false;
  bool floors_rounded_quotient = false;
  /// `argmax` and `argmin` give the first of several extremes. Otherwise any of them passes.
  bool picks_first_of_ties = false;
  /// Where a number stands in for an operand beside f16 or bf16, the op computes in f32. Otherwise
  /// the number may be rounded to the half first.
  bool takes_numbers_in_f32 = false;
  /// A division by a number, or by a tensor that is broadcast, may multiply by its reciprocal.
  bool divides_by_reciprocal = false;
  /// The same call on the same tensors gives the same result again.
  bool repeats_results = true;
  /// `flip` gives a view with negative strides, and not a copy.
  bool flips_as_view = false;
  /// A product takes floats of two dtypes, and gives the dtype that holds both. Otherwise that is
  /// unspecified.
  bool mixes_factors = false;
  /// A product may first round both factors to the narrower one's dtype. Beside quantised blocks,
  /// it may quantise the other factor to 8 bits in blocks of the same length.
  bool narrows_factors = false;
  /// The error of any division below f64, in units in the last place, where it is not IEEE's.
  double division_ulps = 0;
  /// A line in f32 or f16 may round its operands and each of its steps to f16.
  bool steps_in_f16 = false;
  /// `wrap` takes a buffer of up to 2^33 elements, and neither it nor an op copies the whole of
  /// that. Otherwise no tensor with `gap=` or `lead=` is read.
  bool takes_huge_tensors = false;
  /// A compiler may add up the terms of several lines in another order, as (x + a) + b = x + (a +
  /// b).
  bool regroups_sums = false;

  /// Several threads may be in `apply` at once, and release handles, while none writes what another
  /// uses. Otherwise no line with `thread=` is run. `classify` is called on the thread that threw.
  bool calls_concurrently = false;
  /// The same for `backward` with `retain_graph`, through shared nodes and into shared leaves.
  bool differentiates_concurrently = false;
  /// The same for `set_threads` and `clear_cache`, beside any other call.
  bool configures_concurrently = false;
};

/// Sets the field of Contract that has this name. Yes is 1, and no is 0. An empty `op` or `dtype`
/// stands for all.
struct Promise {
  std::string name;
  double value = 0;
  std::string op = {};
  std::string dtype = {};
};

/// One way in which a compiler runs a whole program: up to some stage, or with some option.
struct Mode {
  /// It ends a finding's title, after "in": "optimisation level 2".
  std::string name;
  /// How often a campaign picks it, beside the others. With zero, it only serves to tell which
  /// stage goes wrong first.
  int share = 1;
  /// The engine whose bug it is if this mode fails, where that is another one.
  std::string engine = {};
};

struct EngineInfo {
  std::string name;
  std::string version;
  Contract contract;
  bool gradients = false;
  /// The thread count with which each program starts.
  int threads = 1;
  /// It is lazy, or compiles: each program is also run whole. See Adapter::defer.
  bool runs_whole = false;
  /// No tensor of a higher rank is generated.
  int max_rank = 16;
  /// The ops whose promises are not those of `contract`, by their names in Call::op.
  std::map<std::string, Contract, std::less<>> op_contracts = {};
  /// These amend the contracts above, and the one with the narrowest key wins.
  std::vector<Promise> promises = {};
  /// No other dtype reaches the adapter. This default does not grow when Strain gains a dtype.
  std::vector<std::string> dtypes = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8", "bool"};
  /// It is never run line by line: each `wrap` and `apply` is between `defer` and `evaluate`.
  bool runs_only_whole = false;
  /// `wrap` uploads its buffer, and Description::storage only tells storages apart. Strain keeps a
  /// host copy of each through `storage_bytes` and `download`.
  bool has_device_memory = false;
  /// How long one call may take on a correct engine. Strain also measures that as it goes.
  double slow_call_seconds = 0;
  /// Strain fills this in from the promises that name a dtype.
  std::map<DType, std::map<std::string, Contract, std::less<>>> dtype_contracts = {};
  /// The plainest comes first, and a finding names the first that fails. See Adapter::set_mode.
  std::vector<Mode> modes = {};
  /// For an engine that runs only whole programs, and takes far longer to compile one than to run
  /// it: a campaign joins this many into one, and runs that on many sets of data. The adapter must
  /// keep its latest compiled program for as long as only the data changes.
  int programs_per_compile = 0;
  /// Generated programs then call Adapter::clear_cache.
  bool has_cache = false;

  const Contract& contract_of(std::string_view op) const {
    const auto found = op_contracts.find(op);
    return found == op_contracts.end() ? contract : found->second;
  }
  /// For a line that computes in `dtype`.
  const Contract& contract_of(std::string_view op, DType dtype) const {
    const auto ops = dtype_contracts.find(dtype);
    if (ops == dtype_contracts.end()) return contract_of(op);
    const auto found = ops->second.find(op);
    return found == ops->second.end() ? contract_of(op) : found->second;
  }
};

/// What an exception from the engine means.
struct Failure {
  enum class Kind : std::uint8_t {
    refusal,      ///< The engine says that the call is invalid.
    unsupported,  ///< The engine says that it lacks this op for these dtypes or options.
    internal,     ///< The engine says that it has a bug: an assert, or an unexpected exception.
  };
  Kind kind;
  std::string message;
};

/// An adapter throws this for a form or an option that its engine does not have.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Passes layouts through as they are: one that makes its inputs contiguous hides bugs. It lets the
/// engine's exceptions out, and `classify` says what they mean.
class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual EngineInfo info() const = 0;
  virtual bool supports(std::string_view op, Form form) const = 0;

  /// A tensor over `buffer`, without a copy.
  virtual Handle wrap(const Buffer& buffer) = 0;
  /// The call's results, computed. They are ignored for the in-place and `out=` forms.
  virtual std::vector<Handle> apply(const Call& call) = 0;
  virtual Description describe(const Handle& tensor) = 0;
  virtual Failure classify(const std::exception& error) const = 0;

  /// `cotangent` is null for a root of one element.
  virtual void backward(const Handle& /*root*/, const Handle* /*cotangent*/,
                        bool /*retain_graph*/) {
    throw Unsupported("the engine has no gradients");
  }
  /// A copy of the gradient that has accumulated in `leaf`, if it has one.
  virtual std::optional<Handle> grad(const Handle& /*leaf*/) {
    throw Unsupported("the engine has no gradients");
  }
  virtual void set_threads(int /*count*/) {}

  /// Whether the op can compute in `dtype`, or for the op "tensor", whether the engine has `dtype`
  /// at all. Other lines are not generated, and count as unsupported. It is only asked about
  /// EngineInfo::dtypes.
  virtual bool computes_in(std::string_view /*op*/, DType /*dtype*/) const { return true; }
  /// Takes the value of `--cpu` or `--device` under the key "cpu" or "device", before any other
  /// call.
  virtual void configure(std::string_view key, std::string_view /*value*/) {
    throw Unsupported(info().name + " does not take --" + std::string(key));
  }

  /// Starts a whole run, when no handle is alive. Up to `evaluate` there are only calls of `wrap`
  /// and `apply`, and `apply` should compute nothing. Each is valid, or has worked in a run line by
  /// line.
  virtual void defer() {}
  /// Ends the deferral, and computes `outputs`, which it may replace. All other handles but those
  /// from `wrap` are gone, so their memory may be reused. `describe`, `backward` and `grad` follow.
  /// If the engine fails before this call, it is still made, with no outputs.
  virtual void evaluate(const std::vector<Handle*>& /*outputs*/) {}

  /// With EngineInfo::has_device_memory: the size of the tensor's storage.
  virtual std::size_t storage_bytes(const Handle& /*tensor*/) {
    throw std::logic_error("the adapter has device memory, and lacks storage_bytes");
  }
  /// Waits for the device, and copies the first `bytes` of the tensor's storage to `host`.
  virtual void download(const Handle& /*tensor*/, void* /*host*/, std::size_t /*bytes*/) {
    throw std::logic_error("the adapter has device memory, and lacks download");
  }

  /// With an answer, reproducers in `dialect` make the engine's own calls. Without one for C++,
  /// they call this adapter.
  virtual std::optional<Spelling> spelling(Dialect /*dialect*/) const { return std::nullopt; }
  /// An expression for what `apply` does with `call`, whose handles each hold a Named. Two or three
  /// results are a pair or a tuple, and those of `chunk` a vector or a list. Throws Unsupported if
  /// there is none.
  virtual std::string spell(const Call& /*call*/, Dialect /*dialect*/) const {
    throw Unsupported("the adapter does not spell its calls");
  }

  /// Chooses one of EngineInfo::modes, before `defer` or `spelling`.
  virtual void set_mode(int /*index*/) {}
  /// How many places in the compiler have been reached so far, such as lines or passes. With
  /// EngineInfo::programs_per_compile, the programs that raise it get more children.
  virtual std::uint64_t places_reached() { return 0; }

  /// Frees the memory that the engine keeps for reuse. It may come while work is deferred.
  virtual void clear_cache() {}
  /// Calls `join`, which waits for threads that call this adapter. An engine whose caller holds a
  /// global lock lets go of that meanwhile.
  virtual void wait(const std::function<void()>& join) { join(); }
};

/// Each adapter defines this, and becomes one fuzz target.
std::unique_ptr<Adapter> make_adapter();

struct Loaded {
  /// Otherwise Strain starts a new process, and loads the engine again, wherever it would fork.
  bool can_fork = true;
};

/// An adapter may define this beside make_adapter, for the slow part of its engine's start. It runs
/// once, before Strain forks the processes that call make_adapter. `arguments` are the target's.
[[gnu::weak]] Loaded load_engine(const std::vector<std::string>& arguments);

}  // namespace strain::fuzz

#pragma once

// What a line should do, as far as its operands' dtypes, shapes and aliasing can tell.

#include <optional>
#include <string_view>
#include <vector>

#include "fuzz/model/tensor.h"
#include "fuzz/program/program.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

struct Op;

/// An instruction with its op and its tensors looked up.
struct Line {
  const Instruction& instruction;
  const Op& op;
  Form form;
  std::vector<const Tensor*> operands;
  /// What an in-place or `out=` form writes into.
  const Tensor* destination;
  Arguments args;
  /// What the engine promises for this op, in any dtype.
  const Contract& contract;

  const Tensor& operator[](std::size_t index) const { return *operands[index]; }
  bool any_requires_grad() const;
};

enum class Legality : std::uint8_t {
  valid,
  /// A clean refusal and the right result are both correct.
  may_refuse,
  /// Engines differ. The line must not crash, and Plan::settled says what holds of its results.
  unspecified,
  must_refuse,
  /// Running it could leave the engine's tensors unlike the model's, so it is not run.
  off_limits,
};

/// What holds of an unspecified line's results on every engine that takes it. Each includes those
/// before it.
enum class Settled : std::uint8_t { nothing, shape, dtype, elements };

enum class Aliasing : std::uint8_t {
  fresh,
  view,
  /// The engine chooses between a view and a copy.
  either,
};

struct Result {
  DType dtype;
  Shape shape;
  /// Where it lies in the first operand's storage, if it is a view.
  Positions positions = {};
};

struct Plan {
  Legality legality = Legality::valid;
  /// Why it is not plainly valid.
  std::string_view reason;
  Settled settled = Settled::nothing;
  std::vector<Result> results;
  /// For a `tensor` line, the layout that it asks for.
  Layout declared;
  /// The dtype in which the formula runs.
  DType compute = DType::f32;
  /// Bit `k` says that operand `k` is an index or a mask, which is not converted to `compute`.
  std::uint64_t unconverted = 0;
  /// Its results are its operands' elements in `compute`, with no arithmetic.
  bool only_converts = false;
  Aliasing aliasing = Aliasing::fresh;
  /// Scalar steps beyond reading the operands and writing the results.
  std::int64_t work = 0;
  /// The formula's steps for each element, where they are more than is usual in the op's family.
  std::int64_t formula_steps = 0;

  /// The engine's result has this many more rows before those of the model's. See huge.h.
  std::int64_t lead = 0;

  // What the formula asks of the data, so that the generator can provide it.
  /// The second operand's values must be in [0, index_bound).
  std::optional<std::int64_t> index_bound;
  /// The second operand must hold no zero.
  bool needs_divisor = false;

  /// The processor's own division would fail on the data.
  bool may_trap = false;

  /// Whether it is legal depends on the first operand's strides.
  bool needs_strides = false;
  /// What it shows depends on where the first operand lies in its storage.
  bool reads_storage = false;
  bool result_is_contiguous = false;
  /// Every element gets the same value, so a destination that overlaps itself does no harm.
  bool uniform_result = false;
  /// The elements of a lane may come in any order, so only a run on the engine can tell which.
  bool order_is_free = false;
  bool detaches = false;
  /// See Lineage::irregular.
  bool irregular = false;
  /// The engine may refuse to differentiate this line. A gradient that it gives must be right.
  bool backward_is_partial = false;
  /// By design, its backward leaves out elements that its result depends on.
  bool withholds_gradient = false;
  /// It is off limits because its result would depend on the order of the threads.
  bool races = false;

  bool has_result() const { return legality <= Legality::may_refuse; }
  void allow_refusal(std::string_view why);
  /// Makes the line unspecified unless `holds`. Unlike `undecided_unless`, it lets the rule go on
  /// to the results, of which this much is `still` settled.
  void leave_open_unless(bool holds, Settled still, std::string_view why);
  /// Adds a result. The first one also sets `compute`. Throws Illegal or OverLimit for its size.
  void add(DType dtype, Shape shape);
};

/// Thrown by a rule, or by a formula where legality depends on the data. `reason` is a literal.
struct Illegal {
  Legality legality;
  std::string_view reason;
  bool even_when_empty = false;
};

/// Thrown for a line that is past one of the format's limits.
struct OverLimit {
  std::string cause;
};

/// The engine must refuse the line unless `holds`. With an empty operand the line is only
/// unspecified, since engines return early then, before their checks.
inline void refuse_unless(bool holds, std::string_view reason) {
  if (!holds) throw Illegal{Legality::must_refuse, reason};
}
/// The same, even with an empty operand.
inline void always_refuse_unless(bool holds, std::string_view reason) {
  if (!holds) throw Illegal{Legality::must_refuse, reason, true};
}
/// Engines differ even on the shape unless `holds`, so the line only must not crash.
inline void undecided_unless(bool holds, std::string_view reason) {
  if (!holds) throw Illegal{Legality::unspecified, reason};
}

/// The line is not run unless `holds`.
inline void try_only_if(bool holds, std::string_view reason) {
  if (!holds) throw Illegal{Legality::off_limits, reason};
}

/// Throws OverLimit if `elements` is too many for one tensor.
void limit_elements(Wide elements);

}  // namespace strain::fuzz

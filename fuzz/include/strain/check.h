#pragma once

// Checks a kernel against a reference, with no tolerance. docs/check-cpp.md is the manual. Link
// `strain::check`. This header is C++17.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "strain/fuzz/arguments.h"

namespace strain::check {

using fuzz::DType;
using fuzz::Ints;
using Sizes = std::map<std::string, std::int64_t>;

/// The values that a named size may have: `choices`, or else the multiples from `min` to `max`.
struct Size {
  std::int64_t min = 0;
  std::optional<std::int64_t> max = {};
  std::int64_t multiple = 1;
  Ints choices = {};
};

enum class Layouts : std::uint8_t {
  /// Permuted, with gaps or an offset, and for a tensor that is only read, expanded or overlapping.
  any,
  /// The same, but the last dim has stride 1.
  rows,
  contiguous,
};

/// Along the last dim.
enum class Order : std::uint8_t { any, sorted, distinct };

/// What the kernel takes in one tensor. What is left empty is as the Spec has it for all.
struct Argument {
  /// Chosen apart from Spec::dtypes.
  std::vector<DType> dtypes = {};
  std::optional<Layouts> layouts = {};
  std::optional<int> alignment = {};
  std::optional<bool> finite = {};
  /// Both ends are included.
  std::optional<double> low = {};
  std::optional<double> high = {};
  /// For indices: an expression of sizes. Values are from `low`, or 0, up to one less.
  std::string below = {};
  /// The only values, if there are any.
  std::vector<double> choices = {};
  /// Values that stand here and there beside the others, such as an index to ignore.
  std::vector<double> also = {};
  Order order = Order::any;
  /// The kernel may write it, though the reference does not.
  bool written = false;
  /// With Spec::grad, whether its gradient is checked. One that is not floating has none.
  bool grad = true;
};

struct Spec {
  std::vector<DType> dtypes = {DType::f32};
  std::map<std::string, Size> sizes = {};
  /// False for sizes that the kernel does not take together.
  std::function<bool(const Sizes&)> where = {};
  /// By the names of the reference's tensors, results included.
  std::map<std::string, Argument> tensors = {};
  /// The choices for each named number.
  std::map<std::string, std::vector<double>> scalars = {};
  /// By default, the tensors that a line makes and no later line reads.
  std::vector<std::string> results = {};
  Layouts layouts = Layouts::any;
  /// In bytes, of the first element, and of each stride that has a gap.
  int alignment = 1;
  /// No input holds NaN or an infinity.
  bool finite = false;
  /// The kernel also gets `grad_RESULT` for each result, and fills `grad_INPUT` for each input.
  bool grad = false;
  /// "tf32", "function_relative_error", and the promises of docs/oracle.md. Yes is 1.
  std::map<std::string, double> promises = {};
  /// Also fails where a result is outside the reference's own rounding, and within that of other
  /// algebra.
  bool strict = false;
  double seconds = 10;
  /// A call that takes longer is a hang.
  double timeout = 10;
  /// By default, each run has another.
  std::optional<std::uint64_t> seed = {};
  /// Where a failure is kept, to be tried first next time. Empty for nowhere.
  std::string folder = ".strain";
  /// Tells apart the saved failures of checks that have the same reference and spec.
  std::string name = "kernel";
  /// Calls the kernel without a fork, for a debugger or for a thread pool that is already running.
  /// A crash then ends the process, and a hang never ends.
  bool in_process = false;
};

/// One tensor of a call. Element `i` is at `address`, plus `sum(i[d] * strides[d])` elements.
struct View {
  void* address = nullptr;
  DType dtype = DType::f32;
  Ints shape;
  Ints strides;

  template <typename Element>
  Element* data() const {
    return static_cast<Element*>(address);
  }
};

/// What the kernel gets. A name that the call lacks is a std::out_of_range.
struct Call {
  std::map<std::string, View> tensors;
  Sizes sizes;
  std::map<std::string, double> scalars;

  const View& operator[](const std::string& name) const { return find(tensors, name); }
  std::int64_t size(const std::string& name) const { return find(sizes, name); }
  double scalar(const std::string& name) const { return find(scalars, name); }

 private:
  template <typename Item>
  static const Item& find(const std::map<std::string, Item>& items, const std::string& name) {
    const auto found = items.find(name);
    if (found == items.end()) throw std::out_of_range("the call has no '" + name + "'");
    return found->second;
  }
};

/// What a check that has passed has tried.
struct Report {
  std::int64_t calls = 0;
  /// Those that were outside the reference's own rounding, and within that of other algebra.
  std::int64_t marginal = 0;
  double seconds = 0;
  /// All of it, in words.
  std::string text;
};

/// The kernel is wrong. `what()` has the least failing case.
struct Finding : std::runtime_error {
  using std::runtime_error::runtime_error;

  std::string title;
  /// "memory", "wrong-result", "crash", "refusal" or "marginal".
  std::string severity;
  Sizes sizes;
  /// A test that needs no check, and fails as long as this case does.
  std::string test;
};

/// Too little could be judged for a pass.
struct Inconclusive : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The spec or the reference is at fault.
struct SpecError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// `reference` is a program (docs/programs.md) whose `tensor` lines without data are the kernel's
/// inputs. Sizes and scalars may stand in it by name. The kernel runs in a child process, so what
/// it changes outside its tensors is lost. Throws Finding, Inconclusive or SpecError.
Report run(const std::function<void(const Call&)>& kernel, std::string_view reference,
           const Spec& spec = {});

}  // namespace strain::check

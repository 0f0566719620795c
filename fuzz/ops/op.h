#pragma once

// An op is one row of data. The checker, the oracle and the generator walk these rows, and never
// look at an op's name.

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "fuzz/model/math.h"
#include "fuzz/ops/draft.h"
#include "fuzz/ops/plan.h"

namespace strain::fuzz {

/// What the interpreter does with a line. Every op of the table proper is `compute`.
enum class Role : std::uint8_t { compute, create, backward, grad, drop, threads, cache };

constexpr bool is_of_gradients(Role role) { return role == Role::backward || role == Role::grad; }

enum class Family : std::uint8_t {
  statements,
  views,
  copies,
  unary,
  binary,
  reductions,
  linear,
  indexing,
  nn,
  factories,
  linalg,
  quantized,
  derivatives
};

/// What kind of steps an op takes on floats, and so how else it could be computed.
enum class Arithmetic : std::uint8_t {
  /// It moves, compares or picks its operands, or jumps at some of them.
  none,
  algebraic,
  transcendental,
};

/// One attribute in an op's signature.
struct Parameter {
  enum class Type : std::uint8_t { flag, integer, number, ints, list, word, dtype };

  std::string_view key;
  Type type;
  bool required = false;
  std::optional<Value> fallback = std::nullopt;
  /// The choices for a word.
  std::vector<std::string_view> words = {};
};

inline Parameter required(std::string_view key, Parameter::Type type) { return {key, type, true}; }
inline Parameter optional(std::string_view key, Parameter::Type type) { return {key, type}; }
inline Parameter flag(std::string_view key, bool fallback) {
  return {key, Parameter::Type::flag, false, fallback};
}
inline Parameter with_default(std::string_view key, Parameter::Type type, std::int64_t fallback) {
  return {key, type, false, fallback};
}

/// A set of dtypes or of forms, one bit each.
template <typename Enum>
class Set {
 public:
  static constexpr std::size_t kRoom = 32;

  constexpr Set(std::initializer_list<Enum> members) {
    for (const Enum member : members) add(member);
  }
  constexpr void add(Enum member) { bits_ |= bit(member); }
  constexpr bool has(Enum member) const { return (bits_ & bit(member)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool operator==(const Set&) const = default;

 private:
  static constexpr std::uint32_t bit(Enum member) { return 1U << static_cast<unsigned>(member); }
  std::uint32_t bits_ = 0;
};
static_assert(kDTypes.size() <= Set<DType>::kRoom);

constexpr Set<DType> dtypes_from(Category least, Category most = Category::floating,
                                 bool with_f8 = false) {
  Set<DType> dtypes = {};
  for (const DType dtype : kDTypes) {
    if (category_of(dtype) >= least && category_of(dtype) <= most && (with_f8 || !is_f8(dtype)))
      dtypes.add(dtype);
  }
  return dtypes;
}

// The classes of dtypes. A new dtype joins those of its format, and no row that lists its dtypes.
inline constexpr Set<DType> kFloats = dtypes_from(Category::floating);
inline constexpr Set<DType> kNumbers = dtypes_from(Category::integer);
inline constexpr Set<DType> kAnyDType = dtypes_from(Category::boolean);
inline constexpr Set<DType> kIntegers = dtypes_from(Category::integer, Category::integer);
inline constexpr Set<DType> kIntegersAndBool = dtypes_from(Category::boolean, Category::integer);
/// Any dtype, and the f8 formats too.
inline constexpr Set<DType> kStorable = dtypes_from(Category::boolean, Category::floating, true);

inline constexpr Set<Form> kPlain = {Form::plain};
inline constexpr Set<Form> kOnlyInPlace = {Form::in_place};
inline constexpr Set<Form> kWithInPlace = {Form::plain, Form::in_place};
inline constexpr Set<Form> kWithOut = {Form::plain, Form::out};
inline constexpr Set<Form> kEveryForm = {Form::plain, Form::in_place, Form::out};

/// A formula's inputs and outputs. Elements are in row-major order, whatever the layouts.
struct Evaluation {
  const Line& line;
  Plan& plan;
  /// Its steps may each be rounded to the plan's dtype. `math.wide()` is for accumulating.
  Math math;
  std::vector<Numbers> in;
  /// Already sized, and full of zeros.
  std::vector<Numbers> out;
  /// The engine's last result, where that holds indices and a tie leaves a choice.
  Numbers picked;
  /// All the engine's results, when an op that has a residual is asked about them.
  std::vector<Numbers> given = {};
};

struct Op {
  static constexpr int kMany = 64;

  std::string_view name;
  Role role = Role::compute;
  Family family = Family::statements;

  // The signature.
  int min_operands = 1;
  int max_operands = min_operands;
  /// The attribute, if any, that may stand in for the last operand.
  std::string_view scalar_operand = {};
  std::vector<Parameter> parameters = {};
  int max_results = 1;
  Set<Form> forms = kPlain;
  /// What it computes in: a class or a list, which every row must give. Engines differ on the rest.
  Set<DType> dtypes;
  /// For the op reference: what the signature does not show, such as the order of the operands.
  std::string_view note = {};

  /// Fills in the plan, or throws Illegal.
  std::function<void(const Line&, Plan&)> rule = {};
  /// Empty for a view. Its error bound is whatever its steps in Math add up to.
  std::function<void(Evaluation&)> formula = {};
  std::function<void(Draft&)> propose = {};

  /// The sign of a zero result is specified.
  bool signed_zero = false;
  /// Each result element depends on the operands' elements at its own index, and on no others.
  bool elementwise = false;
  /// It is linear in each floating operand, so a NaN in one does not reach that one's gradient.
  bool is_linear = false;
  /// Its last result is indices, and a tie leaves the engine a choice among them.
  bool picks = false;
  /// Its second operand holds indices, or its last one divisors: data that can make it illegal.
  bool indexes = false;
  bool divides = false;
  /// How many elements it gives depends on the data of its last operand.
  bool counts = false;
  /// Its results are right if they leave a small residual. The formula runs first as any other
  /// does, and then again with Evaluation::given.
  bool has_residual = false;
  /// It rounds to whole numbers or to another dtype, so values beside a tie or a limit matter.
  bool rounds = false;
  /// Each result element is a plain sum of the operands' elements, perhaps scaled. That is cheap to
  /// model at length, and is judged exactly on whole numbers.
  bool sums = false;
  /// Its formula takes its terms from Products, so on small whole numbers it is cheap at any size.
  bool multiplies = false;
  /// It takes a statistic of each lane that no data makes exact, as a softmax or a norm does. In a
  /// long lane, only a spike makes one dropped term show.
  bool normalizes = false;
  /// It gives a mask, a count or a place, and so has no derivative.
  bool is_flat = false;
  /// It reduces lanes, and more zeros in a lane would not change what it gives.
  bool ignores_zeros = false;
  /// The table makes it `none` for a view or a copy, and for an op that `picks` or `rounds`.
  Arithmetic arithmetic = Arithmetic::algebraic;
  /// For a view that can show any layout of its operand's storage, or any range of one dim: the
  /// attributes that ask for that. The generator builds overlapping operands with these.
  Attributes (*to_show_layout)(const Layout& layout) = nullptr;
  Attributes (*to_show_range)(std::int64_t dim, std::int64_t start, std::int64_t length) = nullptr;

  /// For a derivative: the op that it is of.
  std::string_view derives = {};

  // Filled in by the table.
  Attributes defaults = {};
  int index = 0;

  /// As a program writes its first form: "add", but "fill_".
  std::string spelling() const { return std::string(name) + (forms.has(Form::plain) ? "" : "_"); }
};

}  // namespace strain::fuzz

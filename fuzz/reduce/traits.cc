#include "fuzz/reduce/traits.h"

#include <algorithm>
#include <array>

#include "fuzz/ops/scope.h"
#include "fuzz/oracle/evidence.h"

namespace strain::fuzz {
namespace {

/// The least that fills a vector register of f32.
constexpr std::int64_t kManyElements = 8;
constexpr Real kExtremeInteger = 0x1p31L - 1;
constexpr auto kFirstAttribute = static_cast<std::size_t>(Trait::attribute);

struct Wording {
  std::string_view name;
  std::string_view sentence;
};

constexpr std::array<Wording, kFirstAttribute> kWordings = {{
    {"invalid call", "needs a call that breaks a precondition; passes when it is valid"},
    {"empty tensor", "needs an empty tensor; passes when it has elements"},
    {"strided input", "needs a non-contiguous input; passes when contiguous"},
    {"strided destination", "needs a non-contiguous `out=`; passes when contiguous"},
    {"strided cotangent", "needs a non-contiguous cotangent; passes when contiguous"},
    {"destination aliases an input",
     "needs a destination that shares memory with an input; passes when they are apart"},
    {"f16 or bf16", "needs f16 or bf16; passes in a wider float"},
    {"integers", "needs integers; passes without them"},
    {"bool", "needs a bool operand; passes without one"},
    {"mixed dtypes", "needs tensors of two dtypes; passes when they have one"},
    {"NaN", "needs a NaN; passes with a number in its place"},
    {"infinity", "needs an infinity; passes with a finite number in its place"},
    {"-0", "needs a negative zero; passes with another number in its place"},
    {"extreme value", "needs a very large or very small value; passes with ordinary ones"},
    {"extreme attribute", "needs an attribute of 2^31 or more in size; passes with a small one"},
    {"empty list", "needs an empty list as an attribute; passes without it"},
    {"threads", "needs more than one thread; passes on one"},
    {"requires grad", "needs an operand that requires grad; passes without that"},
    {"after another op", "needs an earlier op; passes on a new tensor with the same elements"},
    {"after a backward",
     "needs a write, or another `backward`, after a `backward`; passes without it"},
    {"huge tensor", "needs a tensor with `gap=` or `lead=`; passes without that"},
    {"f64", "needs f64; passes in f32"},
    {"0-dim tensor", "needs a 0-dim input; passes with one dim"},
    {"many elements", "needs many elements; passes with few"},
    {"in place", "needs the in-place form; passes when the op makes a new tensor"},
    {"out=", "needs `out=`; passes when the op makes a new tensor"},
}};

constexpr Traits when(bool holds, Trait trait) { return holds ? bit(trait) : 0; }

bool has_idle_stride(const Tensor& tensor) {
  return tensor.count() > 0 && !tensor.strides.empty() && is_contiguous(tensor.positions) &&
         tensor.strides != contiguous_strides(tensor.shape);
}

Traits of_layout(const Tensor& tensor, Trait strided) {
  if (tensor.count() == 0) return bit(Trait::empty);
  return when(!is_contiguous(tensor.positions) || has_idle_stride(tensor), strided);
}

Traits of_dtype(DType dtype) {
  return when(is_half(dtype), Trait::half) | when(dtype == DType::f64, Trait::f64) |
         when(category_of(dtype) == Category::integer, Trait::integers) |
         when(dtype == DType::boolean, Trait::booleans);
}

Traits of_values(unsigned classes) {
  return when((classes & kHasNan) != 0, Trait::nan) |
         when((classes & kHasInfinity) != 0, Trait::infinity) |
         when((classes & kHasNegativeZero) != 0, Trait::negative_zero) |
         when((classes & kHasRemote) != 0, Trait::extreme_value);
}

Traits of_attribute(const Parameter& parameter, const Value& value) {
  const auto of_number = [&](const Scalar& scalar) {
    const Real number = real_of(scalar);
    return parameter.type == Parameter::Type::number
               ? of_values(class_of(number, DType::f64))
               : when(std::fabs(number) >= kExtremeInteger, Trait::extreme_attribute);
  };
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return of_number(*integer);
  if (const auto* real = std::get_if<double>(&value)) return of_number(*real);
  const auto* list = std::get_if<List>(&value);
  if (list == nullptr) return 0;
  Traits traits = when(list->empty(), Trait::empty_list);
  for (const Scalar& item : *list) traits |= of_number(item);
  return traits;
}

bool is_chosen(const Op& op, const Parameter& parameter, const Value& value) {
  if (parameter.key == op.scalar_operand) return false;
  if (!parameter.required) return value != parameter.fallback;
  return !parameter.words.empty() && value != Value(std::string(parameter.words[0]));
}

Traits of_attributes(const Line& line) {
  Traits traits = 0;
  for (std::size_t k = 0; k < line.op.parameters.size(); ++k) {
    const Parameter& parameter = line.op.parameters[k];
    const Attributes& given = line.instruction.attributes;
    const auto found = std::ranges::find(given, parameter.key, &Attribute::key);
    if (found == given.end()) continue;
    traits |= of_attribute(parameter, found->value);
    if (is_chosen(line.op, parameter, found->value)) traits |= bit(Trait::attribute) << k;
  }
  return traits;
}

std::string name_at(std::size_t index, const Op& op) {
  return index < kFirstAttribute ? std::string(kWordings[index].name)
                                 : std::string(op.parameters[index - kFirstAttribute].key) + "=";
}

}  // namespace

bool has_idle_stride(const Line& line) {
  return (line.destination != nullptr && has_idle_stride(*line.destination)) ||
         std::ranges::any_of(line.operands,
                             [](const Tensor* operand) { return has_idle_stride(*operand); });
}

std::int64_t largest_of(const Line& line, const Plan& plan) {
  std::int64_t largest = 0;
  for (const Tensor* operand : line.operands) largest = std::max(largest, operand->count());
  for (const Result& result : plan.results) largest = std::max(largest, count(result.shape));
  return largest;
}

Traits traits_of(const Step& step) {
  const Line& line = step.line;
  Traits traits = of_values(step.value_classes) | of_attributes(line) |
                  when(!step.plan.has_result(), Trait::invalid) |
                  when(line.any_requires_grad(), Trait::requires_grad) |
                  when(largest_of(line, step.plan) >= kManyElements, Trait::many_elements) |
                  when(line.form == Form::in_place, Trait::in_place) |
                  when(line.form == Form::out, Trait::out);
  const Tensor* first = nullptr;
  for (std::size_t k = 0; k < line.operands.size(); ++k) {
    const Tensor& operand = line[k];
    const bool is_written = k == 0 && line.form == Form::in_place;
    if (!is_written) {
      traits |= of_layout(operand, Trait::strided_input) |
                when(line.destination != nullptr && operand.storage == line.destination->storage,
                     Trait::aliased);
    }
    traits |=
        when(operand.rank() == 0, Trait::no_dims) | when(operand.storage->is_huge(), Trait::huge);
    if ((step.plan.unconverted >> k & 1U) != 0) continue;
    if (first == nullptr) first = &operand;
    traits |= of_dtype(operand.dtype) | when(operand.dtype != first->dtype, Trait::mixed_dtypes);
  }
  if (line.destination != nullptr) {
    traits |=
        of_layout(*line.destination, Trait::strided_destination) |
        when(!step.plan.results.empty() && line.destination->dtype != step.plan.results[0].dtype,
             Trait::mixed_dtypes);
  }
  return traits;
}

std::vector<std::string> names_of(Traits traits, const Op& op) {
  std::vector<std::string> names;
  for (std::size_t index = 0; index < kFirstAttribute + op.parameters.size(); ++index) {
    if ((traits >> index & 1U) != 0) names.push_back(name_at(index, op));
  }
  return names;
}

Traits traits_named(const std::vector<std::string>& names, const Op& op) {
  Traits traits = 0;
  for (std::size_t index = 0; index < kFirstAttribute + op.parameters.size(); ++index) {
    if (std::ranges::count(names, name_at(index, op)) > 0) traits |= Traits{1} << index;
  }
  return traits;
}

std::string_view sentence_for(Trait trait) {
  return kWordings.at(static_cast<std::size_t>(trait)).sentence;
}

}  // namespace strain::fuzz

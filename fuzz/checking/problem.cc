#include "fuzz/checking/problem.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <set>

#include "fuzz/checking/allowance.h"
#include "fuzz/model/format.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

constexpr int kLargestAlignment = 4096;
/// Values travel as doubles.
constexpr double kLargestWhole = 0x1p53;

void need(bool holds, const std::string& otherwise) {
  if (!holds) throw check::SpecError(otherwise);
}

void check_values(const std::string& name, const check::Argument& argument,
                  const std::vector<DType>& dtypes) {
  const double low = argument.low.value_or(-HUGE_VAL);
  const double high = argument.high.value_or(HUGE_VAL);
  need(low <= high, fmt::format("'{}' has no value from {} to {}", name, low, high));
  need(argument.choices.empty() || !(argument.low || argument.high || !argument.below.empty()),
       fmt::format("'{}' has both choices and a range; give one of them", name));
  for (const DType dtype : dtypes) {
    const auto holds = [&](double value) {
      return is_floating(dtype) ? !std::isfinite(value) || std::isfinite(rounded(value, dtype))
                                : fits(value, dtype) && std::fabs(value) <= kLargestWhole;
    };
    for (const auto* values : {&argument.choices, &argument.also}) {
      for (const double value : *values)
        need(holds(value), fmt::format("'{}' is {}, which lacks {}", name, name_of(dtype), value));
    }
    const FormatIn<double>& format = format_of<double>(dtype);
    need(low <= format.max && high >= format.lowest &&
             (is_floating(dtype) || std::ceil(low) <= high),
         fmt::format("'{}' is {}, which has no value from {} to {}", name, name_of(dtype), low,
                     high));
    need(argument.order != check::Order::distinct || !is_floating(dtype),
         fmt::format("'{}' is {}, and only integers can be distinct", name, name_of(dtype)));
  }
}

}  // namespace

void Problem::validate() {
  need(!spec.dtypes.empty(), "dtypes is empty");
  need(spec.seconds > 0 && std::isfinite(spec.seconds), "the time must be a positive number");
  need(spec.timeout > 0, "the timeout must be a positive number");
  need(!inputs.empty(), "the kernel takes no tensor that Strain could fill");
  std::vector<std::string> used;
  const auto use = [&](const std::string& expression) {
    for (const std::string& name : names_in(expression)) {
      if (std::ranges::count(used, name) == 0) used.push_back(name);
    }
  };
  std::set<std::string> names;
  const auto add = [&](const std::string& name, const std::vector<std::string>& dims) {
    need(names.insert(name).second, fmt::format("two tensors are named '{}'", name));
    need(!name.starts_with("__"),
         fmt::format("the name '{}' may not start with two underscores", name));
    need(std::ssize(dims) <= kMaxRank, fmt::format("'{}' has over {} dims", name, kMaxRank));
    std::ranges::for_each(dims, use);
    const check::Argument given = argument(name);
    if (!given.below.empty()) use(given.below);
    check_values(name, given, given.dtypes.empty() ? spec.dtypes : given.dtypes);
    const int alignment = given.alignment.value_or(1);
    need(alignment > 0 && alignment <= kLargestAlignment &&
             std::has_single_bit(static_cast<unsigned>(alignment)),
         fmt::format("the alignment of '{}' must be a power of two, of at most {} bytes", name,
                     kLargestAlignment));
    need(!spec.grad || !given.written,
         fmt::format("'{}' is written in place, so gradients cannot be checked", name));
  };
  for (const Input& input : inputs) add(input.name, input.dims);
  for (const Output& output : outputs)
    add(output.name, output.dims.value_or(std::vector<std::string>()));
  std::ranges::for_each(further_sizes, use);
  for (const auto& [name, size] : spec.sizes) {
    need(std::ranges::count(used, name) > 0,
         fmt::format("sizes names '{}', which no shape has{}", name,
                     suggestion(name, {used.begin(), used.end()})));
  }
  for (const auto& [name, choices] : spec.scalars) {
    need(!choices.empty(), fmt::format("the scalar '{}' has no choices", name));
    need(language != Language::cpp || std::ranges::count(used, name) == 0,
         fmt::format("'{}' is both a size and a scalar", name));
  }
  for (const std::string& name : used) {
    const auto given = spec.sizes.find(name);
    domains.emplace_back(name,
                         Domain(name, given == spec.sizes.end() ? check::Size() : given->second));
  }
  promised_by(spec);
}

check::Argument Problem::argument(const std::string& name) const {
  const auto found = spec.tensors.find(name);
  check::Argument filled = found == spec.tensors.end() ? check::Argument() : found->second;
  filled.layouts = filled.layouts.value_or(spec.layouts);
  filled.alignment = filled.alignment.value_or(spec.alignment);
  filled.finite = filled.finite.value_or(spec.finite);
  return filled;
}

bool Problem::admits(const Signature& signature) const {
  for (const auto& [name, domain] : domains) {
    if (!domain.has(signature.sizes.at(name))) return false;
  }
  const auto has_shape = [&](const std::vector<std::string>& dims) {
    return std::ranges::all_of(dims, [&](const std::string& dim) {
      return calculate(dim, signature.sizes).value_or(-1) >= 0;
    });
  };
  for (const Output& output : outputs) {
    if (output.dims && !has_shape(*output.dims)) return false;
  }
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!has_shape(inputs[k].dims)) return false;
    const check::Argument given = argument(inputs[k].name);
    if (!given.below.empty() && !calculate(given.below, signature.sizes)) return false;
    const Shape shape = shape_of(inputs[k].dims, signature);
    const Range range = range_of(given, signature.dtypes[k], signature);
    const bool is_distinct = given.order == check::Order::distinct && !shape.empty();
    const double beyond_first = is_distinct ? static_cast<double>(shape.back() - 1) : 0;
    if (wide_count(shape) > 0 && range.high - range.low < beyond_first) return false;
  }
  return !spec.where || spec.where(signature.sizes);
}

Shape Problem::shape_of(const std::vector<std::string>& dims, const Signature& signature) const {
  Shape shape;
  for (const std::string& dim : dims) shape.push_back(calculate(dim, signature.sizes).value_or(0));
  return shape;
}

Range Problem::range_of(const check::Argument& argument, DType dtype,
                        const Signature& signature) const {
  Range range = {argument.low.value_or(argument.below.empty() ? -HUGE_VAL : 0),
                 argument.high.value_or(HUGE_VAL)};
  if (!argument.below.empty()) {
    const std::int64_t end = calculate(argument.below, signature.sizes).value_or(0);
    range.high = std::min(range.high, static_cast<double>(end - 1));
  }
  if (is_floating(dtype)) return range;
  const FormatIn<double>& format = format_of<double>(dtype);
  return {std::max({std::ceil(range.low), format.lowest, -kLargestWhole}),
          std::min({std::floor(range.high), format.max, kLargestWhole})};
}

Signature Problem::in_dtype(Signature signature, DType dtype) const {
  signature.dtype = dtype;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (argument(inputs[k].name).dtypes.empty()) signature.dtypes[k] = dtype;
  }
  return signature;
}

std::string Problem::describe(const Signature& signature) const {
  std::vector<std::string> parts;
  parts.reserve(domains.size());
  for (const auto& [name, domain] : domains)
    parts.push_back(fmt::format("{}={}", name, signature.sizes.at(name)));
  for (const auto& [name, choice] : signature.choices)
    parts.push_back(fmt::format("{}={}", name, scalar_texts.at(name)[choice]));
  const bool is_shared = std::ranges::count(signature.dtypes, signature.dtype) > 0;
  parts.emplace_back(name_of(is_shared ? signature.dtype : signature.dtypes[0]));
  return joined(parts, ", ");
}

}  // namespace strain::fuzz::checking

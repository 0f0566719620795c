#include "fuzz/checking/tally.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

constexpr std::int64_t kLeastCalls = 50;
constexpr std::int64_t kLeastCallsInADType = 10;
/// A tensor must be judged in this many calls, and in one of that many.
constexpr std::int64_t kLeastJudged = 3;
constexpr std::int64_t kOneIn = 50;

}  // namespace

void Tally::add(const Case& call, const Verdict& verdict, bool has_repeated) {
  if (!verdict.distrust.empty()) {
    if (distrusted_++ == 0) first_distrust_ = verdict.distrust;
    return;
  }
  ++calls_;
  ++dtypes_[call.signature.dtype];
  for (const auto& [name, size] : call.signature.sizes) sizes_[name].insert(size);
  odd_layouts_ += verdict.has_odd_layout ? 1 : 0;
  non_finite_ += verdict.has_non_finite ? 1 : 0;
  repeated_ += has_repeated ? 1 : 0;
  elements_ += verdict.elements;
  narrow_elements_ += verdict.narrow_elements;
  for (const auto& [name, is_judged] : verdict.judged)
    judged_[{call.signature.dtype, name}] += is_judged ? 1 : 0;
  if (verdict.slight && marginal_++ == 0) {
    const std::vector<Detail>& details = verdict.slight->details;
    first_marginal_ = fmt::format(
        "with {}, {}{} is {} and not {}", problem_.describe(call.signature), verdict.slight->tensor,
        print_ints(verdict.slight->index), details.at(2).text, details.at(1).text);
  }
}

bool Tally::has_too_few_calls() const {
  const auto is_rare = [&](DType dtype) {
    return !dtypes_.contains(dtype) || dtypes_.at(dtype) < kLeastCallsInADType;
  };
  return distrusted_ < kLeastCalls &&
         (calls_ < kLeastCalls || std::ranges::any_of(problem_.spec.dtypes, is_rare));
}

bool Tally::needs_more_time() const {
  const auto is_open = [&](const auto& tensor) {
    return tensor.second < kLeastJudged && dtypes_.at(tensor.first.first) < kLeastJudged * kOneIn;
  };
  return has_too_few_calls() ||
         (distrusted_ < kLeastCalls && std::ranges::any_of(judged_, is_open));
}

void Tally::inconclusive_unless_enough() const {
  if (distrusted_ * kOneIn > calls_) {
    throw check::Inconclusive(fmt::format(
        "in {} of {} calls, the reference does not give what its own ops mean: {}. It may take "
        "values out of its tensors, or its library may have a bug",
        grouped(distrusted_), grouped(distrusted_ + calls_), first_distrust_));
  }
  if (has_too_few_calls()) {
    throw check::Inconclusive(
        fmt::format("there was time for only {}, and a pass takes {}, with {} in each dtype; give "
                    "it more time, or "
                    "smaller sizes",
                    counted(calls_, "call"), kLeastCalls, kLeastCallsInADType));
  }
  for (const auto& [key, judged] : judged_) {
    const std::int64_t calls = dtypes_.at(key.first);
    if (judged >= kLeastJudged && judged * kOneIn >= calls - kOneIn) continue;
    throw check::Inconclusive(fmt::format(
        "{} had a useful bound in only {} of {} in {}. The reference may be empty, overflow, "
        "cancel or "
        "leave its domain there; give its inputs a range, or compute it in a wider dtype",
        key.second, grouped(judged), counted(calls, "call"), name_of(key.first)));
  }
}

check::Report Tally::report(double seconds, std::uint64_t seed) const {
  inconclusive_unless_enough();
  std::string text = fmt::format("{}: passed {} in {:.1f} s", problem_.spec.name,
                                 counted(calls_, "call"), seconds);
  const auto add = [&](std::string_view label, const std::string& line) {
    text += fmt::format("\n  {:<10}{}", std::string(label) + ":", line);
  };
  std::vector<std::string> parts;
  for (const auto& [name, domain] : problem_.domains) {
    const std::set<std::int64_t>& seen = sizes_.at(name);
    parts.push_back(seen.size() == 1 ? fmt::format("{}={}", name, *seen.begin())
                                     : fmt::format("{} from {} to {} ({} values)", name,
                                                   *seen.begin(), *seen.rbegin(), seen.size()));
  }
  if (!parts.empty()) add("sizes", joined(parts, ", "));
  parts.clear();
  for (const auto& [dtype, calls] : dtypes_)
    parts.push_back(fmt::format("{} in {}", name_of(dtype), grouped(calls)));
  add("dtypes", joined(parts, ", "));
  add("inputs", fmt::format("{} not contiguous, {} with NaN or an infinity, {} run twice",
                            grouped(odd_layouts_), grouped(non_finite_), grouped(repeated_)));
  add("judged",
      fmt::format("{} of {}{}", percent(narrow_elements_, elements_), counted(elements_, "element"),
                  problem_.spec.grad ? ", gradients included" : ""));
  if (marginal_ > 0) {
    add("marginal", fmt::format("{} only within the bounds of other algebra; {}",
                                counted(marginal_, "call"), first_marginal_));
  }
  if (skipped_ > 0)
    add("skipped", counted(skipped_, "empty shape") + " that the reference refuses");
  if (distrusted_ > 0) {
    add("skipped", fmt::format("{} in which the reference is itself wrong; {}",
                               counted(distrusted_, "call"), first_distrust_));
  }
  add("seed", std::to_string(seed));
  return {calls_, marginal_, seconds, text};
}

}  // namespace strain::fuzz::checking

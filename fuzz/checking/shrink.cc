#include "fuzz/checking/shrink.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fuzz/process/stopwatch.h"

namespace strain::fuzz::checking {
namespace {

using Base = Recipe::Base;

constexpr double kLeastSeconds = 10;
constexpr int kRunsAtTheEnd = 5;
constexpr std::size_t kVariantsToShrink = 4;
constexpr std::size_t kVariantsToPass = 16;

/// A stray access may be seen at a guard page, in a margin, by a sanitizer, or as a crash.
bool is_alike(Fault a, Fault b) {
  const auto is_of_memory = [](Fault fault) {
    return severity_of(fault) == Severity::memory || fault == Fault::crash;
  };
  return a == b || (is_of_memory(a) && is_of_memory(b));
}

/// The indices below `current` that are worth a try, from the least on.
std::set<std::int64_t> likely_below(const Domain& domain, std::int64_t current) {
  const std::int64_t first = domain.index_from(1);
  std::set<std::int64_t> indices = {first, first + 1, first + 2, first + 3, first + 4};
  for (std::int64_t power = 8; power < domain.at(current); power *= 2)
    indices.insert({domain.index_from(power), domain.index_from(power + 1)});
  indices.erase(indices.lower_bound(current), indices.end());
  return indices;
}

class Shrinker {
 public:
  Shrinker(Judge& judge, Case call, Failure failure, double usual_seconds)
      : judge_(judge),
        problem_(judge.problem()),
        best_{std::move(call), std::move(failure)},
        fault_(best_.failure.fault),
        manner_{.repeats = fault_ == Fault::unrepeatable},
        seconds_(std::max(problem_.spec.seconds, kLeastSeconds)) {
    best_.call.operands.resize(best_.failure.filled.tensors.size());
    if (fault_ == Fault::hang) manner_.timeout = short_timeout(problem_.spec, usual_seconds);
    // Each try would take as long as the first call may.
    if (fault_ == Fault::hang && usual_seconds == 0) seconds_ = 0;
  }

  Shrunk run(bool is_least) {
    const Shrunk original = best_;
    if (!is_least) {
      sharpen();
      simplify();
      while (shrink_sizes()) simplify();
      shrink_values();
    }
    seconds_ = seconds_ == 0 ? 0 : watch_.seconds() + seconds_ / 2;
    try_neighbours();
    if (seconds_ == 0) return best_;
    confirm();
    // What fails only by chance, or only with a short timeout, is shown as it was first seen.
    if (best_.failures > 0 || is_least) return best_;
    best_ = original;
    confirm();
    return best_;
  }

 private:
  bool has_time() const { return watch_.seconds() < seconds_; }

  /// Empty where the reference has no result.
  std::optional<Verdict> attempt(const Case& call, Manner manner) try {
    return judge_.judge(call, manner);
  } catch (const NoResult&) {
    return std::nullopt;
  } catch (const OverLimit&) {
    return std::nullopt;
  }

  bool take(const Case& call) {
    if (!has_time()) return false;
    std::optional<Verdict> verdict = attempt(call, manner_);
    if (!verdict || !verdict->failure || !is_alike(verdict->failure->fault, fault_)) return false;
    best_.call = call;
    best_.failure = *std::move(verdict->failure);
    return true;
  }

  /// Whether a fault shows can depend on the data, and which layout a seed gives on the shape.
  std::vector<Case> variants(const Signature& signature, std::size_t count) const {
    std::vector<Case> calls(is_of_elements() ? count : 1, best_.call.with(signature));
    for (std::size_t k = 1; k < calls.size(); ++k) {
      for (Operand& operand : calls[k].operands) {
        operand.recipe.seed += k;
        if (k % 4 == 3 && operand.recipe.base != Base::span) operand.recipe.base = Base::dense;
      }
    }
    return calls;
  }

  bool is_of_elements() const {
    return fault_ == Fault::value || fault_ == Fault::slight_value || fault_ == Fault::unrepeatable;
  }

  bool take_any(const Signature& signature) {
    return has_time() && problem_.admits(signature) &&
           std::ranges::any_of(variants(signature, kVariantsToShrink),
                               [&](const Case& call) { return take(call); });
  }

  void change(std::size_t slot, const auto& edit) {
    Case call = best_.call;
    edit(call.operands[slot]);
    const Operand& before = best_.call.operands[slot];
    const Operand& after = call.operands[slot];
    if (after.layout != before.layout || after.recipe != before.recipe) take(call);
  }

  /// In the finest dtype that has the fault, plain data shows it too, and at its least size.
  void sharpen() {
    std::vector<DType> dtypes = problem_.spec.dtypes;
    std::erase_if(dtypes, [](DType dtype) { return !is_floating(dtype); });
    std::ranges::sort(dtypes, {}, [](DType dtype) { return format_of(dtype).roundoff; });
    for (const DType dtype : dtypes) {
      const Signature finer = problem_.in_dtype(best_.call.signature, dtype);
      if (!is_of_elements() || finer.dtypes == best_.call.signature.dtypes || take_any(finer))
        return;
    }
  }

  void simplify() {
    for (std::size_t k = 0; k < best_.call.operands.size(); ++k)
      change(k, [](Operand& operand) { operand.layout = 0; });
    for (std::size_t k = 0; k < best_.call.operands.size(); ++k) {
      if (best_.failure.filled.elements[k].empty()) continue;
      change(k, [](Operand& operand) { operand.recipe = {Base::ones}; });
      if (best_.call.operands[k].recipe == Recipe{Base::ones}) continue;
      change(k, [](Operand& operand) { operand.recipe.special = Recipe::Special::none; });
      change(k, [](Operand& operand) { operand.recipe.shift = 0; });
      change(k, [](Operand& operand) { operand.recipe.exponent = 0; });
      change(k, [](Operand& operand) { operand.recipe.base = Base::ints; });
    }
  }

  Signature resized(const std::string& name, std::int64_t size) const {
    Signature signature = best_.call.signature;
    signature.sizes[name] = size;
    return signature;
  }

  bool shrink_sizes() {
    const check::Sizes before = best_.call.signature.sizes;
    for (const auto& [name, domain] : problem_.domains) {
      const auto current = [&] { return domain.index_from(best_.call.signature.sizes.at(name)); };
      std::int64_t passing = domain.index_from(1) - 1;
      for (const std::int64_t index : likely_below(domain, current())) {
        if (take_any(resized(name, domain.at(index)))) break;
        passing = index;
      }
      while (has_time() && current() - passing > 1) {
        const std::int64_t middle = (passing + current()) / 2;
        if (!take_any(resized(name, domain.at(middle)))) passing = middle;
      }
    }
    return best_.call.signature.sizes != before;
  }

  /// Sets ever shorter runs of elements to one plain value, so that a long tensor prints short.
  void shrink_values() {
    constexpr int kMostTries = 100;
    const std::vector<Slot> slots = judge_.reference_for(best_.call.signature).slots();
    for (std::size_t k = 0; k < slots.size(); ++k) {
      const Slot& slot = slots[k];
      const check::Argument argument = argument_of(problem_, slot);
      const Range range = problem_.range_of(argument, slot.dtype, best_.call.signature);
      const double plain = allows(argument, slot.dtype, range, 0) ? 0 : 1;
      const auto values = [&] { return values_in(best_.failure.filled.elements[k], slot.dtype); };
      const std::int64_t length = std::ssize(values());
      const bool is_short = length <= 8 || best_.call.operands[k].recipe.base == Base::ones;
      if (is_short || argument.order != check::Order::any ||
          !allows(argument, slot.dtype, range, plain))
        continue;
      int tries = 0;
      for (std::int64_t run = length; run > 0 && tries < kMostTries;
           run = run == 1 ? 0 : (run + 1) / 2) {
        std::vector<double> now = values();
        for (std::int64_t start = 0; start < length && tries < kMostTries; start += run) {
          const std::int64_t end = std::min(start + run, length);
          if (std::count(now.begin() + start, now.begin() + end, plain) == end - start) continue;
          Case call = best_.call;
          std::vector<double>& changed = call.operands[k].values.emplace(now);
          std::fill(changed.begin() + start, changed.begin() + end, plain);
          ++tries;
          if (take(call)) now = values();
        }
      }
    }
  }

  void try_neighbour(const std::string& name, const std::vector<Case>& calls) {
    for (const Case& call : calls) {
      const std::optional<Verdict> verdict = has_time() ? attempt(call, manner_) : std::nullopt;
      if (!verdict || !verdict->distrust.empty()) return;
      if (verdict->failure) return best_.also_fails.push_back(name);
    }
    best_.passes.push_back(name);
  }

  void try_neighbours() {
    const Signature& own = best_.call.signature;
    const auto try_signature = [&](const std::string& name, const Signature& signature) {
      if (signature != own && problem_.admits(signature))
        try_neighbour(name, variants(signature, kVariantsToPass));
    };
    for (const auto& [name, domain] : problem_.domains) {
      for (const int step : {-1, 1}) {
        const std::int64_t size = domain.at(domain.index_from(own.sizes.at(name)) + step);
        if (size > 0) try_signature(fmt::format("{}={}", name, size), resized(name, size));
      }
    }
    for (std::size_t k = 0; k < best_.call.operands.size(); ++k) {
      const Passed& tensor = best_.failure.filled.tensors[k];
      Case call = best_.call;
      call.operands[k].layout = 0;
      call.operands[k].placement.reset();
      if (!is_plain(tensor.layout)) try_neighbour(tensor.name + " contiguous", {call});
    }
    for (const DType dtype : problem_.spec.dtypes) {
      const Signature other = problem_.in_dtype(own, dtype);
      if (other.dtypes != own.dtypes) try_signature(std::string(name_of(dtype)), other);
    }
    for (const auto& [name, texts] : problem_.scalar_texts) {
      Signature other = own;
      for (std::int64_t& choice = other.choices[name] = 0; choice < std::ssize(texts); ++choice)
        try_signature(fmt::format("{}={}", name, texts[choice]), other);
    }
  }

  void confirm() {
    // A stray read shows as NaN on the side that has no guard page.
    Case flipped = best_.call;
    flipped.guards_start = !flipped.guards_start;
    if (fault_ == Fault::value) {
      const std::optional<Verdict> verdict = attempt(flipped, manner_);
      if (verdict && verdict->failure && verdict->failure->fault == Fault::stray_read) {
        best_.call = flipped;
        fault_ = Fault::stray_read;
      }
    }
    judge_.restart();
    const bool is_slow =
        fault_ == Fault::hang || severity_of(fault_) == Severity::memory || fault_ == Fault::crash;
    best_.runs = is_slow ? 1 : kRunsAtTheEnd;
    for (int run = 0; run < best_.runs; ++run) {
      std::optional<Verdict> verdict =
          attempt(best_.call, {.repeats = manner_.repeats, .is_quiet = false});
      const bool fails = verdict && verdict->failure && is_alike(verdict->failure->fault, fault_);
      if (fails && best_.failures++ == 0) best_.failure = *std::move(verdict->failure);
    }
  }

  Judge& judge_;
  const Problem& problem_;
  Shrunk best_;
  Fault fault_;
  Manner manner_;
  Stopwatch watch_;
  double seconds_;
};

}  // namespace

double short_timeout(const check::Spec& spec, double usual_seconds) {
  return std::min(spec.timeout, std::max(0.2, 20 * usual_seconds));
}

Shrunk shrink(Judge& judge, Case call, Failure failure, double usual_seconds, bool is_least) {
  return Shrinker(judge, std::move(call), std::move(failure), usual_seconds).run(is_least);
}

}  // namespace strain::fuzz::checking

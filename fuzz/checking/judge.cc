#include "fuzz/checking/judge.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/checking/outcome.h"
#include "fuzz/oracle/heap_filler.h"

namespace strain::fuzz::checking {
namespace {

bool is_within(Real got, const std::optional<Interval>& right) {
  return !right || right->holds(got);
}

/// An element with a wider bound would let a dropped term pass.
std::int64_t count_narrow(const Numbers& expected) {
  double largest = 0;
  for (const Number& x : expected) {
    if (x.is_finite()) largest = std::max(largest, std::fabs(x.value.head()));
  }
  return std::ranges::count_if(expected, [&](const Number& x) {
    return x.is_finite() && x.radius <= std::max(largest / 8, 0x1p-100);
  });
}

}  // namespace

/// One case. A check that fails throws a Failure.
class Judge::Trial {
 public:
  Trial(Judge& judge, const Case& call, Manner manner)
      : judge_(judge),
        problem_(judge.problem_),
        reference_(judge.reference_for(call.signature)),
        call_(call),
        manner_(manner),
        filled_(fill(problem_, reference_.slots(), call, kHeapFiller)) {}

  Verdict run() {
    verdict_.has_non_finite = has_non_finite();
    try {
      // The model works while the kernel does.
      const Reply reply = call_kernel(filled_, kHeapFiller, [&] { expected(Algebra::same); });
      verdict_.kernel_seconds = reply.status.seconds;
      const std::vector<Outcome> outcomes = outcomes_of(reference_, reply, filled_);
      for (const Outcome& outcome : outcomes) check(outcome);
      if (manner_.repeats) repeat(outcomes);
    } catch (Failure& failure) {
      verdict_.failure = std::move(failure);
    }
    const auto is = [&](Fault fault) {
      return verdict_.failure && verdict_.failure->fault == fault;
    };
    if (is(Fault::value) || is(Fault::refusal)) ask_the_reference(is(Fault::value));
    if (problem_.spec.strict && !verdict_.failure) std::swap(verdict_.failure, verdict_.slight);
    verdict_.has_odd_layout = !std::ranges::all_of(filled_.tensors, is_plain, &Passed::layout);
    if (is(Fault::value) && verdict_.has_non_finite) {
      verdict_.failure->details.push_back(
          {"advice", "an input holds NaN or an infinity; the spec's `finite` rules those out"});
    }
    if (verdict_.failure) {
      verdict_.failure->results = std::move(result_names_);
      verdict_.failure->filled = std::move(filled_);
    }
    return std::move(verdict_);
  }

 private:
  bool has_non_finite() const {
    for (std::size_t k = 0; k < problem_.inputs.size(); ++k) {
      if (!std::ranges::all_of(values_in(filled_.elements[k], filled_.tensors[k].layout.dtype),
                               [](double value) { return std::isfinite(value); }))
        return true;
    }
    return false;
  }

  const Expectation& expected(Algebra algebra) {
    if (!std::ranges::any_of(call_.signature.dtypes, is_half))
      algebra = std::min(algebra, Algebra::other);
    std::optional<Expectation>& kept = expectations_[static_cast<std::size_t>(algebra)];
    if (!kept) kept = reference_.expect(filled_.elements, algebra, judge_.arena_);
    return *kept;
  }

  Reply call_kernel(const Filled& filled, std::byte filler, const auto& meanwhile) {
    Request request{.tensors = filled.tensors,
                    .guards_start = call_.guards_start,
                    .is_for_device = !problem_.device.empty(),
                    .guards_allocations = judge_.guards_allocations_,
                    .filler = filler,
                    .is_quiet = manner_.is_quiet};
    for (const auto& [name, size] : call_.signature.sizes) request.sizes.push_back(size);
    for (const auto& [name, choice] : call_.signature.choices) request.choices.push_back(choice);
    judge_.isolation_.begin(request);
    try {
      meanwhile();
    } catch (const NoResult&) {
      judge_.isolation_.stop();
      throw;
    }
    Reply reply =
        judge_.isolation_.finish(manner_.timeout > 0 ? manner_.timeout : problem_.spec.timeout);
    if (reply.status.ending != Ending::returned) throw failure_of_ending(reply, filled);
    result_names_.clear();
    for (const Returned& returned : reply.returned) {
      if (!returned.is_gradient) result_names_.push_back(returned.name);
    }
    if (std::optional<Failure> wrong = find_wrong_write(reply, filled)) throw *std::move(wrong);
    return reply;
  }

  std::optional<Interval> interval(const Outcome& outcome, std::int64_t at, Algebra algebra) {
    const Number& x = (expected(algebra).*outcome.list)[outcome.index][at];
    return allowed(x, outcome.dtype, outcome.dtype);
  }

  /// The elements that no algebra explains, and those that the reference's own does not.
  std::pair<Ints, Ints> wrong_elements(const Outcome& outcome) {
    Ints gross;
    Ints slight;
    const Numbers& tight = (expected(Algebra::same).*outcome.list)[outcome.index];
    for (std::int64_t at = 0; at < std::ssize(outcome.positions); ++at) {
      const Number& x = tight[at];
      const PackedReal packed = load_packed(outcome.storage, outcome.positions[at], outcome.dtype);
      if (packed.is_double() && x.value.is_double() &&
          std::fabs(packed.head() - x.value.head()) <= x.radius)
        continue;
      const Real got = packed;
      if (is_within(got, interval(outcome, at, Algebra::same))) continue;
      // Rounding to a half makes no NaN, and an overflow of one is no matter of algebra.
      const Algebra widest = std::isfinite(got) ? Algebra::other_in_halves : Algebra::other;
      // Other algebra may subtract an infinite input from itself.
      const bool is_lost_infinity =
          std::isnan(got) && std::isinf(x.value.head()) && verdict_.has_non_finite;
      (is_lost_infinity || is_within(got, interval(outcome, at, widest)) ? slight : gross)
          .push_back(at);
    }
    return {gross, slight};
  }

  Failure value_failure(const Outcome& outcome, const Ints& wrong, Fault fault) {
    const std::int64_t at = wrong[0];
    const DType dtype = outcome.dtype;
    const Real got = outcome.at(at);
    const Interval right = interval(outcome, at, Algebra::same).value_or(Interval());
    const Ints index = index_at(at, outcome.shape);
    const bool is_gradient = outcome.list == &Expectation::gradients;
    const bool may_be_unwritten = outcome.is_full_of(kHeapFiller, at) && is_unwritten(outcome, at);
    const std::string_view nature = may_be_unwritten               ? "an element is never written"
                                    : fault == Fault::slight_value ? kInaccurateValue
                                    : std::isnan(right.low)        ? "a number in place of NaN"
                                    : std::isnan(got)              ? "NaN in place of a number"
                                    : std::isinf(got) && std::isfinite(right.low)
                                        ? "infinity in place of a number"
                                        : kWrongValue;
    std::string expected = print_real(right.low, dtype);
    if (right.low < right.high) expected += " to " + print_real(right.high, dtype);
    Failure failure{
        .fault = fault,
        .title = fmt::format("{}{}", nature, is_gradient ? " in a gradient" : ""),
        .details = {{"element", fmt::format("{}{}, the first of {} wrong in {}", outcome.name,
                                            print_ints(index), wrong.size(), count(outcome.shape))},
                    {"expected", expected},
                    {"got", print_real(got, dtype)}},
        .tensor = outcome.name,
        .slot = outcome.slot,
        .index = index,
        .right = right,
        .dtype = dtype};
    // The test must pass on any kernel that the check passes.
    if (fault == Fault::value)
      failure.right = interval(outcome, at, Algebra::other_in_halves).value_or(right);
    return failure;
  }

  /// Whether the element shows the other filler too, when that is what it starts with.
  bool is_unwritten(const Outcome& outcome, std::int64_t at) {
    const Filled again = fill(problem_, reference_.slots(), call_, kOtherHeapFiller);
    const Reply reply = call_kernel(again, kOtherHeapFiller, [] {});
    return std::ranges::any_of(outcomes_of(reference_, reply, again), [&](const Outcome& other) {
      return other.name == outcome.name && other.is_full_of(kOtherHeapFiller, at);
    });
  }

  void check(const Outcome& outcome) {
    const auto [gross, slight] = wrong_elements(outcome);
    if (!gross.empty()) throw value_failure(outcome, gross, Fault::value);
    if (!slight.empty() && !verdict_.slight)
      verdict_.slight = value_failure(outcome, slight, Fault::slight_value);
    const Algebra deciding = slight.empty() ? Algebra::same : Algebra::other_in_halves;
    const std::int64_t narrow = count_narrow((expected(deciding).*outcome.list)[outcome.index]);
    verdict_.elements += count(outcome.shape);
    verdict_.narrow_elements += narrow;
    verdict_.judged.emplace_back(outcome.name, 2 * narrow > count(outcome.shape));
  }

  void repeat(const std::vector<Outcome>& first) {
    const Filled again = fill(problem_, reference_.slots(), call_, kOtherHeapFiller);
    const Reply reply = call_kernel(again, kOtherHeapFiller, [] {});
    const std::vector<Outcome> second = outcomes_of(reference_, reply, again);
    for (std::size_t k = 0; k < std::min(first.size(), second.size()); ++k) {
      const Outcome& outcome = first[k];
      for (std::int64_t at = 0; at < std::ssize(outcome.positions); ++at) {
        const Real before = outcome.at(at);
        const Real now = second[k].at(at);
        if (before == now || (std::isnan(before) && std::isnan(now))) continue;
        if (!judge_.info_.contract.repeats_results) {
          check(second[k]);
          break;
        }
        const DType dtype = outcome.dtype;
        const Ints index = index_at(at, outcome.shape);
        const bool is_unwritten =
            outcome.is_full_of(kHeapFiller, at) && second[k].is_full_of(kOtherHeapFiller, at);
        Failure failure{.fault = Fault::unrepeatable,
                        .title = is_unwritten ? "an element is never written"
                                              : "the same call gives another result",
                        .details = {{"element", outcome.name + print_ints(index)},
                                    {"first", print_real(before, dtype)},
                                    {"second", print_real(now, dtype)}},
                        .tensor = outcome.name,
                        .slot = outcome.slot,
                        .index = index,
                        .dtype = dtype};
        failure.is_unwritten = is_unwritten && outcome.slot;
        if (!is_unwritten) {
          failure.details.push_back(
              {"advice",
               "if it adds in any order by design, set the promise repeats_results to false"});
        }
        throw std::move(failure);
      }
    }
  }

  /// The kernel is not blamed if the user's own function throws too, or is as far from the traced
  /// program.
  void ask_the_reference(bool for_its_values) {
    if (problem_.language == Language::cpp) return;
    const Trace trace = judge_.trace(call_.signature, &filled_.elements);
    if (!trace.refusal.empty()) throw NoResult(trace.refusal);
    try {
      for (std::size_t k = 0; for_its_values && k < trace.returned.size(); ++k) {
        const Result& result = reference_.results().at(k);
        const Outcome own = outcome_of(reference_, trace.returned[k], k);
        const Ints gross = wrong_elements(own).first;
        if (gross.empty()) continue;
        const Interval right = interval(own, gross[0], Algebra::same).value_or(Interval());
        verdict_.distrust = fmt::format(
            "with {}, it gives {} for {}{}, where its ops mean {}",
            problem_.describe(call_.signature), print_real(own.at(gross[0]), own.dtype), own.name,
            print_ints(index_at(gross[0], result.shape)), print_real(right.low, own.dtype));
      }
    } catch (const Failure& failure) {
      verdict_.distrust = fmt::format("with {}, its result has the {}",
                                      problem_.describe(call_.signature), failure.title);
    }
    if (!verdict_.distrust.empty()) verdict_ = {.distrust = verdict_.distrust};
  }

  Judge& judge_;
  const Problem& problem_;
  const Reference& reference_;
  const Case& call_;
  Manner manner_;
  Filled filled_;
  std::array<std::optional<Expectation>, 3> expectations_;
  std::vector<std::string> result_names_;
  Verdict verdict_;
};

Trace Judge::trace(const Signature& signature, const std::vector<Bytes>* elements) {
  std::vector<Slot> slots;
  for (std::size_t k = 0; k < problem_.inputs.size(); ++k) {
    const Input& input = problem_.inputs[k];
    slots.push_back(
        {input.name, Use::input, k, signature.dtypes[k], problem_.shape_of(input.dims, signature)});
    limit_elements(wide_count(slots.back().shape));
  }
  if (problem_.language == Language::cpp) return subject_.trace(signature, {}, false);
  Case plain{signature};
  for (std::size_t k = 0; k < slots.size(); ++k)
    plain.operands.push_back({.recipe = {Recipe::Base::ones}});
  std::vector<Passed> inputs = fill(problem_, slots, plain, kHeapFiller).tensors;
  for (std::size_t k = 0; elements != nullptr && k < inputs.size(); ++k)
    inputs[k].storage = (*elements)[k];
  return subject_.trace(signature, inputs,
                        elements != nullptr || !std::exchange(has_traced_, true));
}

const Reference& Judge::reference_for(const Signature& signature) {
  if (reference_ && reference_->signature() == signature) return *reference_;
  reference_.reset();
  return reference_.emplace(problem_, info_, signature, trace(signature, nullptr));
}

Verdict Judge::judge(const Case& call, Manner manner) { return Trial(*this, call, manner).run(); }

}  // namespace strain::fuzz::checking

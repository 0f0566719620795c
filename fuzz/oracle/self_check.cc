#include "fuzz/oracle/self_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fuzz/oracle/evaluate.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/heap_filler.h"
#include "fuzz/oracle/results.h"

namespace strain::fuzz {
namespace {

/// A larger line is only repeated, since the comparisons would hold it three more times in memory.
constexpr std::int64_t kMostElements = 1 << 20;
/// A gross error is more than this share of the value, and more than this many roundings of each
/// operand can explain.
constexpr double kGrossShare = 0.25;
constexpr double kOperandRoundings = 4;

Real element(const Tensor& tensor, std::int64_t at) {
  return load(tensor.storage->shadow.data(), tensor.positions[at], tensor.dtype);
}

bool is_filler(const Tensor& tensor, std::int64_t at) {
  const std::ptrdiff_t bytes = format_of(tensor.dtype).bytes;
  const auto first = tensor.storage->shadow.begin() + tensor.positions[at] * bytes;
  return std::count(first, first + bytes, kOtherHeapFiller) == bytes;
}

Comparison compare_with(const Numbers& expected, const Tensor& tensor) {
  return compare(expected, tensor.dtype, tensor, tensor.storage->shadow.data(), false);
}

DType wider_than(DType dtype) {
  return is_half(dtype) ? DType::f32 : dtype == DType::f32 ? DType::f64 : dtype;
}

}  // namespace

SelfCheck::SelfCheck(EngineSide& engine, const Line& line, const Plan& plan,
                     const Contract& contract, int threads)
    : engine_(engine), line_(line), plan_(plan), contract_(contract), threads_(threads) {
  if (work_of(line, plan) - plan.work > kMostElements) return;
  for (const Tensor* operand : line.operands) {
    for (Number& x : operands_.emplace_back(read_shadow(*operand))) x.node = kNoNode;
  }
}

void SelfCheck::check_undecided(const Numbers& bounds, const Tensor& result) {
  repeat(bounds, result);
  // An engine that documents a narrow accumulator may be as far off as that takes it.
  const bool is_narrow =
      contract_.steps_in_f16 || (is_half(plan_.compute) && !contract_.accumulates_in_f32);
  if (!operands_.empty() && !is_narrow && is_floating(plan_.compute) &&
      result.dtype == plan_.results[0].dtype)
    compare_with_ideal(bounds, result);
}

void SelfCheck::check_unspecified() {
  if (line_.form != Form::plain || !line_.op.formula || engine_.results().empty()) return;
  Layout layout;
  std::optional<Tensor> result;
  // An adapter need not describe a dtype that programs lack.
  if (engine_.attempt([&](Adapter& adapter) {
        const Description given = adapter.describe(engine_.results()[0]);
        layout = given.layout;
        result = copy_unjudged(given);
      }))
    return;
  const Result& meant = plan_.results[0];
  check_form(line_, plan_, layout,
             {plan_.settled >= Settled::dtype ? meant.dtype : layout.dtype, meant.shape});
  if (!result) return;

  Numbers bounds(result->count(), Number::unknown());
  if (plan_.settled == Settled::elements && !operands_.empty()) {
    std::vector<Numbers> exact =
        evaluate_apart(line_, plan_, contract_, operands_, Precision::enough);
    // An index is out of range, so the line is invalid as well.
    if (exact.empty()) return;
    bounds = std::move(exact[0]);
    if (const std::optional<Mismatch> mismatch = compare_with(bounds, *result).mismatch)
      throw wrong_elements(line_, plan_, 0, *result, *mismatch, operands_);
  }
  // An index that nobody has looked at may be out of range, or may leave the engine a choice.
  if (line_.op.indexes && plan_.settled != Settled::elements) return;
  repeat(bounds, *result);
  if (!operands_.empty() && !line_.op.picks && !line_.op.indexes) compare_with_variants(*result);
}

void SelfCheck::repeat(const Numbers& bounds, const Tensor& result) {
  const auto shares = [&](const Tensor* operand) { return operand->storage == result.storage; };
  if (result.count() == 0 || std::ranges::any_of(line_.operands, shares)) return;
  // What the second destination holds differs in each element from what the first was left with.
  const auto before = [&](std::int64_t at) -> Real { return element(result, at) == 1 ? 0 : 1; };
  std::vector<Buffer> destination;
  if (line_.form == Form::out) {
    if (!result.is_declared) return;
    Numbers elements(result.count());
    for (std::int64_t at = 0; at < result.count(); ++at) elements[at] = {before(at)};
    destination = {
        buffer_of(elements, {result.dtype, result.shape, result.strides, result.positions[0]})};
  }
  std::optional<Tensor> again;
  fill_new_heap_with(kOtherHeapFiller);
  const std::optional<Failure> failure = run(engine_.call_for(line_, plan_), destination, again);
  fill_new_heap_with(kHeapFiller);
  if (failure && failure->kind != Failure::Kind::unsupported) {
    Finding finding = finding_at(line_, plan_);
    finding.details.push_back({"expected", "a result, as the same call has just given one"});
    add_evidence(finding, *failure);
    throw std::move(finding);
  }
  if (!again || again->dtype != result.dtype) return;

  Numbers repeated(result.count(), Number::unknown());
  bool is_unwritten = false;
  for (std::int64_t at = 0; at < result.count(); ++at) {
    const Real second = element(*again, at);
    if (bounds[at].is_known() || is_same(second, element(result, at))) continue;
    const bool is_left = destination.empty() ? is_filler(*again, at) : second == before(at);
    is_unwritten = is_unwritten || is_left;
    if (is_left || contract_.repeats_results) repeated[at] = {second};
  }
  std::optional<Mismatch> mismatch = compare_with(repeated, result).mismatch;
  if (!mismatch) return;
  mismatch->nature = is_unwritten ? kUnwrittenElement : kUnrepeatedValue;
  mismatch->got = fmt::format("{}, and {} from the same call {}", mismatch->got, mismatch->expected,
                              is_unwritten ? "where that is what the memory held" : "made again");
  mismatch->expected = "any value, but the same one each time";
  throw wrong_elements(line_, plan_, 0, result, *mismatch, operands_);
}

// The model alone cannot hold an engine to the ideal result, since no bound says how near it must
// come. But an engine that comes near it in one way and not in another has shown that it can.
void SelfCheck::compare_with_ideal(const Numbers& bounds, const Tensor& result) {
  std::vector<Numbers> moved = operands_;
  const Real share = kOperandRoundings * format_of(plan_.compute).roundoff;
  for (std::size_t k = 0; k < moved.size(); ++k) {
    if (!is_floating(line_[k].dtype)) continue;
    for (Number& x : moved[k]) {
      if (x.is_finite()) x = Number::around(x.value, share * x.size());
    }
  }
  std::vector<Numbers> ideal =
      evaluate_apart(line_, plan_, contract_, std::move(moved), Precision::ideal);
  if (ideal.empty()) return;
  for (std::size_t at = 0; at < bounds.size(); ++at) {
    Number& x = ideal[0][at];
    x = Number::around(x.value, std::max<Real>(x.radius, kGrossShare * std::fabs(x.value)));
    if (bounds[at].is_known() || !(x.size() <= format_of(result.dtype).max)) x = Number::unknown();
  }
  const std::optional<Mismatch> mismatch = compare_with(ideal[0], result).mismatch;
  if (!mismatch) return;
  for (const Variant variant : {Variant::contiguous, Variant::one_thread, Variant::wider}) {
    const std::optional<Tensor> other = run(variant);
    if (other && !compare_with(ideal[0], *other).mismatch) fail(result, *mismatch, variant, *other);
  }
}

// With no formula, nothing says how much of a result may cancel. So this takes only operands and
// factors of moderate size, and a difference that is gross beside the largest of them too.
void SelfCheck::compare_with_variants(const Tensor& result) {
  Real largest = 0;
  bool is_moderate = true;
  const auto include = [&](Real value, DType dtype) {
    is_moderate = is_moderate && (class_of(value, dtype) & ~(kHasZero | kHasNegativeZero)) == 0;
    largest = std::max(largest, std::fabs(value));
  };
  for (std::size_t k = 0; k < operands_.size(); ++k) {
    for (const Number& x : operands_[k]) include(x.value, line_[k].dtype);
  }
  for (const Parameter& parameter : line_.op.parameters) {
    if (parameter.type == Parameter::Type::number && line_.args.has(parameter.key))
      include(std::max<Real>(std::fabs(line_.args.real(parameter.key)), 1), DType::f64);
  }
  if (!is_moderate) return;
  if (contract_.steps_in_f16 || (is_half(result.dtype) && !contract_.accumulates_in_f32)) return;
  for (const Variant variant : {Variant::contiguous, Variant::one_thread}) {
    const std::optional<Tensor> other = run(variant);
    if (!other) continue;
    Numbers near(result.count(), Number::unknown());
    for (std::int64_t at = 0; at < result.count(); ++at) {
      const Real value = element(*other, at);
      if (std::isfinite(value) && std::isfinite(element(result, at)))
        near[at] = Number::around(value, kGrossShare * std::max(largest, std::fabs(value)));
    }
    if (const std::optional<Mismatch> mismatch = compare_with(near, result).mismatch)
      fail(result, *mismatch, variant, *other);
  }
}

std::optional<Tensor> SelfCheck::run(Variant variant) {
  const auto is_strided = [](const Tensor* each) { return !is_contiguous(each->positions); };
  const bool is_wider = variant == Variant::wider;
  const bool differs =
      is_wider ? plan_.compute != DType::f64 && !line_.args.has("dtype")
      : variant == Variant::one_thread
          ? threads_ > 1
          : line_.form == Form::out || std::ranges::any_of(line_.operands, is_strided);
  if (!differs) return std::nullopt;
  const auto chosen = [&](DType dtype) { return is_wider ? wider_than(dtype) : dtype; };
  Call call = engine_.call_for(line_, plan_);
  if (call.form == Form::out) call.form = Form::plain;
  call.out = nullptr;
  call.compute = chosen(call.compute);
  for (Meant& meant : call.results) meant.dtype = chosen(meant.dtype);
  if (!engine_.supports(line_.op, call.form, call.compute)) return std::nullopt;
  std::vector<Buffer> copies;
  copies.reserve(operands_.size());
  for (std::size_t k = 0; k < operands_.size(); ++k) {
    const Shape& shape = line_[k].shape;
    copies.push_back(
        buffer_of(operands_[k], {chosen(line_[k].dtype), shape, contiguous_strides(shape)}));
  }
  const auto set_threads = [&](int count) {
    return variant != Variant::one_thread ||
           !engine_.attempt([&](Adapter& adapter) { adapter.set_threads(count); });
  };
  // If the engine fails on that other call, it is for a program with that call to show.
  std::optional<Tensor> result;
  if (set_threads(1)) run(call, copies, result);
  set_threads(threads_);
  return result;
}

std::optional<Failure> SelfCheck::run(Call call, const std::vector<Buffer>& buffers,
                                      std::optional<Tensor>& result) {
  return engine_.attempt([&](Adapter& adapter) {
    std::vector<Handle> held(buffers.size());
    for (std::size_t k = 0; k < buffers.size(); ++k) {
      held[k] = adapter.wrap(buffers[k]);
      (call.form == Form::out ? call.out : call.operands[k]) = &held[k];
    }
    const std::vector<Handle> results = adapter.apply(call);
    result = copy_unjudged(adapter.describe(call.form == Form::plain ? results.at(0) : held[0]));
    if (result && result->shape != plan_.results[0].shape) result.reset();
  });
}

Buffer SelfCheck::buffer_of(const Numbers& elements, const Layout& layout) {
  const Tensor tensor = new_tensor(layout.dtype, layout.shape, layout.strides, layout.offset);
  std::byte* const memory = arena_.allocate(tensor.storage->elements, layout.dtype);
  for (std::int64_t at = 0; at < tensor.count(); ++at)
    store(elements[at].value, memory, tensor.positions[at], layout.dtype);
  return {memory, tensor.storage->elements, layout};
}

void SelfCheck::fail(const Tensor& result, const Mismatch& mismatch, Variant variant,
                     const Tensor& other) const {
  constexpr std::array kWays = {"on contiguous copies", "on contiguous copies and one thread",
                                "in a wider dtype"};
  Finding finding = wrong_elements(line_, plan_, 0, result, mismatch, operands_);
  if (finding.what == kInaccurateValue) finding.what = kWrongValue;
  finding.details.push_back(
      {"because", fmt::format("no bound holds here, but the engine itself gives {} {}",
                              print_real(element(other, mismatch.first), other.dtype),
                              kWays[static_cast<std::size_t>(variant)])});
  throw std::move(finding);
}

}  // namespace strain::fuzz

#include "fuzz/campaign/steering.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {

namespace {

/// A worker sees one line at a time, so it skips none for these.
constexpr Traits kOfOtherLines =
    bit(Trait::earlier_op) | bit(Trait::after_backward) | bit(Trait::strided_cotangent);

}  // namespace

bool Steering::avoid(const std::vector<Identity>& bugs) {
  const std::scoped_lock lock(mutex_);
  bool is_new = false;
  for (const Identity& bug : bugs) {
    const Symptom symptom(bug.sign);
    for (const std::string& name : bug.ops) {
      const Op* op = find_op(name);
      if (op == nullptr) continue;
      // What is skipped for a gradient is the forward line.
      const Traits trigger = traits_named(bug.trigger, *op) | traits_named(bug.common_traits, *op) |
                             (symptom.of_gradient ? bit(Trait::requires_grad) : 0);
      const auto [first, last] = triggers_.equal_range(op);
      const auto covers = [&](const auto& present) { return (present.second & ~trigger) == 0; };
      // A death in a whole run has no line whose features could be avoided in its place.
      if ((trigger == 0 && !symptom.of_whole_run) || triggers_.size() == Status::kMostTriggers ||
          std::any_of(first, last, covers))
        continue;
      triggers_.emplace(op, trigger);
      const std::vector<std::string> traits = names_of(trigger, *op);
      trigger_names_.push_back(op->spelling() + (traits.empty() ? "" : "\n") +
                               joined(traits, "\n"));
      const std::string lines =
          traits.empty() ? "all lines" : "lines with " + joined(traits, " and ");
      if ((trigger & kOfOtherLines) == 0)
        note(name, fmt::format("{} are skipped, after '{}'", lines, bug.title));
      is_new = true;
    }
  }
  return is_new;
}

int Steering::count_death(const std::string& title) {
  const std::scoped_lock lock(mutex_);
  return ++deaths_[title];
}

void Steering::avoid(const Finding& death, const std::array<std::uint64_t, 3>& keys) {
  const std::scoped_lock lock(mutex_);
  const int count = ++escapes_[death.group_title()];
  if (keys_.size() == Status::kMostAvoided) return;
  const std::size_t level = count <= 2 ? 0 : count <= 6 ? 1 : 2;
  keys_.push_back(keys[level]);
  if (death.op.empty()) return;
  const std::array<std::string, 3> lines = {"some lines", "lines in " + death.dtype, "all lines"};
  const std::string which = death.op == kWholeProgram ? "some runs" : lines[level];
  note(death.op, fmt::format("{} are skipped, after '{}'", which, death.title()));
}

void Steering::avoid_input(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  if (keys_.size() < Status::kMostAvoided) keys_.push_back(key);
}

void Steering::hold_back(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  held_back_.insert(key);
}

void Steering::release(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  held_back_.extract(key);
}

void Steering::note(const std::string& op, const std::string& why) {
  const auto alike = std::ranges::find(skipped_, why, &Blocked::why);
  Blocked& blocked = alike != skipped_.end() ? *alike : skipped_.emplace_back(Blocked{{}, why});
  if (std::ranges::count(blocked.ops, op) == 0) blocked.ops.push_back(op);
}

std::vector<Blocked> Steering::skipped() const {
  const std::scoped_lock lock(mutex_);
  return skipped_;
}

void Steering::pass_on(Status& status) const {
  const std::scoped_lock lock(mutex_);
  for (std::size_t at = status.triggers.rows().size(); at < trigger_names_.size(); ++at)
    status.triggers.index_of(trigger_names_[at]);
  std::size_t count = 0;
  for (const std::uint64_t key : keys_) status.avoid.at(count++).set(key);
  for (const std::uint64_t key : held_back_) {
    if (count < Status::kMostAvoided) status.avoid.at(count++).set(key);
  }
  status.avoid_count.set(count);
}

}  // namespace strain::fuzz

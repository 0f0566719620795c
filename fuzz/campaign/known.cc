#include "fuzz/campaign/known.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/campaign/remainder.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/file.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

/// An entry is stale only after this many diagnoses, since its bug may come by chance.
constexpr int kRounds = 8;

/// Whether a stray access shows depends on where things lie in the heap, and the length of a
/// program's text moves them. The first round has the text that a campaign would have saved.
std::string text_for_round(const std::string& program, int round) {
  const std::string text = print_program(parse_program(program));
  return round == 0 ? text : text + std::string(std::size_t{8} << round, '#') + "\n";
}

Names names_in(std::string_view list) {
  Names names;
  for (const std::string_view name : split(list, ',')) names.emplace(trimmed(name));
  return names;
}

/// The traits that a title has in brackets. None if those hold something else.
Names trigger_in(std::string_view key) {
  const std::size_t open = key.find('(');
  if (open == std::string_view::npos) return {};
  const Names names = names_in(key.substr(open + 1, key.find(')', open) - open - 1));
  const std::vector<std::string> traits = names_of(bit(Trait::attribute) - 1, op_table().front());
  const auto is_trait = [&](const std::string& name) {
    return name.ends_with('=') || std::ranges::count(traits, name, lower_case) > 0;
  };
  return std::ranges::all_of(names, is_trait) ? names : Names();
}

/// The ops that a title starts with. None if it starts with something else.
Names ops_in(std::string_view key) {
  if (key.starts_with(kGradientOf)) key.remove_prefix(kGradientOf.size());
  const Names names = names_in(key.substr(0, key.find(':')));
  const auto is_op = [](const std::string& name) { return find_op(name) != nullptr; };
  return std::ranges::all_of(names, is_op) ? names : Names();
}

bool is_title_of(const std::string& title, const Identity& identity) {
  const std::string key = key_of(title);
  return key == key_of(identity.title) || key == key_of(group_title_of(identity));
}

/// A program that now fails in another op, in another way or for another reason is not what its
/// entry has accepted. The title may be reworded, so what it leaves out is not compared.
bool agrees(const std::string& title, const Bug& bug) {
  const std::string key = key_of(title);
  const std::string now = key_of(bug.identity.title);
  if (is_title_of(title, bug.identity)) return true;
  const Symptom symptom(bug.finding);
  const Names ops = ops_in(key);
  const Names trigger = trigger_in(key);
  const auto says = [&](std::string_view words) { return key.find(words) != std::string::npos; };
  const bool names_bad_access = says("heap corruption") || says("sigsegv") || says("sigbus");
  // Another build of the engine may give a probe less to see.
  const bool names_wrong_value = says("out of bounds") || says("uninitialised memory");
  return (says(key_of(symptom.what)) || (symptom.is_bad_access() && names_bad_access) ||
          (symptom.what == kWrongValue && names_wrong_value)) &&
         (ops.empty() || ops.contains(bug.identity.op) || ops.contains(bug.finding.op)) &&
         (trigger.empty() || trigger == trigger_in(now));
}

}  // namespace

Known::Known(const fs::path& path, const Fuzzer& fuzzer)
    : are_programs_(fuzzer.target == "programs") {
  if (path.empty()) return;
  std::error_code absent;
  file_ = fs::is_directory(path, absent)      ? path / kKnownName
          : path.filename() == "summary.json" ? path.parent_path() / kKnownName
                                              : path;
  try {
    for (KnownEntry& entry : parse_known(read_input(file_), are_programs_)) {
      const bool is_a_title = entry.input.empty();
      entries_.push_back({std::move(entry), {}, is_a_title});
    }
  } catch (const ProgramError& error) {
    throw std::runtime_error(error.in_file(file_.string()));
  }
}

std::vector<Bug> Known::examine(Triage& triage, const Triage::Effort& effort) {
  std::vector<Bug> all;
  for (Entry& entry : entries_) {
    if (entry.written.input.empty()) continue;
    const auto is_as_written = [&](const Bug& bug) { return agrees(entry.written.title, bug); };
    // A stray access may kill in one run, and give a wrong value in the next.
    std::vector<Bug> bugs;
    for (int round = 0; round < kRounds && std::ranges::none_of(bugs, is_as_written); ++round) {
      const std::string& input = entry.written.input;
      std::vector<Bug> met =
          triage.diagnose({.what = entry.written.title,
                           .input = are_programs_ ? text_for_round(input, round) : input},
                          effort);
      for (Bug& bug : met) {
        if (&bug == &met.back() || is_as_written(bug)) bugs.push_back(std::move(bug));
      }
    }
    if (triage.is_stopped()) break;
    entry.may_be_stale = true;
    const bool holds = std::ranges::any_of(bugs, is_as_written);
    for (Bug& bug : bugs) {
      if (holds) entry.shown.push_back({bug, {bug.identity, bug.finding.input}});
      all.push_back(std::move(bug));
    }
  }
  return all;
}

void Known::probe_as_given(Bench& bench, const Limits& limits) {
  is_probed_ = !entries_.empty();
  for (Entry& entry : entries_) {
    for (auto& [bug, fingerprint] : entry.shown) {
      Finding given = bug.finding;
      given.input = entry.written.input;
      given.line = 0;
      fingerprint.needs_as_given = attributes_needed(given, bug.identity, bench, limits);
    }
  }
}

bool Known::accepts(const Identity& identity, const Fingerprint& fingerprint) {
  const std::scoped_lock lock(mutex_);
  const auto is_same = [&](const Shown& each) {
    return difference(each.fingerprint, fingerprint).empty();
  };
  bool is_accepted = false;
  for (Entry& entry : entries_) {
    const bool has_title =
        entry.written.input.empty() && is_title_of(entry.written.title, identity);
    if (has_title) entry.may_be_stale = false;
    is_accepted = is_accepted || has_title || std::ranges::any_of(entry.shown, is_same);
  }
  const auto is_alike = [&](const Identity& each) {
    return std::tuple(each.title, each.sign.title(), each.op, each.common_traits) ==
           std::tuple(identity.title, identity.sign.title(), identity.op, identity.common_traits);
  };
  if (is_accepted && std::ranges::none_of(accepted_, is_alike)) accepted_.push_back(identity);
  return is_accepted;
}

void Known::add_objection(Bug& bug, const Fingerprint& fingerprint) const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  // An entry is worth naming if it has the title, or the op and the symptom.
  std::size_t best = 1;
  for (const Entry& entry : entries_) {
    const std::size_t likeness =
        (is_title_of(entry.written.title, bug.identity) ? 2 : 0) +
        (entry.shown.empty() ? 0 : facts_in_common(entry.shown.back().fingerprint, fingerprint));
    if (likeness <= best) continue;
    best = likeness;
    text =
        fmt::format("the entry '{}' does not accept it: {}", entry.written.title,
                    entry.shown.empty() ? "its program no longer fails in that way"
                                        : difference(entry.shown.back().fingerprint, fingerprint));
  }
  if (!text.empty()) bug.finding.details.push_back({kObjection, text});
}

bool Known::may_accept(const Unreduced& unreduced) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(accepted_,
                             [&](const Identity& each) { return unreduced.matches_fully(each); });
}

std::vector<Stale> Known::stale() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Stale> list;
  for (const Entry& entry : entries_) {
    if (entry.may_be_stale && entry.shown.empty())
      list.push_back({entry.written.title, !entry.written.input.empty()});
  }
  return list;
}

Names attributes_needed(const Finding& finding, const Identity& identity, Bench& bench,
                        const Limits& limits) {
  const std::vector<std::string> when_reduced = attributes_needed_by(identity);
  Names needed(when_reduced.begin(), when_reduced.end());
  const std::optional<Survey> seen = identity.op.empty() ? std::nullopt : survey(finding);
  if (!seen) return needed;
  const Program program = parse_program(up_to_failure(finding).input);
  for (const Attribute& attribute : program[seen->culprit].attributes) {
    if (names_a_dim(attribute.key) || needed.contains(attribute.key + "=")) continue;
    Program without = program;
    without[seen->culprit].erase(attribute.key);
    const Replay again = bench.run_alone(print_program(without), limits);
    const bool passes = !again.finding && again.notes.size() == without.size() &&
                        again.notes[seen->culprit].outcome == "passed" &&
                        again.notes.back().outcome == "passed";
    if (passes) needed.insert(attribute.key + "=");
  }
  return needed;
}

}  // namespace strain::fuzz

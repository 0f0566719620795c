#include "fuzz/worker/programs/batches.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "fuzz/generator/mutator.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/worker/programs/observers.h"

namespace strain::fuzz {
namespace {

/// The sets of data for one compile: as many as fit in this many scalar steps, within these limits.
constexpr std::int64_t kWorkOfBatch = 1 << 22;
constexpr std::int64_t kLeastSets = 6;
constexpr std::int64_t kMostSets = 160;

/// One program, in which each name starts with the number of the program that it is from. No line
/// may follow a gradient, so those of all the programs come last.
Program joined_into_one(const std::vector<Program>& programs) {
  Program all;
  Program last;
  for (std::size_t k = 0; k < programs.size(); ++k) {
    const auto rename = [k](std::string& name) { name = fmt::format("p{}_{}", k, name); };
    for (Instruction line : programs[k]) {
      std::ranges::for_each(line.results, rename);
      std::ranges::for_each(line.operands, rename);
      if (!line.out.empty()) rename(line.out);
      if (role_of(line) == Role::backward) line.set("retain_graph", true);
      (is_of_gradients(role_of(line)) ? last : all).push_back(std::move(line));
    }
  }
  all.insert(all.end(), last.begin(), last.end());
  int number = 1;
  for (Instruction& line : all) line.line = ++number;
  return all;
}

/// Takes down the tensors that are wrong, so that one bug does not end the run for all.
class Collector final : public Guide {
 public:
  using Guide::Guide;

  void leave(const Instruction& instruction, Outcome outcome, std::string_view why) override {
    has_checked_ = has_checked_ || outcome == Outcome::passed || outcome == Outcome::undecided;
    Guide::leave(instruction, outcome, why);
  }
  bool has_checked() const { return has_checked_; }

  bool excuses(const Finding& finding) override {
    const std::string& name = finding.witness ? finding.witness->name : finding.tensor;
    Finding& kept = by_program.try_emplace(std::stoul(name.substr(1)), finding).first->second;
    if (kept.tensor.empty() || kept.tensor == name) kept.tensor = name.substr(name.find('_') + 1);
    return true;
  }

  /// The first of each program, with `tensor` as that program names it.
  std::map<std::size_t, Finding> by_program;

 private:
  bool has_checked_ = false;
};

/// The ops that the tensor may have come through.
std::set<std::string> ops_behind(const Program& program, const std::string& tensor) {
  std::set<std::string> names = {tensor};
  std::set<std::string> ops;
  for (const Instruction& line : std::views::reverse(program)) {
    const auto is_wanted = [&](const std::string& name) { return names.contains(name); };
    const bool has_effects = role_of(line) == Role::backward || form_of(line) != Form::plain;
    if (!has_effects && std::ranges::none_of(line.results, is_wanted)) continue;
    names.insert(line.operands.begin(), line.operands.end());
    ops.insert(std::string(find_op(line.op)->name));
  }
  return ops;
}

}  // namespace

void Batches::add_parent(const Program& program) {
  std::optional<Selector::Candidate> candidate = selector_.examine(program);
  if (!candidate) return;
  std::ranges::for_each(candidate->features, &Features::count);
  selector_.note(*candidate);
  selector_.add_parent(std::move(candidate->program));
}

std::string Batches::offer(Random& random) {
  if (offers_ == members_.size()) plan(random);
  offered_ = print_program(members_.empty() ? Program() : members_[offers_++].candidate.program);
  return *offered_;
}

void Batches::plan(Random& random) {
  const EngineInfo& info = oracle_.info();
  const Selector::Kind kind{info.gradients && random.percent(20), random.percent(20)};
  const int size = kind.is_big ? (info.programs_per_compile + 1) / 2 : info.programs_per_compile;
  const bool has_threads = kind.is_big && random.percent(30);
  members_.clear();
  offers_ = 0;
  has_run_ = false;
  ways_ = draw_way(info, random);
  random_ = Random(random.bits());
  // After a crash, the supervisor must find the whole batch in the status.
  for (std::size_t bytes = 0; std::ssize(members_) < size && bytes < Status::kMaxInput / 2;) {
    std::optional<Selector::Candidate> candidate = selector_.choose(kind, random);
    if (!candidate) return;
    Program& program = candidate->program;
    if (has_threads) {
      program.insert(program.begin(),
                     {.op = "set_num_threads", .attributes = {{"n", std::int64_t{2}}}});
    }
    bytes += print_program(program).size();
    selector_.note(*candidate);
    members_.push_back({*std::move(candidate)});
  }
}

std::optional<Finding> Batches::run_offered() {
  offered_.reset();
  if (members_.empty()) throw ProgramError(1, 1, "no program of this batch's kind turned up");
  if (!std::exchange(has_run_, true)) {
    run(members_);
    const std::uint64_t before = std::exchange(places_reached_, adapter_.places_reached());
    for (const Member& member : members_) {
      if (places_reached_ > before && !member.suspicion)
        selector_.add_parent(member.candidate.program);
    }
  }
  const Member& member = members_[offers_ - 1];
  std::ranges::for_each(member.candidate.features, &Features::count);
  return member.suspicion ? confirm(member) : std::nullopt;
}

void Batches::run(std::span<Member> members) {
  std::vector<Program> programs;
  std::int64_t work = 1;
  for (const Member& member : members) {
    programs.push_back(member.candidate.program);
    work += member.candidate.work;
  }
  if (!run_once(members, programs)) {
    if (members.size() == 1) return;
    run(members.first(members.size() / 2));
    run(members.subspan(members.size() / 2));
    return;
  }
  for (auto sets = std::clamp(kWorkOfBatch / work, kLeastSets, kMostSets); sets > 1; --sets) {
    for (std::size_t k = 0; k < members.size(); ++k) {
      if (!members[k].suspicion) programs[k] = with_new_data(members[k].candidate.program);
    }
    if (!run_once(members, programs)) return;
  }
}

bool Batches::run_once(std::span<Member> members, const std::vector<Program>& programs) {
  Status& status = rows_.status();
  const Program all = joined_into_one(programs);
  const std::string text = print_program(all);
  status.input.set(text);
  status.work.set(0);
  Collector collector(rows_, members.size());
  Watch prober(rows_);
  const std::optional<Finding> failure = oracle_.run(all, collector, prober, ways_);
  if (failure && members.size() == 1) collector.by_program.try_emplace(0, *failure);
  for (auto& [k, finding] : collector.by_program) {
    if (members[k].suspicion) continue;
    members[k].suspicion = std::move(finding);
    members[k].failing = programs[k];
    members[k].company = text;
  }
  return !failure && collector.has_checked();
}

// Other data may make a line illegal, and without that line the batch would need a new compile.
Program Batches::with_new_data(const Program& program) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    Program changed = redraw_all_data(program, vocabulary_, random_);
    const std::optional<Selector::Candidate> candidate = selector_.examine(changed);
    if (candidate && candidate->program.size() == program.size()) return changed;
  }
  return program;
}

std::optional<Finding> Batches::confirm(const Member& member) {
  const Finding& suspicion = *member.suspicion;
  // Each confirmation costs several compiles, so an op that keeps getting the blame for one symptom
  // gets fewer and fewer.
  const std::string symptom = fmt::format("{} {} ", name_of(suspicion.kind), suspicion.reason);
  const std::set<std::string> ops = ops_behind(member.failing, suspicion.tensor);
  const auto is_usual = [&](const std::string& op) {
    return times_suspected_.contains(symptom + op);
  };
  const auto usual = std::ranges::find_if(ops, is_usual);
  if (usual != ops.end() && !std::has_single_bit(++times_suspected_[symptom + *usual]))
    return std::nullopt;
  if (std::optional<Finding> alone = judge(print_program(member.failing))) {
    if (const Op* blamed = find_op(alone->op))
      times_suspected_.try_emplace(symptom + std::string(blamed->name), 1);
    return alone;
  }
  // It takes some of the other programs too, or it does not fail every time.
  if (std::optional<Finding> together = judge(member.company)) return together;
  Finding once = suspicion;
  once.input = member.company;
  return once;
}

std::optional<Finding> Batches::judge(const std::string& text) {
  rows_.status().input.set(text);
  rows_.status().line = 0;
  Watch watch(rows_);
  std::optional<Finding> finding = oracle_.judge(parse_program(text), watch, watch, ways_);
  if (finding) finding->input = text;
  return finding;
}

}  // namespace strain::fuzz

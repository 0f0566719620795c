#include "fuzz/worker/programs/selector.h"

#include <algorithm>
#include <map>

#include "fuzz/generator/generator.h"
#include "fuzz/generator/mutator.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/worker/programs/observers.h"

namespace strain::fuzz {
namespace {

constexpr int kRivals = 8;
/// A compile takes time for each op, and a bug seldom needs more than these.
constexpr std::size_t kMostOps = 5;
constexpr int kMostDraws = 600;
constexpr std::size_t kMostParents = 1024;
/// Scalar steps. A program past this is big, and is run on fewer sets of data.
constexpr std::int64_t kSmallWork = 6000;

std::uint64_t key_of(std::initializer_list<std::uint64_t> parts) {
  std::uint64_t key = 0;
  for (const std::uint64_t part : parts) key = Random::mix(key + part + 1);
  return key;
}

/// An optimiser has rules for these three.
std::uint64_t class_of_number(const Value& value) {
  const auto* integer = std::get_if<std::int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  if (integer == nullptr && real == nullptr) return 0;
  const double number = real != nullptr ? *real : static_cast<double>(*integer);
  return number == 0 ? 1 : number == 1 ? 2 : number == -1 ? 3 : 4;
}

class Examiner final : public Watch {
 public:
  Examiner(StatusRows& rows, Selector::Candidate& candidate) : Watch(rows), candidate_(candidate) {}

 private:
  void on_features(const Step& step, const Features& features, bool avoided) override {
    const Line& line = step.line;
    if (avoided) return;
    candidate_.work += work_of(line, step.plan);
    if (line.op.role != Role::compute) return;
    candidate_.features.push_back(features);
    const std::uint64_t op = key_of({features.op, features.recorded});
    std::vector<std::uint64_t>& keys = candidate_.keys;
    keys.push_back(key_of({0, op, features.dtype}));
    keys.push_back(key_of({1, op, features.form, features.size}));
    for (const Attribute& attribute : line.instruction.attributes)
      keys.push_back(
          key_of({2, op, Random::hash(attribute.key), class_of_number(attribute.value)}));
    for (const std::string& name : line.instruction.operands) {
      if (const auto maker = makers_.find(name); maker != makers_.end())
        keys.push_back(key_of({3, op, maker->second}));
    }
    for (const std::string& name : line.instruction.results) makers_[name] = features.op;
    if (line.form == Form::in_place) makers_[line.instruction.operands[0]] = features.op;
  }

  Selector::Candidate& candidate_;
  std::map<std::string, std::uint64_t> makers_;
};

bool has(const Program& program, Role role) {
  return std::ranges::count(program, role, role_of) > 0;
}

}  // namespace

std::optional<Selector::Candidate> Selector::examine(const Program& program) try {
  Candidate candidate;
  Examiner examiner(rows_, candidate);
  candidate.program = oracle_.lines_for_engine(program, examiner);
  candidate.has_gradients = has(candidate.program, Role::backward);
  if (!has(candidate.program, Role::compute)) return std::nullopt;
  return candidate;
} catch (const ProgramError&) {
  return std::nullopt;
}

std::optional<Selector::Candidate> Selector::choose(Kind kind, Random& random) {
  std::optional<Candidate> best;
  for (int draws = 0, rivals = 0; draws < kMostDraws && rivals < (kind.is_big ? 2 : kRivals);
       ++draws) {
    rows_.status().heartbeat.add();
    Program program;
    if (!kind.is_big && !parents_.empty() && random.percent(30)) {
      program = mutate(parents_[random.below(std::ssize(parents_))], vocabulary_, random);
    } else {
      Theme theme = draw_theme(vocabulary_, random);
      if (kind.is_big) theme.scale = random.pick({Scale::blocked, Scale::large});
      if (theme.is_big() != kind.is_big || theme.gradients != kind.has_gradients) continue;
      program = generate(vocabulary_, theme, random);
    }
    std::erase_if(program, [](const Instruction& line) { return role_of(line) == Role::threads; });
    // A leaf that no backward reaches would still have the whole batch compiled for training.
    for (Instruction& line : program) {
      if (!kind.has_gradients) line.erase("requires_grad");
    }
    if (!kind.has_gradients && has(program, Role::backward)) continue;
    std::optional<Candidate> candidate = examine(program);
    if (!candidate || candidate->has_gradients != kind.has_gradients ||
        (candidate->work > kSmallWork) != kind.is_big || candidate->features.size() > kMostOps)
      continue;
    ++rivals;
    if (!best || novelty_of(*candidate) > novelty_of(*best)) best = std::move(candidate);
  }
  return best;
}

// For each key, so that the longest program does not always win.
double Selector::novelty_of(const Candidate& candidate) const {
  double sum = 0;
  for (const std::uint64_t key : candidate.keys) {
    const auto seen = times_seen_.find(key);
    sum += 1.0 / (seen == times_seen_.end() ? 1 : 1 + seen->second);
  }
  return sum / static_cast<double>(candidate.keys.size() + 1);
}

void Selector::note(const Candidate& candidate) {
  for (const std::uint64_t key : candidate.keys) ++times_seen_[key];
}

void Selector::add_parent(Program program) {
  if (parents_.size() == kMostParents) parents_.pop_front();
  parents_.push_back(std::move(program));
}

}  // namespace strain::fuzz

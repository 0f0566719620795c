#include "fuzz/selftest/script/edits.h"

#include <algorithm>
#include <map>
#include <utility>

#include "sanitizers/base/minimise.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kMostLines = 40;

Value draw_value(const Field& field, Random& random) {
  if (std::holds_alternative<bool>(field.usual)) return random.percent(50);
  if (!field.words.empty()) return std::string(random.among(field.words));
  if (field.thresholds.empty() || random.percent(5)) return random.between(field.low, field.high);
  const auto nudge = random.pick<std::int64_t>({0, 0, 0, 1, -1});
  return std::clamp(random.among(field.thresholds) + nudge, field.low, field.high);
}

void redraw(Instruction& line, const Field& field, Random& random) {
  Value value = draw_value(field, random);
  if (value == field.usual) return line.erase(field.key);
  line.set(field.key, std::move(value));
}

/// Its operands are blank, for `repaired` to choose.
Instruction draw_line(const Verb& verb, Random& random) {
  Instruction line{.op = std::string(verb.name)};
  if (!verb.makes.empty()) line.results = {"new"};
  line.operands.resize(verb.takes.size());
  for (const Field& field : verb.fields) {
    if (random.percent(70)) redraw(line, field, random);
  }
  return line;
}

bool is_passed_over(const Verb& verb, Random& random) {
  return verb.percent < 100 && !random.percent(verb.percent);
}

/// A script of a few verbs goes deep into them, where one of all the verbs would only touch each.
Program draw_script(const Grammar& grammar, Random& random) {
  const int share = random.pick({15, 30, 60, 100});
  std::vector<const Verb*> allowed;
  std::vector<const Verb*> verbs;
  for (const Verb& verb : grammar) {
    if (is_passed_over(verb, random)) continue;
    if (verb.is_staple) verbs.push_back(&verb);
    if (verb.is_staple || random.percent(share)) allowed.push_back(&verb);
  }
  for (auto left = random.between(2, 24); left > 0; --left) verbs.push_back(random.among(allowed));
  random.shuffle(verbs);
  // What makes something comes early, or most of the lines that take it would find nothing.
  const auto makers = std::partition(verbs.begin(), verbs.end(), [](const Verb* verb) {
    return !verb->makes.empty() && verb->takes.empty();
  });
  if (random.percent(70)) {
    std::partition(makers, verbs.end(), [](const Verb* verb) { return !verb->makes.empty(); });
  }
  Program script;
  for (const Verb* verb : verbs) script.push_back(draw_line(*verb, random));
  return script;
}

/// Makes a script fit the grammar again after an edit, and names its results in order. An operand
/// that is gone is replaced if there is a `random` to choose with. Otherwise its line goes too.
class Repair {
 public:
  Repair(const Grammar& grammar, Random* random) : grammar_(grammar), random_(random) {}

  Program of(const Program& edited) && {
    Program script;
    for (Instruction line : edited) {
      const Verb& verb = *find_verb(grammar_, line.op);
      if (uses_[&verb] == verb.most || !bind_operands(line, verb)) continue;
      ++uses_[&verb];
      if (verb.consumes) {
        std::erase_if(live_, [&](const Name& name) { return name.now == line.operands[0]; });
      }
      for (std::string& result : line.results) {
        live_.push_back({result, verb.makes[0] + std::to_string(++made_[verb.makes]), verb.makes});
        result = live_.back().now;
      }
      line.comment.clear();
      script.push_back(std::move(line));
    }
    return script;
  }

 private:
  struct Name {
    std::string before;
    std::string now;
    std::string_view kind;
    bool is_used = false;
  };

  bool bind_operands(Instruction& line, const Verb& verb) {
    for (std::size_t i = 0; i < line.operands.size(); ++i) {
      std::vector<Name*> fitting;
      std::vector<Name*> unused;
      Name* bound = nullptr;
      for (Name& name : live_) {
        if (name.kind != verb.takes[i]) continue;
        fitting.push_back(&name);
        if (!name.is_used) unused.push_back(&name);
        if (name.before == line.operands[i]) bound = &name;
      }
      if (bound == nullptr && random_ != nullptr && !fitting.empty()) {
        // Leaning to loose ends ties the lines together, so that the last one depends on the rest.
        bound = random_->among(!unused.empty() && random_->percent(60) ? unused : fitting);
      }
      if (bound == nullptr) return false;
      bound->is_used = true;
      line.operands[i] = bound->now;
    }
    return true;
  }

  const Grammar& grammar_;
  Random* random_;
  std::vector<Name> live_;
  std::map<const Verb*, int> uses_;
  std::map<std::string_view, int> made_;
};

Program repaired(Program edited, const Grammar& grammar, Random& random) {
  while (edited.size() > kMostLines)
    edited.erase(edited.begin() + random.below(std::ssize(edited)));
  return Repair(grammar, &random).of(edited);
}

void edit_once(Program& script, const Grammar& grammar, Random& random) {
  const auto gap = [&] { return script.begin() + random.between(0, std::ssize(script)); };
  if (script.empty() || random.percent(35)) {
    const Verb& verb = random.among(grammar);
    if (!is_passed_over(verb, random)) script.insert(gap(), draw_line(verb, random));
    return;
  }
  const auto chosen = script.begin() + random.below(std::ssize(script));
  const Verb& verb = *find_verb(grammar, chosen->op);
  if (!verb.fields.empty() && random.percent(50)) {
    redraw(*chosen, random.among(verb.fields), random);
  } else if (!verb.takes.empty() && random.percent(40)) {
    random.among(chosen->operands).clear();
  } else {
    // The line is deleted, moved or repeated.
    Instruction line = *chosen;
    const bool stays = random.percent(25);
    if (!stays) script.erase(chosen);
    if (stays || random.percent(30)) script.insert(gap(), std::move(line));
  }
}

}  // namespace

Program mutate_script(Program parent, const Grammar& grammar, Random& random) {
  if (parent.empty() || random.percent(40)) {
    return repaired(draw_script(grammar, random), grammar, random);
  }
  do {
    edit_once(parent, grammar, random);
  } while (random.percent(50));
  return repaired(std::move(parent), grammar, random);
}

Program cross_scripts(Program first, const Program& second, const Grammar& grammar,
                      Random& random) {
  first.resize(random.between(0, std::ssize(first)));
  first.insert(first.end(), second.begin() + random.between(0, std::ssize(second)), second.end());
  return repaired(std::move(first), grammar, random);
}

void shrink_script(Program script, const Grammar& grammar,
                   const std::function<bool(const Program&)>& still_fails) {
  for (bool improved = true; std::exchange(improved, false);) {
    const auto improves = [&](Program& candidate) {
      candidate = Repair(grammar, nullptr).of(candidate);
      if (!still_fails(candidate)) return false;
      return improved = true;
    };
    script = minimise(script, script.size() / 2, improves);
    for (std::size_t at = 0; at < script.size(); ++at) {
      for (const Attribute& attribute : Attributes(script[at].attributes)) {
        Program plainer = script;
        plainer[at].erase(attribute.key);
        if (improves(plainer)) script = std::move(plainer);
      }
    }
  }
}

}  // namespace strain::fuzz

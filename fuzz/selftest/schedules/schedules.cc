// The `schedules` target: pool operations, backward passes and forks, from several threads at once.

#include <algorithm>
#include <array>
#include <deque>

#include "fuzz/selftest/schedules/caller.h"
#include "fuzz/selftest/schedules/fork_line.h"
#include "fuzz/selftest/schedules/graph_lines.h"
#include "fuzz/selftest/schedules/pool_lines.h"
#include "strain/kernels/grain.h"
#include "strain/memory/buffer.h"
#include "strain/pool/thread_pool.h"
#include "strain/sync/thread.h"

namespace strain::fuzz {
namespace {

const Grammar& setup_verbs() {
  static const Grammar verbs = {
      {.name = "setup",
       .fields = {integer_field("threads", 3, 1, 4), integer_field("grain", 1, 1, 32, {1, 4, 9}),
                  integer_field("side", 1, 1, 3), word_field("device", {"cpu", "simulated"}),
                  flag_field("gate")},
       .most = 1}};
  return verbs;
}

bool is_graph_line(const Instruction& line) {
  static const Grammar verbs = GraphLines::verbs();
  return find_verb(verbs, line.op) != nullptr;
}

Instruction setup_of(const Program& script) {
  for (const Instruction& line : script) {
    if (line.op == "setup") return line;
  }
  return with_usual_fields({{.op = "setup"}}, setup_verbs())[0];
}

/// Each caller's lines. A future stays with the caller that made it.
std::array<std::vector<const Instruction*>, kCallers> dealt(const Program& script) {
  std::array<std::vector<const Instruction*>, kCallers> hands;
  std::map<std::string, std::int64_t> owners;
  for (const Instruction& line : script) {
    if (const std::optional<std::int64_t> caller = fields_of(line).maybe_integer("caller")) {
      hands.at(*caller).push_back(&line);
      if (!line.results.empty()) owners[line.results[0]] = *caller;
    } else if (!line.operands.empty() && !is_graph_line(line)) {
      hands.at(owners.at(line.operands[0])).push_back(&line);
    }
  }
  return hands;
}

void run_script(const Program& script, Referee& referee) {
  const Instruction setup_line = setup_of(script);
  const Arguments setup = fields_of(setup_line);
  set_num_threads(1);
  set_grain_size(setup.integer("grain"));
  GraphLines graph(setup.integer("side"),
                   setup.word("device") == "cpu" ? Device::cpu() : Device::simulated());
  for (const Instruction& line : script) {
    if (is_graph_line(line)) graph.prepare(line);
  }
  set_num_threads(static_cast<int>(setup.integer("threads")));

  std::optional<AllocationGate> gate;
  if (setup.flag("gate"))
    gate.emplace([](Device /*device*/, std::size_t /*size*/) { return true; });

  const auto hands = dealt(script);
  const bool has_modes = std::ranges::count(script, "modes", &Instruction::op) > 0;
  std::deque<PoolLines> pools;
  for (int caller = 0; caller < kCallers; ++caller) pools.emplace_back(referee, has_modes);
  const auto play = [&](int caller) {
    for (const Instruction* line : hands.at(caller)) {
      if (line->op == "fork") {
        run_fork(*line, graph.leaves());
      } else {
        is_graph_line(*line) ? graph.run(*line) : pools[caller].run(*line);
      }
    }
    pools[caller].finish();
  };
  std::vector<Thread> others;
  for (int caller = 1; caller < kCallers; ++caller) {
    if (!hands.at(caller).empty())
      others.emplace_back([&play, caller] { play(caller); }, Site::current());
  }
  play(0);
  for (Thread& other : others) other.join();
  graph.check(referee);
}

}  // namespace

std::unique_ptr<Target> make_target(Host& host) {
  Grammar grammar = setup_verbs();
  for (const Grammar& more : {PoolLines::verbs(), GraphLines::verbs(), Grammar{fork_verb()}}) {
    grammar.insert(grammar.end(), more.begin(), more.end());
  }
  return make_explored_target(host, "schedules", std::move(grammar), run_script);
}

}  // namespace strain::fuzz

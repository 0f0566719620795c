// Runs programs on the engine that is linked in, and checks nothing. Parsing, shapes and data are
// all made ready beforehand, so what is timed is the engine and its adapter.
// Usage: unchecked FOLDER. It prints programs a second.

#include <fmt/core.h>

#include <chrono>
#include <deque>
#include <filesystem>
#include <map>

#include "fuzz/ops/check.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/statements.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/program/file.h"

namespace strain::fuzz {
namespace {

class Prepared {
 public:
  Prepared(Program program, Adapter& adapter, const EngineInfo& info)
      : program_(std::move(program)), adapter_(adapter), threads_(info.threads) {
    Scope scope(info);
    for (const Instruction& instruction : program_) {
      const std::optional<Line> line = scope.resolve(instruction);
      if (!line) continue;
      const Plan plan = scope.judge(*line);
      Step& step = steps_.emplace_back(prepare(*line, plan));
      for (const std::string& name : instruction.results) step.results.push_back(&handles_[name]);
      scope.simulate(*line, plan);
    }
  }

  void run() {
    adapter_.set_threads(threads_);
    for (Step& step : steps_) {
      if (!std::ranges::all_of(step.call.operands, &Handle::has_value)) continue;
      try {
        std::vector<Handle> given = perform(step);
        for (std::size_t k = 0; k < std::min(given.size(), step.results.size()); ++k) {
          *step.results[k] = std::move(given[k]);
        }
      } catch (const std::exception&) {
        continue;
      }
    }
    for (auto& [name, handle] : handles_) handle.reset();
  }

 private:
  struct Step {
    Role role;
    Call call;
    std::vector<Handle*> results = {};
    Buffer buffer = {};
    std::vector<std::byte> data = {};
    std::vector<std::byte> memory = {};
  };

  Step prepare(const Line& line, const Plan& plan) {
    const Instruction& instruction = line.instruction;
    Step step{line.op.role,
              {line.op.name, line.form, {}, nullptr, line.args, {}, filed_dtype(line, plan)}};
    for (const std::string& name : instruction.operands)
      step.call.operands.push_back(&handles_[name]);
    if (line.form == Form::out) step.call.out = &handles_[instruction.out];
    for (const Result& result : plan.results)
      step.call.results.push_back({result.dtype, result.shape});
    if (step.role == Role::create) {
      const Layout layout = declared_layout(line.args);
      const Tensor tensor = Scope::fresh_result(line, plan, layout);
      step.data.resize((tensor.storage->elements + 1) * format_of(tensor.dtype).bytes);
      store_declared_data(line.args, tensor, step.data.data());
      step.memory = step.data;
      step.buffer = {step.memory.data(), tensor.storage->elements, layout, tensor.is_leaf};
    }
    return step;
  }

  std::vector<Handle> perform(Step& step) {
    const auto& [op, form, operands, out, arguments, results, dtype] = step.call;
    switch (step.role) {
      case Role::create:
        std::ranges::copy(step.data, step.memory.begin());
        return {adapter_.wrap(step.buffer)};
      case Role::compute:
        return adapter_.apply(step.call);
      case Role::backward:
        adapter_.backward(*operands[0], operands.size() > 1 ? operands[1] : nullptr,
                          arguments.flag("retain_graph"));
        break;
      case Role::grad:
        return {adapter_.grad(*operands[0]).value_or(Handle())};
      case Role::threads:
        adapter_.set_threads(static_cast<int>(arguments.integer("n")));
        break;
      case Role::cache:
        adapter_.clear_cache();
        break;
      case Role::drop:
        break;
    }
    return {};
  }

  Program program_;
  Adapter& adapter_;
  int threads_;
  std::deque<Step> steps_;
  std::map<std::string, Handle> handles_;
};

double programs_a_second(const std::filesystem::path& folder) {
  const std::unique_ptr<Adapter> adapter = make_adapter();
  const EngineInfo info = adapter->info();
  std::deque<Prepared> programs;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    try {
      programs.emplace_back(load_program(read_input(entry.path())), *adapter, info);
    } catch (const ProgramError&) {
      // A line was skipped, and a later one names its result.
      continue;
    }
  }
  if (programs.empty()) throw std::runtime_error(folder.string() + " holds no program");
  double least = HUGE_VAL;
  for (int pass = 0; pass < 4; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    for (Prepared& program : programs) program.run();
    least = std::min(
        least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return static_cast<double>(programs.size()) / least;
}

}  // namespace
}  // namespace strain::fuzz

int main(int count, char** arguments) {
  try {
    if (count != 2) throw std::runtime_error("usage: unchecked FOLDER");
    fmt::print("{:.0f}\n", strain::fuzz::programs_a_second(arguments[1]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}

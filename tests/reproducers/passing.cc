// Exports programs that an engine gets right, with a check of their last lines against the model.
// These reproducers must pass, as those of findings must once their bugs are fixed.
//
// Usage: export_passing FUZZ_TARGET gtest|python FILE...
// Writes passing.cc, or a script for each file, to the current folder. A program is run whole if
// the comment on its last line says "whole".

#include <fmt/core.h>
#include <fmt/os.h>

#include "fuzz/ops/check.h"
#include "fuzz/oracle/compare.h"
#include "fuzz/oracle/evaluate.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/output/export/export.h"
#include "fuzz/process/replay.h"
#include "fuzz/program/file.h"

namespace strain::fuzz {
namespace {

/// What the last line's first result, or its destination, may hold.
Witness right_values(const Program& program) {
  EngineInfo engine;
  // The loosest promises of any engine.
  engine.contract = {.function_ulps = 66, .accumulates_in_f32 = false, .function_error = 3e-6};
  std::vector<const Instruction*> lines;
  for (const Instruction& instruction : program) lines.push_back(&instruction);
  Arena arena;
  const Scope scope = forecast(lines, engine, arena).value();
  const Instruction& last = program.back();
  Witness witness{.name = last.results.empty() ? last.operands.at(0) : last.results.back(),
                  .result = std::max(static_cast<int>(last.results.size()) - 1, 0),
                  .dtype = "",
                  .shape = {},
                  .strides = {}};
  const Tensor& tensor = *scope.find(witness.name);
  Numbers right = read_shadow(tensor);
  // A forecast leaves indices open, because of ties.
  if (const std::optional<Line> line = scope.resolve(last); line && line->op.picks) {
    Plan plan = scope.judge(*line);
    Gradients none;
    std::vector<Numbers> inputs = {read_shadow((*line)[0])};
    right = evaluate(*line, plan, engine.contract, none, inputs).at(witness.result);
  }
  for (std::int64_t at = 0; at < tensor.count(); ++at) {
    const std::optional<Interval> values = allowed(right[at], tensor.dtype, tensor.dtype);
    if (!values) continue;
    // A large tensor is checked where it is wrong.
    witness.elements.push_back({at, at, print_real(values->low, tensor.dtype),
                                print_real(values->high, tensor.dtype), "-77", true});
  }
  if (witness.elements.empty()) throw std::runtime_error("the model knows none of its elements");
  return witness;
}

Exhibit exhibit_of(const Fuzzer& fuzzer, const TargetInfo& info, const std::string& file) {
  const std::string text = read_input(file);
  const Program program = load_program(text);
  Replay run = replay(fuzzer, text, {});
  if (run.finding) throw std::runtime_error(run.finding->title);
  for (const LineNote& note : run.notes) {
    if (note.outcome != "passed") throw std::runtime_error(note.outcome + ": " + note.why);
  }
  // Only a whole run blames a line that has a note.
  if (program.back().comment.find("whole") == std::string::npos) run.notes.pop_back();
  const Finding finding{.kind = "wrong-value",
                        .title = file,
                        .line = program.back().line,
                        .input = text,
                        .witness = right_values(program)};
  return {finding, info, {}, run.notes, std::filesystem::path(file).stem()};
}

int export_all(const std::vector<std::string>& words) {
  const Fuzzer fuzzer = choose({}, {.engine = words.at(0)});
  const TargetInfo info = describe(fuzzer);
  const bool is_python = words.at(1) == "python";
  std::vector<Exhibit> exhibits;
  int status = 0;
  for (const std::string& file : std::span(words).subspan(2)) {
    try {
      const Exhibit exhibit = exhibit_of(fuzzer, info, file);
      const std::string text = reproducer(exhibit, is_python ? Language::python : Language::cpp);
      if (is_python) fmt::output_file(exhibit.name + ".py").print("{}", text);
      exhibits.push_back(exhibit);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}: {}\n", file, error.what());
      status = 1;
    }
  }
  if (!is_python) fmt::output_file("passing.cc").print("{}", test_suite(exhibits, "passing"));
  return status;
}

}  // namespace
}  // namespace strain::fuzz

int main(int argc, char** argv) { return strain::fuzz::export_all({argv + 1, argv + argc}); }

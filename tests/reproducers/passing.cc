// Exports programs that an engine gets right, with a check of their last lines against the model.
// These reproducers must pass, as those of findings must once their bugs are fixed.
//
// Usage: export_passing FUZZ_TARGET gtest|python FORMS [FILE...]
// The programs are the files, and samples that the op table proposes for every op of the engine:
// enough to give each attribute. With FORMS "all" there is one for each form too, and with "one"
// the ops take turns at the forms. An op that has no sample must be in a file. Writes passing.cc,
// or a script for each program, to the current folder. A file is run whole if the comment on its
// last line says "whole".

#include <fmt/core.h>
#include <fmt/os.h>

#include <set>

#include "fuzz/ops/check.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/compare.h"
#include "fuzz/oracle/evaluate.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/process/conformance.h"
#include "fuzz/process/exporter.h"
#include "fuzz/process/replay.h"
#include "fuzz/program/file.h"

namespace strain::fuzz {
namespace {

/// What the last line's first result, or its destination, may hold.
Witness right_values(const Program& program) {
  EngineInfo engine;
  // The loosest promises of any engine.
  engine.contract = {.function_ulps = 66,
                     .accumulates_in_f32 = false,
                     .function_error = 3e-6,
                     .reciprocal_ulps = 2,
                     .calls_concurrently = true,
                     .differentiates_concurrently = true};
  std::vector<const Instruction*> lines;
  for (const Instruction& instruction : program) lines.push_back(&instruction);
  Arena arena;
  const Scope scope = forecast(lines, engine, arena).value();
  const Instruction& last = program.back();
  const auto written = [&] { return last.out.empty() ? last.operands.at(0) : last.out; };
  Witness witness{.name = last.results.empty() ? written() : last.results.back(),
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

Exhibit exhibit_of(Bench& bench, const std::string& name, const std::string& text) {
  const Program program = load_program(text);
  Replay run = bench.run(text, {.seconds = 300}, true);
  if (run.finding) throw std::runtime_error(run.finding->title());
  for (const LineNote& note : run.notes) {
    if (note.outcome != "passed") throw std::runtime_error(note.outcome + ": " + note.why);
  }
  // Only a whole run blames a line that has a note.
  if (program.back().comment.find("whole") == std::string::npos && !has_threads(program))
    run.notes.pop_back();
  const Finding finding{.kind = Kind::wrong_value,
                        .line = program.back().line,
                        .input = text,
                        .witness = right_values(program),
                        .stage = std::string(has_threads(program) ? kConcurrentLines : "")};
  return {finding, name, run.notes, false, name};
}

struct Batch {
  Language language;
  Bench bench;
  ExportServer exporter;
  std::vector<Exhibit> exhibits = {};
  std::set<const Op*> ops = {};

  void add(const std::string& name, const std::string& text) {
    Exhibit exhibit = exhibit_of(bench, name, text);
    const std::string file = exporter.write({language, {exhibit}, name});
    if (language == Language::python) fmt::output_file(name + ".py").print("{}", file);
    exhibits.push_back(std::move(exhibit));
    for (const Instruction& line : load_program(text)) ops.insert(find_op(line.op));
  }
};

void add_samples(Batch& batch, const Fuzzer& fuzzer, bool has_all_forms) {
  std::map<const Op*, std::vector<SampleRun>> by_op;
  for (SampleRun& run : run_samples(fuzzer, {.seconds = 300})) {
    const Op* op = find_op(run.sample.subject.substr(0, run.sample.subject.find(" out=")));
    if (op != nullptr && !run.finding && run.note.outcome == "passed")
      by_op[op].push_back(std::move(run));
  }
  for (const std::string& name : describe(fuzzer).ops) {
    // Derivatives have no samples, and one writer serves them all.
    const Op& op = *find_op(name);
    if (!op.derives.empty()) continue;
    std::vector<SampleRun>& runs = by_op[&op];
    // The samples of one form stand together.
    if (!has_all_forms && !runs.empty()) {
      const auto turn = runs.begin() + find_op(name)->index % 3 * std::ssize(runs) / 3;
      std::ranges::rotate(runs, turn);
    }
    std::set<std::string> covered;
    std::string why = "no sample passes";
    for (const SampleRun& run : runs) {
      std::set<std::string> now = covered;
      now.insert(run.sample.traits.begin(), run.sample.traits.end());
      now.insert(has_all_forms ? run.sample.subject : name);
      if (now == covered) continue;
      try {
        batch.add(fmt::format("sample_{}_{}", name, run.sample.index), run.sample.program);
        covered = now;
      } catch (const std::exception& error) {
        why = error.what();
      }
    }
    if (!batch.ops.contains(find_op(name)))
      throw std::runtime_error(fmt::format("{}: {}", name, why));
  }
}

int export_all(const std::vector<std::string>& words) try {
  const Fuzzer fuzzer = choose({}, {.engine = words.at(0)});
  Batch batch{words.at(1) == "python" ? Language::python : Language::gtest,
              {fuzzer, [] { return false; }},
              ExportServer(fuzzer, {.seconds = 300})};
  for (const std::string& file : std::span(words).subspan(3)) {
    fmt::print(stderr, "{}\n", file);
    batch.add(std::filesystem::path(file).stem(), read_input(file));
  }
  add_samples(batch, fuzzer, words.at(2) == "all");
  if (batch.language == Language::gtest) {
    fmt::output_file("passing.cc")
        .print("{}", batch.exporter.write({batch.language, batch.exhibits, "passing"}));
  }
  fmt::print("{}\n", batch.exhibits.size());
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

}  // namespace
}  // namespace strain::fuzz

int main(int argc, char** argv) { return strain::fuzz::export_all({argv + 1, argv + argc}); }

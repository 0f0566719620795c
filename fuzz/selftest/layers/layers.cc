// The `layers` target: the engine's layers and optimizers, and the rest of its interface that a
// program cannot spell.

#include "fuzz/selftest/layers/layer.h"

namespace strain::fuzz {
namespace layers {
namespace {

void set_up(Stage& stage) {
  static const InstructionSet usual = instruction_set();
  const std::string& cpu = stage.word("cpu");
  const InstructionSet wanted = cpu == "usual" ? usual : instruction_set_named(cpu);
  set_instruction_set(is_supported(wanted) ? wanted : usual);
  set_num_threads(static_cast<int>(stage.integer("threads")));
  set_grain_size(stage.integer("grain"));
  stage.device = stage.word("device") == "cpu" ? Device::cpu() : Device::simulated();
}

const Uses& all_uses() {
  static const Uses all = [] {
    Uses uses = {{{.name = "setup",
                   .fields = {integer_field("threads", 1, 1, 3, {1, 1, 2}),
                              integer_field("grain", 32768, 1, 32768, {1, 16, 32768}),
                              word_field("device", {"cpu", "simulated"}),
                              word_field("cpu", {"usual", "default", "avx2", "avx512"})},
                   .most = 1},
                  set_up}};
    for (const Uses& more : {module_uses(), pass_uses(), training_uses(), optimizer_uses(),
                             checkpoint_uses(), function_uses(), tensor_uses(), spelling_uses(),
                             device_uses(), misuse_uses(), runtime_uses()}) {
      for (Use use : more) {
        use.verb.fields.push_back(integer_field("seed", 0, 0, 9999));
        uses.push_back(std::move(use));
      }
    }
    return uses;
  }();
  return all;
}

Grammar grammar() {
  Grammar verbs;
  for (const Use& use : all_uses()) verbs.push_back(use.verb);
  return verbs;
}

void run_line(Stage& stage, const Instruction& line) {
  stage.begin(line);
  try {
    for (const Use& use : all_uses()) {
      if (use.verb.name == line.op) use.run(stage);
    }
  } catch (const Error& error) {
    stage.fail(Kind::exception,
               "an error where none or another was due: " + constant_part(error.what()),
               error.what());
  }
  if (line.operands.empty()) return;
  for (const auto& [name, layer] : stage.layers) {
    for (const auto& [parameter, tensor] : layer->parameters) {
      stage.expect("a parameter after " + line.op, tensor, layer->held.at(parameter), parameter);
    }
  }
}

void run_script(const Program& script, Referee& referee) try {
  Program setup = with_usual_fields({{.op = "setup"}}, {all_uses()[0].verb});
  for (const Instruction& line : script) {
    if (line.op == "setup") setup = {line};
  }
  Stage stage(referee);
  run_line(stage, setup[0]);
  for (const Instruction& line : script) {
    if (line.op != "setup") run_line(stage, line);
  }
} catch (const Stop&) {
  return;
}

}  // namespace
}  // namespace layers

std::unique_ptr<Target> make_target(Host& host) {
  return make_explored_target(host, "layers", layers::grammar(), layers::run_script);
}

}  // namespace strain::fuzz

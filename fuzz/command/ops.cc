#include <fmt/core.h>

#include "fuzz/command/subcommand.h"
#include "fuzz/finding/json.h"
#include "fuzz/ops/reference.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/json_text.h"

namespace strain::fuzz {
namespace {

Action declare(Options& options) {
  static Choice choice{.engine = {}};
  options.python(choice.python);
  options.text("--engine", choice.engine, "List only the ops that this engine has",
               Options::Need::optional);
  return [](bool json) {
    std::vector<std::string> names;
    for (const Op& op : op_table()) {
      if (op.role == Role::compute) names.push_back(op.spelling());
    }
    if (!choice.engine.empty())
      names = describe(choose(list_fuzzers(own_target_folder()), choice)).ops;
    fmt::print("{}", json ? json_text(Json{{"format", kJsonFormat}, {"ops", names}})
                          : op_reference(names));
    return kNothingFound;
  };
}

const Subcommand kOps("ops", "List the ops of programs, with their attributes, as Markdown",
                      "strain ops --engine ggml", declare);

}  // namespace
}  // namespace strain::fuzz

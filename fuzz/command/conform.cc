#include <fmt/core.h>

#include "fuzz/command/subcommand.h"
#include "fuzz/output/json.h"

namespace strain::fuzz {
namespace {

Action declare(Options& options) {
  static Choice choice;
  static Limits limits;
  options.engine(choice, Options::Need::required);
  options.limits(limits);
  return [](bool json) {
    const Conformance conformance =
        check_conformance(choose(list_fuzzers(own_target_folder()), choice), limits);
    fmt::print("{}", json ? json_of(conformance) : render(conformance));
    return conformance.conforms() ? kNothingFound : kFound;
  };
}

const Subcommand kConform("conform", "Check an adapter, to tell its faults from its engine's",
                          "strain conform --engine build/my_adapter", declare);

}  // namespace
}  // namespace strain::fuzz

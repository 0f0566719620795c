#include "fuzz/oracle/round_trip.h"

#include "fuzz/oracle/engine_side.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/results.h"

namespace strain::fuzz {

std::optional<Finding> check_round_trip(const Instruction& declaration, Adapter& adapter,
                                        const EngineInfo& info, Observer& observer) {
  Arena arena;
  EngineSide engine(adapter, observer);
  const Scope scope(info);
  const Line line = scope.resolve(declaration).value();
  const Plan plan = scope.judge(line);
  const Tensor tensor = declare(line, plan, arena);
  observer.enter({line, plan, 0});
  const auto finding = [&](Kind kind, std::string_view what, const std::string& got) {
    Finding found = finding_at(line, plan, kind, what);
    found.details = {{"expected", describe(tensor)}, {"got", got}};
    return found;
  };

  if (const std::optional<Failure> failure = engine.wrap(line, tensor)) {
    if (failure->kind != Failure::Kind::unsupported)
      return finding(Kind::refused_valid, "wrap fails", failure->message);
    observer.leave(declaration, Outcome::unsupported, failure->message);
    return std::nullopt;
  }
  const Description given = engine.describe(engine.results()[0]);
  if (is_unmoved(tensor, given)) return std::nullopt;
  const bool is_elsewhere = given.storage != tensor.storage->live;
  return finding(Kind::wrong_layout,
                 is_elsewhere ? "describe gives other memory than wrap was given"
                              : "describe gives another layout than wrap was given",
                 describe(given.layout));
}

}  // namespace strain::fuzz

#pragma once

#include "fuzz/ops/memory_need.h"
#include "fuzz/oracle/engine_side.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/transcript.h"

namespace strain::fuzz {

/// Chooses the lines for a run in which nothing is read before the end, as the model runs them.
class Selection {
 public:
  struct LeftOut {
    Outcome outcome;
    std::string_view why = {};
  };

  Selection(Adapter& adapter, const EngineInfo& info, Arena& arena, Observer& observer)
      : observer_(observer),
        engine_(adapter, observer),
        forecast_(info, arena),
        need_(info),
        is_compiled_(info.runs_only_whole) {}

  /// Takes the line into the transcript, or says why not. With `announces`, the observer is asked.
  std::optional<LeftOut> add(const Instruction& instruction, bool announces);
  void leave_out(const Instruction& instruction) { forecast_.scope().forget_results(instruction); }
  const Transcript& finish();
  std::int64_t work() { return forecast_.scope().work(); }

 private:
  Observer& observer_;
  EngineSide engine_;
  Forecast forecast_;
  MemoryNeed need_;
  Transcript transcript_{true};
  bool is_compiled_;
  bool has_gradients_ = false;
  /// Some result may share any tensor's memory.
  bool has_values_ = false;
};

}  // namespace strain::fuzz

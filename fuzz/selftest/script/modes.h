#pragma once

// The engine's per-thread modes, as a script sets them and as a piece of work finds them.

#include <cfenv>
#include <optional>

#include "fuzz/selftest/script/grammar.h"
#include "strain/autograd/autograd.h"
#include "strain/memory/stream.h"
#include "strain/ops/create.h"
#include "strain/ops/unary.h"

namespace strain::fuzz {

/// While it lives, this thread is in the modes that a line's `fields` ask for.
class ScriptModes {
 public:
  static std::vector<Field> fields() {
    return {flag_field("no_grad"), flag_field("anomaly"), flag_field("stream"),
            flag_field("round_up")};
  }

  explicit ScriptModes(const Arguments& line) {
    if (line.flag("no_grad")) no_grad_.emplace();
    if (line.flag("anomaly")) anomaly_.emplace();
    if (line.flag("stream")) stream_.emplace(Stream(Device::simulated()));
    if (line.flag("round_up")) std::fesetround(FE_UPWARD);
  }
  ~ScriptModes() { std::fesetround(rounding_); }

 private:
  std::optional<NoGrad> no_grad_;
  std::optional<DetectAnomaly> anomaly_;
  std::optional<StreamScope> stream_;
  int rounding_ = std::fegetround();
};

/// This thread's modes when it is made, as told by what the engine does.
struct SeenModes {
  SeenModes() {
    try {
      sqrt(full({}, -1.0));
    } catch (const AutogradError&) {
      detects = true;
    }
    try {
      stream = current_stream(Device::simulated());
    } catch (const DeviceError&) {
      stream.reset();
    }
  }

  bool operator==(const SeenModes&) const = default;

  bool records = is_grad_enabled();
  bool detects = false;
  /// Absent inside a kernel, where the default stream cannot be asked for.
  std::optional<Stream> stream;
  int rounding = std::fegetround();
};

inline constexpr const char* kWrongModes =
    "work does not run in the modes of the code that started it";

}  // namespace strain::fuzz

#pragma once

#include "strain/sync/state.h"

namespace strain::detail {

/// What NoGrad and DetectAnomaly have set on this thread.
struct Modes {
  bool grad_enabled = true;
  bool detecting = false;
};

inline Modes& modes() { return thread_state<Modes>(); }

inline bool is_detecting_anomalies() { return modes().detecting; }

}  // namespace strain::detail

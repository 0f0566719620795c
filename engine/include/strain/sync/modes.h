#pragma once

#include <cfenv>
#include <memory>
#include <vector>

#include "strain/sync/state.h"

/// The settings of a thread that change what its ops do, and the means to carry them to the thread
/// that runs its work. A new setting of that sort belongs in Modes, where it is carried with the
/// rest. Nothing here is for callers outside the engine.
namespace strain {

class Stream;

namespace detail {

/// One StreamScope, in a list from the innermost outwards.
struct StreamChoice {
  std::shared_ptr<const Stream> stream;
  StreamChoice* outer = nullptr;
};

struct Modes {
  bool grad_enabled = true;  // Cleared by NoGrad.
  bool detecting = false;    // Set by DetectAnomaly.
  bool in_kernel = false;    // Set while a stream runs a kernel.
  StreamChoice* streams = nullptr;
};

inline Modes& modes() { return thread_state<Modes>(); }

/// This thread's modes and floating-point environment as they are now. It may outlive the scopes
/// that set them.
class CarriedModes {
 public:
  CarriedModes();
  CarriedModes(CarriedModes&&) noexcept = default;

 private:
  friend class ModesScope;

  Modes modes_ = modes();
  std::vector<StreamChoice> streams_;
  std::fenv_t floats_;
};

/// Puts this thread in the carried modes, which must outlive the scope, and then back in its own.
class ModesScope {
 public:
  explicit ModesScope(const CarriedModes& carried);
  ModesScope(const ModesScope&) = delete;
  ModesScope& operator=(const ModesScope&) = delete;
  ~ModesScope();

 private:
  Modes own_;
  std::fenv_t own_floats_;
};

}  // namespace detail
}  // namespace strain

#pragma once

#include <array>
#include <vector>

#include "strain/memory/driver.h"
#include "strain/memory/stream.h"
#include "strain/sync/function_ref.h"
#include "strain/tensor/tensor.h"

namespace strain::fuzz {

/// Stands behind the first simulated device, with the worst timing that streams allow: nothing runs
/// until a wait needs it. Its addresses are the host's, so the oracle reads them as it does the
/// CPU's. It is for one thread.
class LateDevice {
 public:
  static constexpr Device kDevice = Device::simulated();

  LateDevice();

  /// Makes `call` between two writes of `operands` on other streams, and waits for all the work. A
  /// kernel that is not ordered after the first and before the second reads all ones, which is NaN.
  void run(const std::vector<::strain::Tensor>& operands, FunctionRef<void()> call);

 private:
  DriverScope scope_;
  /// With one alone, the wait for a later operand would be a wait for the earlier ones too.
  std::array<Stream, 4> writers_;
  Stream reuser_{kDevice};
};

}  // namespace strain::fuzz

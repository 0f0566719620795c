#pragma once

// The device checker's findings. Each has the stack of the faulty call, then that of the free if
// the memory was freed, and then that of the allocation. sanitizers/run/ownership.cc counts on that
// order.

#include "sanitizers/run/preload/device/checks.h"

namespace strain::preload::device {

void report_use_after_free(const Event& use, const Copy::End& end, const Block& block);
void report_overrun(const Event& use, const Copy::End& end, const Block& block);
void report_double_free(const Event& free, Address address, const Block& block);
void report_interior_free(const Event& free, Address address, const Block& block);
void report_wrong_function(const Event& free, const Block& block);
/// `is_known` says that CUDA has memory there, which the checker did not see allocated.
void report_unknown_free(const Event& free, Address address, bool is_known);

}  // namespace strain::preload::device

#pragma once

namespace strain::fuzz {

/// From now on, an access to memory that the process does not own sends the supervisor a Grading.
/// A null pointer, a stack overflow and a signal that was raised send none. Each ends the process.
void report_faults();

}  // namespace strain::fuzz

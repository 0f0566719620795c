#pragma once

// The driver also hands out its functions by name, through cuGetProcAddress. Those that allocate
// from a pool can give a freed address a new owner, so the program gets stand-ins for them.

#include "sanitizers/run/preload/device/checks.h"

namespace strain::preload::device {

/// What to give a program that has asked for `name` and was to get `function`. For most names that
/// is the function itself. Needs a Guard.
void* stand_in_for(const char* name, void* function);

class LookUpEntry : public Operation {
 public:
  LookUpEntry(const char* name, void** result) : name_(name), result_(result) {}
  void after(const Call& call, Status status) const;

 private:
  const char* name_;
  void** result_;
};

}  // namespace strain::preload::device

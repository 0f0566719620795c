#pragma once

// Small programs for `strain run` to check. The executable runs the one that its argument names.

#include <cstdlib>
#include <map>
#include <string>
#include <thread>

using Scenarios = std::map<std::string, void (*)()>;

Scenarios faulty_scenarios();
Scenarios correct_scenarios();
Scenarios cycle_scenarios();
Scenarios wait_scenarios();

inline void require(bool holds) {
  if (!holds) std::abort();
}

template <typename Work>
void on_another_thread(Work work) {
  std::thread(work).join();
}

#pragma once

#include <functional>

#include "fuzz/output/export/code.h"
#include "fuzz/output/export/script.h"

namespace strain::fuzz::exporting {

/// Writes steps in their order, but the lines of each section on their threads, at its end.
class Threads {
 public:
  Threads(const Script& script, Code& code, std::function<void(const Step&)> write)
      : script_(script), code_(code), write_(std::move(write)) {}

  void add(const Step& step);
  /// Ends the open section, if there is one.
  void finish();

 private:
  using Steps = std::vector<const Step*>;

  /// Those of a thread's results that are read after its section.
  std::vector<std::string> kept_of(const Steps& steps) const;
  void start(const std::string& name, const std::string& gate, const Steps& steps);

  const Script& script_;
  Code& code_;
  std::function<void(const Step&)> write_;
  std::map<int, Steps> waiting_;
  const Step* latest_ = nullptr;
};

}  // namespace strain::fuzz::exporting

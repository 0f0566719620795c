#pragma once

#include "fuzz/output/summary.h"

namespace strain::fuzz {

/// The runs that went into a merge, each once however often it is met. A merged folder keeps the
/// totals of each in `runs/`, so that it can be merged again with folders that hold some of them.
class Runs {
 public:
  /// `summary` is that of `folder`. Of a run that was copied while it went on, the later copy
  /// counts.
  void add(const std::filesystem::path& folder, const Summary& summary);

  /// Adds their names, totals, seconds and what they left out. The jobs are the most that one had.
  void add_up(Summary& joint) const;
  void save(const std::filesystem::path& folder) const;

 private:
  void add_one(const std::string& name, Summary run);

  std::map<std::string, Summary> by_name_;
};

}  // namespace strain::fuzz

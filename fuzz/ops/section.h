#pragma once

#include <map>
#include <string>

#include "fuzz/ops/op.h"
#include "fuzz/program/name.h"

namespace strain::fuzz {

/// Lines with `thread=` that follow each other are a section, whose threads start together and are
/// joined at its end. Its `tensor` lines run before them. This holds each line of the open section
/// to the rules under which every serial order gives the same tensors, up to the order of a sum of
/// gradients.
class Section {
 public:
  static bool ends_at(const Line& line) {
    return line.instruction.thread == 0 && line.op.role != Role::create;
  }

  /// Why the line would race, or nothing. `renames` has those of its results' names that are in
  /// use.
  std::string_view race_in(const Line& line, const std::vector<std::string_view>& renames) const;
  void add(const Line& line);
  bool is_open() const { return is_open_; }

 private:
  struct Use {
    /// A bit for each thread.
    unsigned threads = 0;
    bool is_written = false;
  };

  /// Zero for a tensor from before the section.
  int maker_of(std::string_view name) const;

  bool is_open_ = false;
  std::map<std::string, int, NameOrder> makers_;
  std::map<std::shared_ptr<Storage>, Use> uses_;
};

/// Why the engine is not given this line on a thread of its own, or nothing.
std::string_view lack_of_promise(const Line& line);

}  // namespace strain::fuzz

#pragma once

#include <mutex>

#include "fuzz/campaign/folder.h"
#include "fuzz/worker/coverage/search.h"

namespace strain::fuzz {

/// Keeps the corpus that the workers read in step with the one in the folder. It borrows both. A
/// campaign's threads share it.
class Corpus {
 public:
  /// Takes in the folder's inputs, the shortest first, and each cut to kLongestFuzzed.
  Corpus(SharedCorpus& shared, const Folder& folder);

  /// Does nothing if the corpus is full. Throws std::system_error if the file cannot be written.
  void add(std::string_view input);
  /// Whether some input has been left out for want of room.
  bool is_full() const { return is_full_; }

 private:
  std::mutex mutex_;
  SharedCorpus& shared_;
  const Folder& folder_;
  std::atomic<bool> is_full_ = false;
};

}  // namespace strain::fuzz

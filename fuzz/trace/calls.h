#pragma once

// What `--out` and `--check` do with a script's calls.

#include "fuzz/process/catalog.h"
#include "fuzz/process/limits.h"
#include "fuzz/reduce/bug.h"
#include "fuzz/trace/events.h"

namespace strain::fuzz::trace {

/// Moves the calls whose programs are invalid or past a limit to `lacking`.
void keep_valid_calls(Events& events);

/// Makes the folder. Throws std::runtime_error if it holds programs already.
void prepare_folder(const std::filesystem::path& folder);

/// In the order of the script. Gives how many have its data.
std::size_t save_calls(const std::vector<Call>& calls, const std::filesystem::path& folder,
                       bool with_data);

struct CheckSettings {
  double seconds = 60;
  Limits limits = {};
  /// Empty for the built-in one.
  std::string catalog = {};
};

/// A bug of PyTorch's that the script meets.
struct MetBug {
  Bug bug;
  Fuzzer fuzzer;
  /// The lines that meet it.
  std::vector<std::string> places;
};

struct Check {
  /// "torch 2.14.1".
  std::string engine;
  std::vector<MetBug> bugs = {};
  /// The calls that had a verdict, and those of them that had the script's data.
  std::size_t judged = 0;
  std::size_t with_data = 0;
  /// By reason, those that had none.
  std::map<std::string, std::size_t> unjudged = {};
};

/// Runs each call again, in a worker of the script's own interpreter. The small ones go first.
Check check_calls(const Events& events, const CheckSettings& settings);

}  // namespace strain::fuzz::trace

#pragma once

// What a worker tells its supervisor: one line of JSON for each message.

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fuzz/finding/finding.h"
#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

/// The answer to `--describe`.
struct TargetInfo {
  /// "programs", "schedules" and so on.
  std::string target;
  std::string engine;
  std::string version;
  /// The ops that the engine has, for the `programs` target.
  std::vector<std::string> ops = {};
  /// The worker fills this in: "address", "thread" or "none".
  std::string sanitizer = {};
  /// The dtypes of programs that the engine does not have.
  std::vector<std::string> lacked_dtypes = {};
  /// Under `--cover=`, the paths of the shared libraries that a campaign should measure.
  std::vector<std::string> libraries = {};
};

/// In a replay, before each line: the finding that it would be, but for its kind and title, if the
/// worker died now.
struct Suspect {
  Finding finding;
};

/// A tensor that a line made or wrote, as the engine held it.
struct TensorNote {
  /// How many elements are spelled out, at most.
  static constexpr std::size_t kMostValues = 4096;

  std::string dtype;
  Ints shape;
  Ints strides;
  /// The first elements in row-major order, and a hash of all of them.
  std::vector<std::string> values;
  std::uint64_t hash = 0;
};

/// In a replay, after each line that gave no finding.
struct LineNote {
  int line = 0;
  std::string source;
  /// "passed", "undecided", "refused", "unsupported" or "skipped".
  std::string outcome;
  std::string why;
  std::vector<TensorNote> results = {};
  /// What a line gave on which engines differ by design. The program goes on without those.
  std::vector<TensorNote> unjudged = {};

  /// Whether the engine ran the line or refused it.
  bool was_tried() const { return outcome != "unsupported" && outcome != "skipped"; }
};

/// The input is not one that the target can run.
struct Rejection {
  int line = 0;
  int column = 0;
  std::string cause;
};

/// In a conformance check, before each sample. A Finding or a LineNote follows, with its outcome.
struct Sample {
  /// The subjects that are not an op in one form.
  static constexpr std::string_view kTensors = "wrap and describe";
  static constexpr std::string_view kInvalid = "invalid calls";
  static constexpr std::string_view kGradients = "gradients";

  int index = 0;
  std::string subject;
  /// The attributes that it has, as "alpha=" or "keepdim=true".
  std::vector<std::string> traits;
  std::string program;
};

enum class Language : std::uint8_t { cpp, python, gtest };

/// A finding with what its replay showed.
struct Exhibit {
  /// Its `input` is the program.
  Finding finding;
  /// That of its bug.
  std::string title;
  std::vector<LineNote> notes = {};
  /// It did not show in every replay, so the reproducer runs many times.
  bool is_flaky = false;
  /// As a GoogleTest, it is called after this, or else after its title.
  std::string name = {};
};

/// Asks a worker for one file. Only a GoogleTest holds several exhibits. With none, the worker only
/// checks the language.
struct ExportRequest {
  Language language = Language::cpp;
  std::vector<Exhibit> exhibits = {};
  /// The file's name, for its build command. An extension is added if it has none.
  std::string name = "repro";
};

/// The file's text, or why there is none.
struct Reproducer {
  std::string text;
  std::string error = {};
};

/// In a campaign, an input that has reached new coverage.
struct Novelty {
  std::string input;
};

/// The replay or the check has run to its end.
struct Done {};

/// Under `--serve`, the child has ended.
struct Ended {
  bool by_signal = false;
  int code = 0;
};

/// A Grading comes from a probe that has seen a stray access.
using Message = std::variant<TargetInfo, Finding, Grading, Suspect, LineNote, Rejection, Sample,
                             ExportRequest, Reproducer, Novelty, Done, Ended>;

/// Ends in a newline, and holds no other.
std::string encode(const Message& message);
/// Throws std::exception for a line that `encode` did not write.
Message decode(std::string_view line);

}  // namespace strain::fuzz

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/finding/kind.h"
#include "fuzz/finding/severity.h"
#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

/// One labelled line of a finding: "input", "expected", "got" and so on.
struct Detail {
  std::string label;
  std::string text;
};

/// The tensor in which the oracle found wrong elements, or whose storage had a stray write.
struct Witness {
  /// A tensor with more elements has only its first wrong ones listed.
  static constexpr std::int64_t kMostElements = 1024;

  struct Element {
    /// Its row-major number, or -1 for a stray write.
    std::int64_t index = 0;
    /// Where it lies in the storage, or -1 for the margin before it.
    std::int64_t position = 0;
    /// The values that are right, both ends included. Empty where the model cannot tell.
    std::string low;
    std::string high;
    std::string got;
    bool is_wrong = false;
  };

  /// Empty for a result that the program does not name.
  std::string name;
  /// Which of the failing line's results it is, if it is one.
  int result = 0;
  std::string dtype;
  Ints shape;
  /// As the engine has them. Where its results are values, the positions are those of a copy.
  Ints strides;
  /// The elements in the storage, and how many of the tensor's are wrong.
  std::int64_t storage = 0;
  std::int64_t wrong = 0;
  std::vector<Element> elements = {};
};

/// What a correct engine does with a line.
enum class Answer : std::uint8_t { result, result_or_refusal, refusal };

/// The commonest values of Finding::what. A value is only inaccurate if every wrong element is
/// close to its interval.
inline constexpr std::string_view kWrongValue = "wrong value";
inline constexpr std::string_view kInaccurateValue = "inaccurate value";
/// These two are for elements that the model has no bound for.
inline constexpr std::string_view kUnwrittenElement = "an element is never written";
inline constexpr std::string_view kUnrepeatedValue = "the same call gives another value";
inline constexpr std::string_view kWrongResultCount = "wrong number of results";
inline constexpr std::string_view kCrashWith = "crash with ";

inline constexpr std::string_view kGradientOf = "gradient of ";
inline constexpr std::string_view kInAWholeRun = ", in a whole run";
/// Finding::stage for what goes wrong only while lines run on their threads.
inline constexpr std::string_view kConcurrentLines = "concurrent lines";
/// Finding::op for a death in a whole run, when no one line is running.
inline constexpr std::string_view kWholeProgram = "whole program";

/// One thing that an engine did wrong.
struct Finding {
  Kind kind = Kind::none;
  /// In Strain's words: "wrong value", "refuses a valid call". Like every part of the title, it is
  /// the same for each occurrence of one bug, so it holds no shape, value or address.
  std::string what = {};
  std::string op = {};
  std::string dtype = {};
  /// The failing line's number in `input`, and its text. Zero if no one line is to blame.
  int line = 0;
  std::string source = {};
  /// For people to read. What Strain itself needs of a finding has a member.
  std::vector<Detail> details = {};
  /// What the target ran: for the `programs` target, a program's text.
  std::string input = {};
  /// How much there is to read and run in `input`. Of two occurrences, the cheaper one is kept.
  long cost = 0;
  std::optional<Witness> witness = {};

  /// The constant part of the engine's own message.
  std::string reason = {};
  /// The dtypes that are likely to share the failing kernel: "f16 or bf16".
  std::string dtypes = {};
  /// What it is filed under in place of the op, where the cause is not the op's own: "linear ops",
  /// or nothing at all.
  std::optional<std::string> subject = {};
  /// It showed at a `backward` or `grad` line. `op` and `cause_line` are those of the earlier line
  /// whose gradient is wrong.
  bool blames_gradient = false;
  int cause_line = 0;
  /// The lines pass one by one. `way` says which of the ways to run them whole failed, and `tensor`
  /// which result of that is wrong.
  bool in_whole_run = false;
  int way = 0;
  std::string tensor = {};
  /// For an engine with modes: the first that fails, and the other engine whose bug that makes it.
  std::string stage = {};
  std::string filed_under = {};
  /// For a wrong alias in a whole run: the tensor whose memory `tensor` shares, or should share.
  std::string partner = {};
  /// For a finding about an error, the lack of one, or a death.
  std::optional<Answer> answer = {};

  /// For a death: the signal, as "SIGSEGV", and the seconds or the MiB that were passed.
  std::string signal = {};
  double limit = 0;
  /// The first function in its stack that has a place in the source. For a death outside any line,
  /// also the first function at all, which its title names.
  std::string site = {};
  std::string function = {};
  /// Where `op` is kWholeProgram: the op of the program's last line, which the title names.
  std::string last_op = {};

  Grading grading = {};

  /// "gradient of sin: wrong value (f32 or f64), in a whole run"
  std::string title() const;
  /// The same with the `subject` for the op, so that it is one for all the ops with that cause.
  std::string group_title() const;
  /// The text of the first detail under `label`, or nothing.
  std::string_view detail(std::string_view label) const;
  bool has_bad_address() const { return signal == "SIGSEGV" || signal == "SIGBUS"; }
};

/// How the title of a finding in a whole run ends: ", in Inductor", or else kInAWholeRun.
std::string whole_run_ending(std::string_view stage);

/// The finding as it is printed, ending in a newline. `replay` is the command that replays it.
/// Without a `title`, it has its own. The `heading` comes straight after that.
std::string render(const Finding& finding, std::string_view engine, std::string_view replay,
                   std::string_view title = {}, std::span<const Detail> heading = {});

/// The function of the first frame that has a place in the source and a name, which a lambda has
/// not.
std::string site_in(std::span<const std::string_view> frames);

/// The first line of an engine's message, without what varies between occurrences: numbers, lists,
/// quoted names and folders.
std::string constant_part(std::string_view message);

/// `text` with a question mark for each control character but the newline, so that an engine's
/// message cannot drive a terminal.
std::string printable(std::string_view text);

/// `word` as one argument to a POSIX shell.
std::string shell_word(std::string_view word);

}  // namespace strain::fuzz

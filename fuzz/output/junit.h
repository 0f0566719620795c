#pragma once

// JUnit XML, which CI servers show as a list of tests.

#include <functional>
#include <string>
#include <vector>

namespace strain::fuzz {

struct TestCase {
  enum class Verdict : unsigned char { passed, failure, error, skipped };

  std::string name;
  Verdict verdict = Verdict::passed;
  /// One line, and then all that there is to say.
  std::string message = {};
  std::string text = {};
  /// That of its finding, which is the `type` of a failure.
  std::string severity = {};
};

/// The file of `--junit`. Until `finish` it holds an error, so that a run which fails or is killed
/// does not leave an earlier run's pass there.
class JUnit {
 public:
  /// Does nothing for an empty path. Throws std::exception at once if the file cannot be written,
  /// or holds something else.
  JUnit(std::string path, std::string suite);

  /// Gives what `work` does. If that throws before `finish`, the file has the error.
  int around(const std::function<int()>& work);
  void rename(std::string suite) { suite_ = std::move(suite); }
  void finish(const std::vector<TestCase>& cases, double seconds);

 private:
  void write(const std::vector<TestCase>& cases, double seconds) const;

  std::string path_;
  std::string suite_;
  bool is_finished_ = false;
};

}  // namespace strain::fuzz

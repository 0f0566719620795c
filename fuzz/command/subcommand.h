#pragma once

// How a file adds a subcommand to `strain`. CLI11 stays behind this, since it is slow to compile.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "fuzz/output/summary.h"
#include "fuzz/process/catalog.h"
#include "fuzz/process/process.h"

namespace strain::fuzz {

inline constexpr int kNothingFound = 0;
inline constexpr int kFound = 1;
inline constexpr int kFailed = 2;

/// The exit status for a campaign, or for a merge of some.
int status_of(const Summary& summary);

/// How findings are looked up and weighed, as the command line says it.
struct Ranking {
  std::string catalog;
  std::string least_failing = "marginal";

  Severity fail_on() const { return severity_named(least_failing).value(); }
};

/// Ties options to variables, whose values are the defaults. A name without dashes is positional.
class Options {
 public:
  enum class Need : std::uint8_t { optional, required };
  using Words = std::vector<std::string>;

  virtual ~Options() = default;

  virtual void flag(const std::string& name, bool& value, const std::string& help) = 0;
  virtual void text(const std::string& name, std::string& value, const std::string& help,
                    Need need) = 0;
  /// An option that may be given again, or any number of positional words.
  virtual void texts(const std::string& name, Words& values, const std::string& help,
                     Need need) = 0;
  /// Every word after `--`, exactly as it is given.
  virtual void rest(const std::string& name, Words& values, const std::string& help) = 0;
  virtual void one_of(const std::string& name, std::string& value, const std::string& help,
                      const Words& choices) = 0;
  virtual void number(const std::string& name, double& value, const std::string& help, double least,
                      double most) = 0;
  virtual void whole(const std::string& name, long& value, const std::string& help, long least,
                     long most) = 0;
  /// `--seed`, which is random unless it is given.
  virtual void seed(std::uint64_t& value) = 0;

  /// `--engine`, and the options that say how it runs.
  void engine(Choice& choice, Need need = Need::optional);
  /// `--target`, `--sanitizer`, `--cpu`, `--device` and `--explore`.
  void build(Choice& choice);
  void python(std::string& path);
  void sanitizer(std::string& name);
  /// `--timeout` and `--memory`.
  void limits(Limits& limits);
  void known(std::string& path);
  void junit(std::string& path);
  /// `--catalog` and `--fail-on`.
  void ranking(Ranking& ranking);
};

/// Gives the exit status, or throws std::exception for status 2. It is told whether `--json` is on.
using Action = std::function<int(bool json)>;

/// Defining a constant of this type adds the subcommand.
struct Subcommand {
  using Declare = Action (*)(Options&);

  /// `example` is a whole command line.
  Subcommand(const char* name, const char* purpose, const char* example, Declare declare) noexcept;

  /// In the order of their names.
  static std::vector<const Subcommand*> all();

  const char* name;
  const char* purpose;
  const char* example;
  Declare declare;

 private:
  const Subcommand* previous_;
};

}  // namespace strain::fuzz

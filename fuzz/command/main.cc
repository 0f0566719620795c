// The `strain` command line.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <random>

#include "fuzz/command/subcommand.h"
#include "fuzz/output/json.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// CLI11's own checks let NaN through, and wrap a negative number around to an unsigned one.
template <typename Number>
CLI::Validator between(Number least, Number most) {
  const auto check = [=](const std::string& text) {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool is_good =
        error == std::errc() && end == text.data() + text.size() && value >= least && value <= most;
    return is_good ? std::string()
                   : fmt::format("'{}' is not a {}number from {} to {}", text,
                                 std::is_integral_v<Number> ? "whole " : "", least, most);
  };
  return CLI::Validator(check, "");
}

class Cli11Options final : public Options {
 public:
  explicit Cli11Options(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& value, const std::string& help) override {
    app_.add_flag(name, value, help);
  }

  void text(const std::string& name, std::string& value, const std::string& help,
            Need need) override {
    CLI::Option* option = app_.add_option(name, value, help)->check([](const std::string& given) {
      return std::string(given.empty() ? "it is empty" : "");
    });
    need == Need::required ? option->required() : option->capture_default_str();
  }

  void texts(const std::string& name, Words& values, const std::string& help, Need need) override {
    app_.add_option(name, values, help)
        ->allow_extra_args(!name.starts_with('-'))
        ->required(need == Need::required);
  }

  void rest(const std::string& name, Words& values, const std::string& help) override {
    app_.add_option(name)
        ->description(help)
        ->type_name("")
        ->expected(0, -1)
        ->allow_extra_args()
        ->check([](const std::string& given) { return fmt::format("put -- before '{}'", given); });
    rest_ = &values;
  }

  /// Takes the words for `rest` off the command line, since CLI11 would interpret some of them.
  void take_rest(int& count, char** arguments) const {
    if (rest_ == nullptr || count < 2 || app_.get_name() != arguments[1]) return;
    char** end = arguments + count;
    char** dashes = std::find(arguments, end, std::string_view("--"));
    if (dashes != end) rest_->assign(dashes + 1, end);
    count = static_cast<int>(dashes - arguments);
  }

  void one_of(const std::string& name, std::string& value, const std::string& help,
              const Words& choices) override {
    const auto check = [choices](std::string& given) {
      given = lower_case(given);
      if (std::ranges::count(choices, given) > 0) return std::string();
      return fmt::format("'{}' is not one of {}{}", given, joined(choices, ", "),
                         suggestion(given, {choices.begin(), choices.end()}));
    };
    app_.add_option(name, value, help)
        ->transform(CLI::Validator(check, "{" + joined(choices, ",") + "}"))
        ->capture_default_str();
  }

  void number(const std::string& name, double& value, const std::string& help, double least,
              double most) override {
    CLI::Option* option = app_.add_option(name, value, help)->check(between(least, most));
    // A value outside the range stands for a default that `help` describes.
    if (value >= least) option->capture_default_str();
  }

  void whole(const std::string& name, long& value, const std::string& help, long least,
             long most) override {
    app_.add_option(name, value, help)->check(between(least, most))->capture_default_str();
  }

  void seed(std::uint64_t& value) override {
    value = std::random_device()();
    app_.add_option("--seed", value, "The random seed (default: a new one)")
        ->check(between(std::uint64_t{0}, UINT64_MAX));
  }

 private:
  CLI::App& app_;
  Words* rest_ = nullptr;
};

/// Names the first word that the command does not know, and the nearest that it does.
std::string unknown_word(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const std::string word = app.remaining(true).front();
  const bool is_option = word.starts_with('-');
  if (!is_option && !chosen.empty()) return fmt::format("'{}' is one argument too many", word);
  std::vector<std::string> names;
  if (is_option) {
    for (const CLI::Option* option : (chosen.empty() ? app : *chosen[0]).get_options())
      names.push_back(option->get_name());
  } else {
    for (const Subcommand* each : Subcommand::all()) names.emplace_back(each->name);
  }
  const std::string name = word.substr(0, word.find('='));
  return fmt::format("unknown {} '{}'{}", is_option ? "option" : "command", name,
                     suggestion(name, {names.begin(), names.end()}));
}

std::string complaint(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const bool is_extra =
      dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && !app.remaining(true).empty();
  return fmt::format("{}\nsee strain {}--help", is_extra ? unknown_word(app) : error.what(),
                     chosen.empty() ? "" : chosen[0]->get_name() + " ");
}

int run(int count, char** arguments, bool& json) {
  CLI::App app("Strain fuzzes tensor engines, and checks each result against an independent model.",
               "strain");
  app.footer(
      "Example:\n  strain fuzz --engine libtorch --time 300 --out out\n\n"
      "Exit status: 0 nothing found, 1 a finding, 2 bad usage, bad input or a failure of Strain.");
  app.set_version_flag("--version", "strain " STRAIN_VERSION);
  app.require_subcommand(0, 1);
  int status = kFailed;
  for (const Subcommand* each : Subcommand::all()) {
    CLI::App& command = *app.add_subcommand(each->name, each->purpose);
    // Declaring them all would take longer than a short program under `strain run` does.
    if (std::count(arguments, arguments + count, std::string_view(each->name)) == 0) continue;
    command.footer(fmt::format("Example:\n  {}", each->example));
    Cli11Options options(command);
    command.callback([&, action = each->declare(options)] { status = action(json); });
    options.take_rest(count, arguments);
    command.add_flag("--json", json, "Print the result as one JSON value");
  }

  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    json = std::count(arguments, arguments + count, std::string_view("--json")) > 0;
    throw std::runtime_error(complaint(app, error));
  }
  if (app.get_subcommands().empty()) fmt::print(stderr, "{}", app.help());
  check_errno(std::fflush(stdout) == 0, "cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace strain::fuzz

int main(int count, char** arguments) {
  using namespace strain::fuzz;
  bool json = false;
  try {
    return run(count, arguments, json);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", printable(error.what()).c_str());
    if (json) std::fputs(json_of_error(error.what()).c_str(), stdout);
    return kFailed;
  }
}

// The check in C++, whose reference is a program with named sizes.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <regex>

#include "fuzz/checking/search.h"
#include "fuzz/model/format.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "sanitizers/base/child.h"

namespace strain::fuzz::checking {
namespace {

constexpr std::size_t kLongestLine = 4096;

/// A piece of the reference's text, or what is to be written there for each signature.
struct Piece {
  enum class Kind : std::uint8_t { text, size, scalar, dtype, declaration };

  Kind kind;
  std::string text;
};

class Template {
 public:
  /// Adds the reference's inputs to the problem, with any dtypes that their lines give.
  Template(std::string_view reference, Problem& problem) : problem_(problem) {
    const std::string text = plain_text(reference);
    const std::vector<std::string_view> lines = split(text, '\n');
    std::vector<bool> declares;
    declares.reserve(lines.size());
    for (const std::string_view line : lines)
      declares.push_back(add_input(code_in(line), declares.size() + 1));
    for (std::size_t at = 0, input = 0; at < lines.size(); ++at) {
      if (declares[at]) {
        pieces_.push_back({Piece::Kind::declaration, problem.inputs[input++].name});
      } else {
        add_line(code_in(lines[at]));
      }
      pieces_.push_back({Piece::Kind::text, "\n"});
    }
  }

  std::string fill(const Signature& signature) const {
    std::string text;
    std::size_t input = 0;
    for (const Piece& piece : pieces_) {
      switch (piece.kind) {
        case Piece::Kind::text:
          text += piece.text;
          break;
        case Piece::Kind::size:
          text += std::to_string(size_of(piece.text, signature));
          break;
        case Piece::Kind::scalar:
          text += problem_.scalar_texts.at(piece.text)[signature.choices.at(piece.text)];
          break;
        case Piece::Kind::dtype:
          text += name_of(signature.dtype);
          break;
        case Piece::Kind::declaration:
          text += fmt::format(
              "{} = tensor dtype={} shape={} value=0", piece.text, name_of(signature.dtypes[input]),
              print_ints(problem_.shape_of(problem_.inputs[input].dims, signature)));
          ++input;
      }
    }
    return text;
  }

 private:
  static std::string code_in(std::string_view line) {
    return std::string(line.substr(0, line.find('#')));
  }

  std::int64_t size_of(const std::string& expression, const Signature& signature) const {
    if (const auto value = calculate(expression, signature.sizes)) return *value;
    throw check::SpecError(
        fmt::format("with {}, the reference's {} is not a whole number; give that size a multiple",
                    problem_.describe(signature), expression));
  }

  bool add_input(const std::string& line, std::size_t number) {
    static const std::regex declaration(R"(\s*(\w+)\s*=\s*tensor\s(.*))", std::regex::icase);
    static const std::regex data(R"(\b(values?|fill)\s*=)", std::regex::icase);
    static const std::regex attribute(R"(\s*(shape|dtype)\s*=\s*(?:\[([^\]]*)\]|(\S+))\s*)",
                                      std::regex::icase);
    std::smatch match;
    if (line.size() > kLongestLine || !std::regex_match(line, match, declaration) ||
        std::regex_search(line, data))
      return false;
    const auto fail = [&](std::string_view cause) {
      throw check::SpecError(fmt::format("the reference:{}: {}", number, cause));
    };
    Input input{match[1], {}};
    bool has_shape = false;
    for (std::string rest = match[2]; !trimmed(rest).empty(); rest = match.suffix()) {
      if (!std::regex_search(rest, match, attribute, std::regex_constants::match_continuous))
        fail("an input takes only shape= and dtype=; the spec gives its layouts and its values");
      const std::string value = match[2].matched ? match[2] : match[3];
      if (lower_case(match.str(1)) == "shape") {
        has_shape = true;
        for (const std::string_view dim : split(value, ',')) {
          if (!trimmed(dim).empty()) input.dims.emplace_back(trimmed(dim));
        }
      } else if (const std::optional<DType> dtype = dtype_named(lower_case(value))) {
        problem_.spec.tensors[input.name].dtypes = {*dtype};
      } else if (value != "T") {
        fail(fmt::format("'{:.40}' is no dtype", value));
      }
    }
    if (!has_shape) fail("tensor needs shape=");
    for (const std::string& dim : input.dims) {
      for (const std::string& name : names_in(dim)) sizes_.push_back(name);
    }
    problem_.inputs.push_back(std::move(input));
    return true;
  }

  /// A value is what follows `=`, `[` or `,` in an attribute.
  void add_line(const std::string& line) {
    static const std::regex value(R"(([=\[,]\s*)([\w(-][\w+*/()-]*)(?![\w.]))");
    // The first `=` follows the results, if there are any.
    static const std::regex head(R"(^\s*(\w+\s*,\s*)*\w+\s*=\s*\w+)");
    std::smatch match;
    std::string rest = line;
    const bool is_short = line.size() <= kLongestLine;
    if (is_short && std::regex_search(rest, match, head)) {
      pieces_.push_back({Piece::Kind::text, match[0]});
      rest = match.suffix();
    }
    for (; is_short && std::regex_search(rest, match, value); rest = match.suffix()) {
      const std::string before = match.prefix().str() + match.str(1);
      pieces_.push_back({Piece::Kind::text, before});
      pieces_.push_back({kind_of(match[2], trimmed(match.prefix().str())), match[2]});
      if (pieces_.back().kind == Piece::Kind::size) problem_.further_sizes.push_back(match[2]);
    }
    pieces_.push_back({Piece::Kind::text, rest});
  }

  Piece::Kind kind_of(const std::string& value, std::string_view before) const {
    if (before.ends_with("out")) return Piece::Kind::text;
    if (before.ends_with("dtype") && value == "T") return Piece::Kind::dtype;
    if (problem_.spec.scalars.contains(value)) return Piece::Kind::scalar;
    const auto is_size = [&](const std::string& name) {
      return std::ranges::count(sizes_, name) > 0 || problem_.spec.sizes.contains(name);
    };
    try {
      const std::vector<std::string> names = names_in(value);
      return !names.empty() && std::ranges::all_of(names, is_size) ? Piece::Kind::size
                                                                   : Piece::Kind::text;
    } catch (const check::SpecError&) {
      // It is a number such as 1e-6, or a mistake that the parser will name.
      return Piece::Kind::text;
    }
  }

  Problem& problem_;
  std::vector<std::string> sizes_;
  std::vector<Piece> pieces_;
};

class Function final : public Subject {
 public:
  Function(const std::function<void(const check::Call&)>& kernel, const Template& reference,
           const Problem& problem)
      : kernel_(kernel), reference_(reference), problem_(problem) {}

  Trace trace(const Signature& signature, const std::vector<Passed>& /*inputs*/,
              bool /*is_careful*/) override {
    const std::vector<std::string>& results = problem_.spec.results;
    return {reference_.fill(signature), results.empty() ? std::nullopt : std::optional(results)};
  }

  pid_t launch(int socket, int log) override {
    // What is still buffered would be printed by both processes.
    (void)std::fflush(nullptr);
    const pid_t child = fork_child();
    if (child == 0) Caller(kernel()).serve_on_new_thread(socket, log);
    return child;
  }

  Kernel kernel() override {
    return [this](const Request& request, const std::vector<Placed>& placed, Reply& /*reply*/) {
      check::Call call;
      for (std::size_t k = 0; k < placed.size(); ++k) {
        const Layout& layout = request.tensors[k].layout;
        call.tensors[request.tensors[k].name] = {
            placed[k].storage + layout.offset * format_of(layout.dtype).bytes, layout.dtype,
            layout.shape, layout.strides};
      }
      for (const auto& [name, domain] : problem_.domains) call.sizes[name] = 0;
      auto size = request.sizes.begin();
      for (auto& [name, value] : call.sizes) value = *size++;
      auto choice = request.choices.begin();
      for (const auto& [name, choices] : problem_.spec.scalars)
        call.scalars[name] = choices[*choice++];
      kernel_(call);
    };
  }

 private:
  const std::function<void(const check::Call&)>& kernel_;
  const Template& reference_;
  const Problem& problem_;
};

}  // namespace
}  // namespace strain::fuzz::checking

strain::check::Report strain::check::run(const std::function<void(const Call&)>& kernel,
                                         std::string_view reference, const Spec& spec) {
  using namespace fuzz::checking;
  Problem problem{.spec = spec, .inputs = {}, .identity = std::string(reference)};
  const Template lines(reference, problem);
  for (const auto& [name, choices] : spec.scalars) {
    for (const double choice : choices) {
      // An attribute that takes an integer takes no float.
      const bool is_whole = std::fabs(choice) < 0x1p53 && choice == std::trunc(choice);
      problem.scalar_texts[name].push_back(fuzz::print_value(
          is_whole ? fuzz::Value(static_cast<std::int64_t>(choice)) : fuzz::Value(choice)));
    }
  }
  for (const DType dtype : spec.dtypes) problem.identity += fuzz::name_of(dtype);
  problem.validate();
  Function subject(kernel, lines, problem);
  return search(problem, subject);
}

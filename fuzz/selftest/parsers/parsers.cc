// The `parsers` target. An input is a line that names a parser, and then the bytes to give it.

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/program.h"
#include "fuzz/program/text.h"
#include "fuzz/selftest/parsers/properties.h"
#include "fuzz/worker/target.h"
#include "sanitizers/base/minimise.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace strain::fuzz {
namespace {

constexpr std::size_t kLongestText = 2048;

struct Input {
  /// Null if the first line names none.
  const Parser* parser = nullptr;
  std::string_view text;

  explicit Input(std::string_view bytes) {
    const std::string_view first = bytes.substr(0, bytes.find('\n'));
    const std::string name = lower_case(trimmed(plain_text(first)));
    text = bytes.substr(std::min(bytes.size(), first.size() + 1));
    for (const Parser& known : parsers()) {
      if (known.name == name) parser = &known;
    }
  }
};

std::string input_for(const Parser& parser, std::string_view text) {
  return fmt::format("{}\n{}", parser.name, text.substr(0, kLongestText));
}

/// Printable ASCII and newlines as they are, and every other byte as \xNN.
std::string escaped(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    const bool is_plain = c == '\n' || (c >= ' ' && c <= '~' && c != '\\');
    text += is_plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return text;
}

/// Puts a short piece of `donor` into `text`, in place of a piece of its own or of nothing.
void graft(std::string& text, std::string_view donor, Random& random) {
  const std::string piece(donor.substr(random.between(0, std::ssize(donor)), random.below(24)));
  text.replace(random.between(0, std::ssize(text)), random.percent(50) ? 0 : piece.size(), piece);
}

/// Replaces one run of digits with a number at which sizes and counts tend to go wrong.
void renumber(std::string& text, Random& random) {
  constexpr std::string_view kDigits = "0123456789";
  const std::size_t start = text.find_first_of(kDigits, random.between(0, std::ssize(text)));
  if (start == std::string::npos) return;
  const std::uint64_t power = std::uint64_t{1} << random.pick({0, 1, 3, 8, 31, 32, 62, 63});
  text.replace(start, text.find_first_not_of(kDigits, start) - start,
               random.pick({"", "", "", "-", "9"}) + std::to_string(power - random.below(2)));
}

class Parsers final : public Target {
 public:
  explicit Parsers(Host& host) : host_(host) {}

  TargetInfo info() const override { return {"parsers", "native", STRAIN_VERSION}; }

  std::optional<Finding> run(std::string_view bytes) override {
    const Input input(bytes);
    if (input.parser == nullptr) {
      std::vector<std::string_view> names;
      for (const Parser& parser : parsers()) names.push_back(parser.name);
      throw ProgramError(1, 1, "the first line must name a parser: " + joined(names, ", "));
    }
    host_.status.instructions.add();
    // With no spare room on either side of the text, ASan sees a read past its ends.
    const std::vector<char> text(input.text.begin(), input.text.end());
    try {
      input.parser->check({text.data(), text.size()});
      return std::nullopt;
    } catch (const std::exception& error) {
      const bool is_promise = dynamic_cast<const BrokenPromise*>(&error) != nullptr;
      return Finding{.kind = is_promise ? Kind::wrong_value : Kind::exception,
                     .what = fmt::format("{}: {}", input.parser->name, constant_part(error.what())),
                     .details = {{"got", error.what()}, {"input", escaped(bytes)}},
                     .input = std::string(bytes),
                     .cost = std::ssize(bytes)};
    }
  }

  std::optional<Finding> replay(std::string_view bytes) override {
    host_.send(Suspect{{.details = {{"input", escaped(bytes)}}}});
    return run(bytes);
  }

  Finding shrink(const Finding& finding) override {
    Finding best = finding;
    const Input input(finding.input);
    const std::string first_line =
        finding.input.substr(0, finding.input.size() - input.text.size());
    minimise(std::string(input.text), input.text.size() / 2, [&](const std::string& text) {
      const std::string shorter = first_line + text;
      host_.status.input.set(shorter);
      host_.status.heartbeat.add();
      const std::optional<Finding> again = run(shorter);
      if (!again || again->title() != finding.title()) return false;
      best = *again;
      return true;
    });
    return best;
  }

  std::optional<std::string> mutate(std::string_view bytes, Random& random) override {
    const Input input(bytes);
    const bool is_fresh = input.parser == nullptr || random.percent(10);
    const Parser& parser = is_fresh ? random.among(parsers()) : *input.parser;
    std::string text(is_fresh ? random.among(parser.samples) : input.text);
    if (is_fresh && random.percent(20)) return input_for(parser, text);
    if (random.percent(25)) {
      graft(text, random.among(parser.samples), random);
    } else if (random.percent(25)) {
      renumber(text, random);
    } else {
      const std::size_t size = text.size();
      text.resize(size + 64);
      text.resize(
          LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
    }
    return input_for(parser, text);
  }

  std::optional<std::string> cross(std::string_view first, std::string_view second,
                                   Random& random) override {
    const Input input(first);
    if (input.parser == nullptr || input.parser != Input(second).parser) {
      return mutate(first, random);
    }
    std::string text(input.text);
    graft(text, Input(second).text, random);
    return input_for(*input.parser, text);
  }

 private:
  Host& host_;
};

}  // namespace

std::unique_ptr<Target> make_target(Host& host) {
  if (!host.ops.empty()) throw std::runtime_error("--ops is for the programs target alone");
  return std::make_unique<Parsers>(host);
}

}  // namespace strain::fuzz

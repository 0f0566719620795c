#include "fuzz/checking/failure.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "fuzz/finding/crash_report.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

constexpr std::size_t kMostLines = 12;

std::string first_line(std::string_view text) { return std::string(split(trimmed(text), '\n')[0]); }

/// A sanitizer's stack if there is one, and otherwise the first lines that the kernel printed.
void add_output(const std::string& output, Failure& failure) {
  const CrashReport report = read_crash_report(output);
  std::vector<std::string> lines = report.frames;
  for (const std::string_view line : split(output, '\n')) {
    // Python lists these after a stack, and the frames of the check itself are of no interest.
    if (line.starts_with("Extension modules") || line.find("strain/checking/") != std::string::npos)
      break;
    if (report.frames.empty() && !trimmed(line).empty()) lines.emplace_back(line.substr(0, 200));
  }
  if (lines.size() > kMostLines) lines.resize(kMostLines);
  if (!lines.empty())
    failure.details.push_back({report.frames.empty() ? "output" : "stack", joined(lines, "\n")});
}

Failure stray_access(const Status& status, const Filled& filled) {
  const Passed& tensor = filled.tensors.at(status.tensor);
  const std::int64_t size = format_of(tensor.layout.dtype).bytes;
  const bool is_before = status.distance < 0;
  const std::int64_t beyond = is_before ? (size - 1 - status.distance) / size
                                        : (status.distance - std::ssize(tensor.storage)) / size + 1;
  return {.fault = status.writes ? Fault::stray_write : Fault::stray_read,
          .title = fmt::format("{} {} of {}", status.writes ? "writes" : "reads",
                               is_before ? "before the start" : "past the end", tensor.name),
          .details = {{"where", fmt::format("{} {} its storage of {}", counted(beyond, "element"),
                                            is_before ? "before" : "beyond",
                                            std::ssize(tensor.storage) / size)}},
          .tensor = tensor.name,
          .slot = status.tensor,
          .is_before = is_before};
}

Failure without_output(const Reply& reply, const Filled& filled) {
  switch (reply.status.ending) {
    case Ending::strayed:
      return stray_access(reply.status, filled);
    case Ending::overran:
      return {Fault::overrun, "writes outside a tensor that it allocates", {{"where", reply.text}}};
    case Ending::refused:
      return {Fault::refusal,
              "refuses a call that the spec allows",
              {{"error", std::string(trimmed(reply.text))},
               {"advice", "if the kernel is not meant to take this call, say so in the spec"}}};
    case Ending::died: {
      // A sanitizer catches the signal, and exits.
      const std::string signal = read_crash_report(reply.output).signal;
      return {Fault::crash, "crashes with " + (signal.empty() ? reply.text : signal)};
    }
    case Ending::hung:
      return {Fault::hang,
              "hangs",
              {{"waited", fmt::format("{:.3g} s; raise the timeout if it is only slow",
                                      reply.status.seconds)}}};
    case Ending::sanitizer: {
      const CrashReport report = read_crash_report(reply.output);
      // The margins are poisoned, so that ASan sees an access to them.
      const bool is_stray = report.error == "use-after-poison";
      return {Fault::sanitizer,
              is_stray ? "reads or writes outside a tensor" : "a sanitizer reports " + report.error,
              {{"report", first_line(report.message)}}};
    }
    default:
      throw std::runtime_error("Strain failed in the kernel's process: " + reply.text);
  }
}

}  // namespace

Severity severity_of(Fault fault) {
  switch (fault) {
    case Fault::slight_value:
      return Severity::marginal;
    case Fault::stray_write:
    case Fault::stray_read:
    case Fault::overrun:
    case Fault::sanitizer:
      return Severity::memory;
    case Fault::crash:
    case Fault::hang:
      return Severity::crash;
    case Fault::refusal:
      return Severity::refusal;
    default:
      return Severity::wrong_result;
  }
}

Failure failure_of_ending(const Reply& reply, const Filled& filled) {
  Failure failure = without_output(reply, filled);
  add_output(reply.output, failure);
  return failure;
}

std::optional<Failure> find_wrong_write(const Reply& reply, const Filled& filled) {
  for (std::size_t k = 0; k < filled.tensors.size(); ++k) {
    const Passed& tensor = filled.tensors[k];
    const Positions& positions = filled.positions[k];
    const Bytes& after = reply.storages.at(k);
    const DType dtype = tensor.layout.dtype;
    const std::size_t size = format_of(dtype).bytes;
    const bool may_write =
        tensor.use == Use::written || tensor.use == Use::output || tensor.use == Use::gradient;
    if (after.empty() || (may_write && is_plain(tensor.layout))) continue;
    Bytes allowed = tensor.storage;
    for (std::size_t at = 0; may_write && at < positions.size(); ++at)
      std::memcpy(&allowed[positions[at] * size], &after[positions[at] * size], size);
    const auto changed = std::ranges::mismatch(allowed, after).in1;
    if (changed == allowed.end()) continue;
    const auto position = static_cast<std::int32_t>((changed - allowed.begin()) / size);
    const auto element = std::ranges::find(positions, position);
    if (element == positions.end()) {
      return Failure{.fault = Fault::stray_write,
                     .title = "writes between the elements of " + tensor.name,
                     .details = {{"where", fmt::format("element {} of its storage", position)}},
                     .tensor = tensor.name,
                     .slot = k};
    }
    const Ints index = index_at(element - positions.begin(), tensor.layout.shape);
    const Real before = load(allowed.data(), position, dtype);
    return Failure{.fault = Fault::changed_input,
                   .title = "changes its input " + tensor.name,
                   .details = {{"element", tensor.name + print_ints(index)},
                               {"was", print_real(before, dtype)},
                               {"is", print_real(load(after.data(), position, dtype), dtype)},
                               {"advice", "if it is meant to, mark that argument as written"}},
                   .tensor = tensor.name,
                   .slot = k,
                   .index = index,
                   .right = {before, before},
                   .dtype = dtype};
  }
  return std::nullopt;
}

}  // namespace strain::fuzz::checking

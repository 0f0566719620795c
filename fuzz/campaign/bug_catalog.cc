#include "fuzz/campaign/bug_catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fuzz/campaign/fingerprint.h"
#include "fuzz/ops/check.h"
#include "fuzz/ops/table.h"
#include "fuzz/output/files.h"
#include "fuzz/process/catalog.h"
#include "fuzz/program/file.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/mend.h"
#include "fuzz/reduce/survey.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// In an engine's folder, this file names another engine whose kernels it runs.
constexpr std::string_view kBuiltOn = "built-on";

bool has(const Names& names, std::string_view name) { return std::ranges::count(names, name) > 0; }

/// The values of the header's lines "# key: value".
Names values_of(std::string_view text, std::string_view key) {
  const std::string start = fmt::format("# {}:", key);
  Names values;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(start)) values.emplace_back(trimmed(line.substr(start.size())));
  }
  return values;
}

bool includes(const Names& all, const Names& some) {
  return std::ranges::all_of(some, [&](const std::string& name) { return has(all, name); });
}

/// The traits that a reduction does not leave by chance.
Names needs_of(const Identity& identity) {
  Names names = identity.trigger.empty() ? identity.common_traits : attributes_needed_by(identity);
  std::erase_if(names, names_a_dim);
  if (!identity.trigger.empty() && has(identity.common_traits, "f64")) names.emplace_back("f64");
  names.insert(names.end(), identity.trigger.begin(), identity.trigger.end());
  return names;
}

bool is_uninitialised(const Identity& identity) {
  return identity.sign.grading.basis == Grading::Basis::uninitialised;
}

/// All that its reduced program has, needed or not.
Names traits_of(const Bug& bug) {
  Finding finding = bug.identity.sign;
  finding.input = bug.finding.input;
  const std::optional<Survey> seen = survey(finding);
  return seen ? names_of(seen->traits, *seen->op) : Names();
}

/// From "a, b", on the header's line `key`.
Names ops_in(std::string_view list, std::string_view key) {
  Names ops;
  for (const std::string_view name : split(list, ',')) {
    const Op* op = find_op(trimmed(name));
    if (op == nullptr)
      throw ProgramError(1, 1, fmt::format("in '# {}:', {}", key, unknown_op(trimmed(name))));
    ops.push_back(op->spelling());
  }
  return ops;
}

/// "gradient of a, b: rest" stands for "gradient of a: rest" and "gradient of b: rest".
Names title_for_each_op(std::string_view title) {
  const std::string_view start = title.starts_with(kGradientOf) ? kGradientOf : "";
  title.remove_prefix(start.size());
  const std::size_t colon = std::min(title.find(':'), title.size());
  Names titles;
  for (const std::string& op : ops_in(title.substr(0, colon), "also"))
    titles.push_back(fmt::format("{}{}{}", start, op, title.substr(colon)));
  return titles;
}

/// With or without what a probe has seen.
bool has_title_among(Identity identity, const Names& titles) {
  identity.ops = {identity.op};
  if (has(titles, title_of(identity))) return true;
  identity.sign.grading = {};
  return has(titles, title_of(identity));
}

/// What tells apart two bugs with one fingerprint: the attributes that the program gives, and how
/// its tensors lie in memory.
std::set<std::string> features_of(std::string_view text) {
  std::set<std::string> features;
  for (const Instruction& line : parse_program(text)) {
    if (!is_declaration(line)) {
      features.insert(line.op);
      for (const Attribute& attribute : line.attributes) features.insert(attribute.key + "=");
      continue;
    }
    const Layout layout = layout_of(line);
    features.insert(fmt::format("{} {}", name_of(layout.dtype), layout.shape.size()));
    if (layout.offset != 0) features.insert("offset");
    if (layout.strides != packed_strides(layout)) features.insert("gaps");
    if (packed_strides(layout) != contiguous_strides(layout.shape)) features.insert("permuted");
  }
  return features;
}

std::ptrdiff_t distance_between(std::string_view one, std::string_view other) {
  Names apart;
  std::ranges::set_symmetric_difference(features_of(one), features_of(other),
                                        std::back_inserter(apart));
  return std::ssize(apart);
}

}  // namespace

BugCatalog::BugCatalog(const fs::path& folder, const TargetInfo& info) {
  if (!folder.empty() && !fs::is_directory(folder))
    throw std::runtime_error(folder.string() + " is no folder, so it is no catalogue");
  if (info.target != "programs") return;
  const fs::path all = folder.empty() ? own_target_folder() / "symptoms" / "findings" : folder;
  Names engines = {lower_case(info.engine)};
  for (std::size_t k = 0; k < engines.size(); ++k) {
    // An adapter may give any name, which must not be taken for a path.
    for (const fs::path& home : entries_of(all)) {
      if (lower_case(home.filename().string()) != engines[k]) continue;
      for (const fs::path& file : entries_of(home)) {
        if (file.extension() == ".strain")
          entries_.emplace_back(read_entry(file)).is_of_base = k > 0;
        if (file.filename() != kBuiltOn) continue;
        const std::string base(trimmed(read_input(file)));
        if (!has(engines, base)) engines.push_back(base);
      }
    }
  }
}

BugCatalog::Entry BugCatalog::read_entry(const fs::path& path) try {
  const std::string text = plain_text(read_input(path));
  const auto required = [&](std::string_view key) {
    const Names values = values_of(text, key);
    if (values.empty()) throw ProgramError(1, 1, fmt::format("its header has no '# {}:'", key));
    return values[0];
  };
  const Program program = parse_program(text);
  std::ranges::for_each(program, check_signature);
  const Names severities = values_of(text, "severity");
  Entry entry{.name = {(path.parent_path().filename() / path.stem()).string(), required("bug"),
                       required("upstream")},
              .program = print_program(tidied(program)),
              .title = required("title"),
              .severity = severities.empty() ? std::nullopt : severity_named(severities[0])};
  for (const Instruction& line : program) {
    if (role_of(line) != Role::compute) continue;
    const Op& op = *find_op(line.op);
    entry.ops.push_back(op.spelling());
    const std::optional<Survey> seen = survey(program, Symptom({.op = op.spelling()}));
    for (std::string& name : names_of(seen ? seen->traits : 0, op))
      entry.traits.push_back(std::move(name));
  }
  const std::vector<std::string_view> pieces = split(entry.name.bug, '`');
  for (std::size_t k = 1; k < pieces.size(); k += 2) entry.mentions.emplace_back(pieces[k]);
  for (const std::string& list : values_of(text, "ops"))
    std::ranges::move(ops_in(list, "ops"), std::back_inserter(entry.other_ops));
  for (const std::string& title : values_of(text, "also"))
    std::ranges::move(title_for_each_op(title), std::back_inserter(entry.other_titles));
  return entry;
} catch (const ProgramError& error) {
  throw std::runtime_error(error.in_file(path.string()));
}

Catalogued BugCatalog::find_program(const Finding& finding) const {
  std::string program;
  for (const Entry& entry : entries_) {
    if (!finding.title().starts_with(entry.title)) continue;
    if (program.empty()) program = print_program(tidied(parse_program(finding.input)));
    if (program == entry.program) return entry.name;
  }
  return {};
}

bool BugCatalog::may_have(const Finding& finding) const {
  if (entries_.empty()) return false;
  const std::optional<Survey> seen = survey(finding);
  if (!seen) return false;
  const std::string op = seen->op->spelling();
  const bool has_history = finding.in_whole_run ||
                           (seen->traits & bit(Trait::after_backward)) != 0 ||
                           is_error(finding.kind);
  return has_history ||
         std::ranges::any_of(entries_, [&](const Entry& entry) { return entry.names(op); });
}

bool BugCatalog::Entry::names(const std::string& op) const {
  const auto is_its_title = [&](const std::string& each) {
    return each.starts_with(op + ":") || each.starts_with(fmt::format("{}{}:", kGradientOf, op));
  };
  return has(ops, op) || has(mentions, op) || has(other_ops, op) ||
         std::ranges::any_of(other_titles, is_its_title);
}

bool BugCatalog::may_be_bug_of(const Entry& entry, const Bug& found) {
  const Identity& identity = found.identity;
  // A bug that needs an edge does not explain one that needs none. But precision is lost by
  // degrees.
  if (entry.severity == Severity::marginal && found.severity() != Severity::marginal &&
      identity.sign.kind != Kind::lost_precision)
    return false;
  if (has_title_among(identity, entry.other_titles)) return true;
  // To examine an entry takes a compiler many seconds.
  if (!identity.sign.stage.empty())
    return entry.is_of_base == !identity.sign.filed_under.empty() && entry.names(identity.op);
  if (is_tied_to_its_op(identity) && !identity.sign.in_whole_run) {
    const bool is_of_gradient =
        entry.title.starts_with(kGradientOf) || entry.title.starts_with("backward");
    const bool may_need_more =
        entry.severity == found.severity() &&
        (entry.severity == Severity::memory || entry.severity == Severity::marginal);
    // What an earlier op has made may have any trait, once a reduction has declared it.
    const bool may_have_more = has(entry.traits, "after another op");
    return entry.names(identity.op) && (!is_of_gradient || Symptom(identity.sign).of_gradient) &&
           (may_need_more || may_have_more || includes(entry.traits, identity.trigger));
  }
  if (entry.names(identity.op)) return true;
  // Any op may show it, so what is left to go by is whether the entry's lines have a history too.
  Names history = identity.trigger;
  std::erase_if(history, [](const std::string& name) { return !name.starts_with("after "); });
  return !identity.sign.site.empty() ||
         (history.empty() ? entry.ops.size() > 1 : includes(entry.traits, history));
}

bool BugCatalog::is_bug_of(const Entry& entry, const Bug& found) {
  const Identity& known = entry.shown->identity;
  const Identity& other = found.identity;
  if (has_title_among(other, entry.other_titles))
    return includes(attributes_needed_by(other), attributes_needed_by(known));
  const Symptom its(known.sign);
  const Symptom shown(other.sign);
  if (its.of_gradient != shown.of_gradient || its.of_whole_run != shown.of_whole_run) return false;
  // Which op is blamed for these is chance.
  if (!is_tied_to_its_op(known) || (its.of_whole_run && !its.reason.empty()))
    return its.reads_as(shown) && its.site == shown.site &&
           is_tied_to_its_op(known) == is_tied_to_its_op(other);
  // Two ops that fail alike may have a kernel each, so the header has to name the second.
  const bool is_kin = has(known.ops, other.op) && has(entry.mentions, other.op);
  if (other.op != known.op && !is_kin && !has(entry.other_ops, other.op)) return false;

  // An engine's message may name the op.
  const bool reads_alike = its.what == shown.what && its.site == shown.site &&
                           (its.reason == shown.reason || known.op != other.op) &&
                           (shown.is_slight || !its.is_slight);
  if (reads_alike && its.group == Symptom::Group::other) return true;
  const Names needs = needs_of(known);
  const bool are_alike = entry.severity == found.severity() && its.group == shown.group;
  // A stray access gives a wrong value, a stray write or a crash, by what lies at its address. So
  // its reduction keeps traits that do not matter, and cannot show that others do.
  if (are_alike && entry.severity == Severity::memory) {
    return is_uninitialised(known) == is_uninitialised(other) &&
           (needs.empty() ? needs_of(other).empty() : includes(traits_of(found), needs));
  }
  if (!reads_alike) return false;
  // Where an edge lies depends on the dtype and the layout.
  const Grading::Basis basis = other.sign.grading.basis;
  const bool is_at_edge =
      are_alike && (basis == Grading::Basis::edge_value || basis == Grading::Basis::huge_attribute);
  return is_at_edge && !needs.empty() ? includes(needs_of(other), needs) : needs_of(other) == needs;
}

Catalogued BugCatalog::find(const Bug& bug, const Identify& identify) {
  const Identity& found = bug.identity;
  if (found.op.empty() || bug.finding.input.empty()) return {};
  const Fingerprint fingerprint(found, bug.finding.input);
  const Entry* best = nullptr;
  std::pair<std::size_t, std::ptrdiff_t> best_likeness;
  for (Entry& entry : entries_) {
    if (!may_be_bug_of(entry, bug)) continue;
    std::call_once(*entry.examination, [&] {
      entry.shown = identify(entry.program, entry.title, entry.severity == Severity::memory);
    });
    if (!entry.shown || !is_bug_of(entry, bug)) continue;
    const std::pair likeness(
        facts_in_common({entry.shown->identity, entry.shown->finding.input}, fingerprint),
        -distance_between(entry.shown->finding.input, bug.finding.input) -
            distance_between(entry.program, bug.finding.input));
    if (best != nullptr && likeness <= best_likeness) continue;
    best = &entry;
    best_likeness = likeness;
  }
  return best != nullptr ? best->name : Catalogued();
}

}  // namespace strain::fuzz

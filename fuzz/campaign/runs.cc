#include "fuzz/campaign/runs.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/model/random.h"
#include "fuzz/output/files.h"
#include "fuzz/output/json.h"
#include "fuzz/program/file.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

/// The name comes from a summary that anyone may have written.
fs::path file_of(const fs::path& folder, std::string_view name) {
  return folder / "runs" / fmt::format("{:016x}.json", Random::hash(name));
}

}  // namespace

void Runs::add_one(const std::string& name, Summary run) {
  run.runs = {name};
  run.unexplained.clear();
  const auto [present, is_new] = by_name_.try_emplace(name, run);
  if (!is_new && run.seconds > present->second.seconds) present->second = std::move(run);
}

void Runs::add(const fs::path& folder, const Summary& summary) {
  if (summary.runs.size() == 1) return add_one(summary.runs[0], summary);
  for (const std::string& name : summary.runs) {
    const fs::path file = file_of(folder, name);
    std::optional<Summary> run = summary_from(read_input(file));
    if (!run) throw std::runtime_error(file.string() + " is not the summary of a run");
    add_one(name, *std::move(run));
  }
}

void Runs::add_up(Summary& joint) const {
  for (const auto& [name, run] : by_name_) {
    joint.runs.push_back(name);
    joint.seconds += run.seconds;
    joint.jobs = std::max(joint.jobs, run.jobs);
    joint.totals += run.totals;
    joint.is_guided = joint.is_guided && run.is_guided;
    if (by_name_.size() == 1) joint.seed = run.seed;
    for (const Blocked& blocked : run.left_out) {
      if (std::ranges::count(joint.left_out, blocked) == 0) joint.left_out.push_back(blocked);
    }
  }
}

void Runs::save(const fs::path& folder) const {
  make_folder(folder / "runs");
  for (const auto& [name, run] : by_name_) write_whole(file_of(folder, name), json_of(run));
}

}  // namespace strain::fuzz

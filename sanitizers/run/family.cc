#include "sanitizers/run/family.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

namespace strain::fuzz::run {
namespace {

std::multimap<int, int> children_by_parent() {
  std::multimap<int, int> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    int process = 0;
    if (!(std::istringstream(entry.path().filename()) >> process)) continue;
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line, '\0');
    // The name before this may hold any character.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    int parent = 0;
    if (fields >> state >> parent) children.emplace(parent, process);
  }
  return children;
}

}  // namespace

Family::Family() {
  prctl(PR_SET_CHILD_SUBREAPER, 1L);
  // A shell that has become this command may have left it children.
  let_go();
}

std::optional<ChildExit> Family::reap(int process) {
  std::optional<ChildExit> result;
  while (const std::optional<ChildExit> ended = reap_child(-1, WNOHANG))
    if (ended->id == process) result = ended;
  return result;
}

std::set<int> Family::members() const {
  siginfo_t info = {};
  if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  const std::multimap<int, int> children = children_by_parent();
  std::set<int> found;
  for (std::vector<int> parents = {getpid()}; !parents.empty();) {
    const auto [first, last] = children.equal_range(parents.back());
    parents.pop_back();
    for (auto child = first; child != last; ++child) {
      if (!let_go_.contains(child->second) && found.insert(child->second).second)
        parents.push_back(child->second);
    }
  }
  return found;
}

void Family::kill_members() const {
  for (const int process : members()) kill(process, SIGKILL);
}

std::size_t Family::let_go() {
  const std::set<int> alive = members();
  let_go_.insert(alive.begin(), alive.end());
  return alive.size();
}

}  // namespace strain::fuzz::run

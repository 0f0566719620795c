#include "fuzz/ops/section.h"

#include <algorithm>

namespace strain::fuzz {
namespace {

std::vector<const Tensor*> tensors_of(const Line& line) {
  std::vector<const Tensor*> tensors(line.operands.begin(), line.operands.end());
  if (line.form == Form::out) tensors.push_back(line.destination);
  return tensors;
}

}  // namespace

int Section::maker_of(std::string_view name) const {
  const auto found = makers_.find(name);
  return found == makers_.end() ? 0 : found->second;
}

std::string_view Section::race_in(const Line& line,
                                  const std::vector<std::string_view>& renames) const {
  const Instruction& instruction = line.instruction;
  const int thread = instruction.thread;
  const auto is_own = [&](std::string_view name) {
    return thread != 0 && maker_of(name) == thread;
  };
  const auto is_foreign = [&](std::string_view name) {
    return maker_of(name) != 0 && !is_own(name);
  };
  if (!std::ranges::all_of(renames, is_own))
    return "among concurrent lines, a result needs a new name";
  if (std::ranges::any_of(instruction.operands, is_foreign) || is_foreign(instruction.out))
    return "another thread may not have made this tensor yet";
  if (line.op.role == Role::drop && !is_own(instruction.operands[0]))
    return "a thread may drop only what it has made";
  if (line.op.role == Role::backward && !line.args.flag("retain_graph"))
    return "a backward on a thread needs retain_graph=true";
  if (line.destination != nullptr &&
      (line.any_requires_grad() || line.destination->storage->recorded))
    return "a thread may not write a tensor that autograd follows";
  for (const Tensor* tensor : tensors_of(line)) {
    const auto use = uses_.find(tensor->storage);
    if (use == uses_.end() || use->second.threads == 1U << thread) continue;
    if (use->second.is_written || tensor == line.destination)
      return "one thread writes a storage that another uses";
  }
  return {};
}

void Section::add(const Line& line) {
  if (is_open_ && ends_at(line)) *this = {};
  const int thread = line.instruction.thread;
  if (thread == 0) return;
  is_open_ = true;
  for (const Tensor* tensor : tensors_of(line)) uses_[tensor->storage].threads |= 1U << thread;
  if (line.destination != nullptr) uses_[line.destination->storage].is_written = true;
  if (line.op.role == Role::drop) makers_.erase(line.instruction.operands[0]);
  for (const std::string& name : line.instruction.results) makers_[name] = thread;
}

std::string_view lack_of_promise(const Line& line) {
  const Contract& contract = line.contract;
  const Role role = line.op.role;
  if (!contract.calls_concurrently) return "the engine does not promise calls_concurrently";
  if (role == Role::backward && !contract.differentiates_concurrently)
    return "the engine does not promise differentiates_concurrently";
  if ((role == Role::threads || role == Role::cache) && !contract.configures_concurrently)
    return "the engine does not promise configures_concurrently";
  // PyTorch, for one, keeps the level of forward mode for the whole process.
  return line.op.family == Family::derivatives ? "a derivative runs on the main thread alone" : "";
}

}  // namespace strain::fuzz

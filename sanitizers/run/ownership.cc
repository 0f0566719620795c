#include "sanitizers/run/ownership.h"

#include <fmt/core.h>

#include <algorithm>

namespace strain::fuzz::run {
namespace {

constexpr std::string_view kMark = "{freer}";
/// A destructor may free through a helper or a deleter.
constexpr int kMostHelpers = 3;

bool is_destructor(const Frame& frame) { return frame.function.find('~') != std::string::npos; }

/// The class or namespace of a function, or nothing.
std::string_view scope_of(const Frame& frame) {
  const std::size_t end = frame.function.rfind("::");
  return std::string_view(frame.function).substr(0, end == std::string::npos ? 0 : end);
}

/// The first few frames of the program's own.
std::vector<Frame> nearest(const Stack& stack) {
  std::vector<Frame> frames;
  const Frame* own = own_frame(stack.frames);
  for (const Frame& frame : stack.frames) {
    if (own != nullptr && &frame >= own && (&frame == own || !is_runtime(frame)) &&
        std::ssize(frames) <= kMostHelpers) {
      frames.push_back(frame);
    }
  }
  return frames;
}

/// An owner frees in the class that allocated, or in the same function. Two plain functions in one
/// file may well be a pair, so they do not count as strangers.
bool are_strangers(const Frame& freer, const std::vector<Frame>& allocation) {
  const Frame& allocator = allocation.front();
  if (freer.address.module != allocator.address.module) return true;
  if (freer.function.empty() || allocator.function.empty()) return false;
  if (scope_of(freer).empty()) return !scope_of(allocator).empty() || freer.file != allocator.file;
  // A constructor may allocate through a plain function.
  return scope_of(freer) != scope_of(allocator) &&
         !(scope_of(allocator).empty() && allocation.size() > 1 &&
           scope_of(freer) == scope_of(allocation[1]));
}

std::string name_of(const Frame& frame) {
  if (frame.function.empty()) return describe(frame);
  return (is_destructor(frame) ? "the destructor " : "") + frame.function;
}

}  // namespace

void tell_ownership(Report& report) {
  const auto what = std::ranges::find_if(report.details, [](const Detail& each) {
    return each.text.find(kMark) != std::string::npos;
  });
  if (what == report.details.end() || report.stacks.size() < 2) return;
  const Stack& free = report.stacks[report.stacks.size() - 2];
  const std::vector<Frame> freeing = nearest(free);
  const std::vector<Frame> allocation = nearest(report.stacks.back());
  const auto say = [&](const std::string& words) {
    what->text.replace(what->text.find(kMark), kMark.size(), words);
  };
  if (freeing.empty()) return say("unknown code");
  if (free.label.find("cudaDeviceReset") != std::string::npos)
    return say("cudaDeviceReset in " + name_of(freeing.front()));

  const auto destructor = std::ranges::find_if(freeing, is_destructor);
  const Frame& freer = destructor == freeing.end() ? freeing.front() : *destructor;
  if (allocation.empty() || !are_strangers(freeing.front(), allocation) ||
      !are_strangers(freer, allocation)) {
    return say(name_of(freer));
  }
  say(name_of(freer) + " through a pointer that other code allocated");
  report.details.push_back(
      {"cause", fmt::format("{} made the allocation. If it hands out parts of it, as a caching "
                            "allocator does, the pointer was only lent",
                            name_of(allocation.front()))});
  report.details.push_back(
      {"fix", fmt::format("if so, remove the free in {}, and leave it to the owner",
                          describe(freeing.front()))});
}

}  // namespace strain::fuzz::run

#include "sanitizers/explore/world.h"

#include <fmt/core.h>

#include "sanitizers/explore/token.h"

namespace strain::explore {
namespace {

std::string activity(const Actor& actor) {
  if (actor.can_run()) return "can run";
  if (actor.status == Actor::Status::kLeftBehind) return "was left in the parent";
  if (actor.status == Actor::Status::kJoining) {
    return "waits to join " + thread_name(actor.joined->number);
  }
  if (actor.status == Actor::Status::kWaiting) {
    return "waits on " + World::name("condition", *actor.condition);
  }
  return fmt::format("waits for {}, which {} holds,", World::name("mutex", *actor.mutex),
                     thread_name(*actor.mutex->holder));
}

}  // namespace

Object& World::find(const void* address) {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? add(address, {}) : *found->second;
}

Object& World::add(const void* address, const Site& made_at) {
  Object& object = objects_.emplace_back();
  object.made_at = made_at;
  by_address_[address] = &object;
  return object;
}

std::string World::name(const char* type, const Object& object) {
  if (object.made_at.line() == 0) return fmt::format("a {} made outside the test", type);
  return fmt::format("the {} made at {}", type, strain::to_string(object.made_at));
}

std::string World::describe_threads() const {
  std::string text;
  for (const auto& actor : actors) {
    std::string held;
    for (const Object& object : objects_) {
      if (object.holder != actor->number) continue;
      held += fmt::format("\n    holds {}, since {}", name("mutex", object),
                          strain::to_string(object.locked_at));
    }
    const bool ended = actor->status == Actor::Status::kEnded;
    if (ended && held.empty()) continue;
    text += fmt::format(
        "\n  {} ({}) {}", thread_name(actor->number),
        actor->number == 0 ? "the test" : "started at " + strain::to_string(actor->started_at),
        ended ? "has ended" : activity(*actor));
    if (!ended && actor->site.line() != 0) text += " at " + strain::to_string(actor->site);
    text += held;
  }
  return text;
}

}  // namespace strain::explore

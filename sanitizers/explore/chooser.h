#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "sanitizers/base/strategies.h"
#include "sanitizers/explore/token.h"
#include "strain/explore/explore.h"

namespace strain::explore {

/// The source of a search's decisions.
class Chooser {
 public:
  virtual ~Chooser() = default;
  /// Prepares for another schedule. False if there are no more.
  virtual bool begin() = 0;
  /// An index into the candidates.
  virtual std::size_t choose(const Decision& decision) = 0;
};

/// The strategy that the options name.
std::unique_ptr<Chooser> make_strategy(const Options& options);
/// Follows a fuzzer's bytes, which must outlive it.
std::unique_ptr<Chooser> make_follower(std::span<const std::uint8_t> bytes, const Options& options);
/// Takes each of the departures that is possible when its turn comes.
std::unique_ptr<Chooser> make_replayer(std::span<const Departure> departures);

}  // namespace strain::explore

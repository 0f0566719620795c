#pragma once

// The observers through which a worker follows the oracle.

#include "fuzz/oracle/observer.h"
#include "fuzz/worker/programs/features.h"
#include "fuzz/worker/target.h"

namespace strain::fuzz {

/// Keeps the shared status current, and skips the lines that the supervisor has said to avoid.
class Watch : public Observer {
 public:
  explicit Watch(Status& status) : status_(status) {}

  void expect_memory(const Instruction& instruction, std::int64_t bytes) override;
  bool enter(const Step& step) override;
  bool enter_whole(const Finding& at_last_line, int way) override;
  void in_engine(bool inside) override;

 protected:
  virtual void on_features(const Step& /*step*/, const Features& /*features*/, bool /*avoided*/) {}
  Status& status() const { return status_; }

 private:
  bool has_known_trigger(const Step& step) const;

  Status& status_;
  bool has_threads_ = false;
  /// A backward takes its keys from the lines that it runs through.
  std::array<std::uint64_t, 3> graph_keys_{};
  /// And a whole run from all of them.
  std::array<std::uint64_t, 3> whole_keys_{};
};

/// For fuzzing: also feeds libFuzzer's counters and the campaign's totals.
class Guide final : public Watch {
 public:
  using Watch::Watch;
  bool enter_whole(const Finding& at_last_line, int way) override;
  void leave(const Instruction& instruction, Outcome outcome, std::string_view why) override;

 private:
  void on_features(const Step& step, const Features& features, bool avoided) override;

  std::optional<Features> entered_;
};

/// For a replay: also tells the supervisor about each line.
class Narrator final : public Watch {
 public:
  explicit Narrator(Host& host) : Watch(host.status), host_(host) {}
  bool enter_whole(const Finding& at_last_line, int way) override;
  void see(const Tensor& result) override;
  bool wants_unjudged() const override { return host_.wants_tensors; }
  void see_unjudged(const Tensor& result) override;
  void leave(const Instruction& instruction, Outcome outcome, std::string_view why) override;

 private:
  void on_features(const Step& step, const Features& features, bool avoided) override;

  TensorNote note(const Tensor& tensor);

  Host& host_;
  std::vector<TensorNote> results_;
  std::vector<TensorNote> unjudged_;
  std::size_t values_sent_ = 0;
};

}  // namespace strain::fuzz

#pragma once

// The observers through which a worker follows the oracle.

#include "fuzz/oracle/observer.h"
#include "fuzz/worker/programs/features.h"
#include "fuzz/worker/programs/status_rows.h"
#include "fuzz/worker/target.h"

namespace strain::fuzz {

/// Keeps the shared status current, and skips the lines that the supervisor has said to avoid.
class Watch : public Observer {
 public:
  explicit Watch(StatusRows& rows) : rows_(rows), status_(rows.status()) {}

  void expect_memory(const Instruction& instruction, std::int64_t bytes) override;
  bool enter(const Step& step) override;
  bool enter_whole(const Finding& at_last_line) override;
  bool enter_round(int round) override;
  void in_engine(bool inside) override;

 protected:
  /// How often concurrent lines run.
  virtual int rounds() const { return 4; }
  virtual void on_features(const Step& /*step*/, const Features& /*features*/, bool /*avoided*/) {}
  Status& status() const { return status_; }
  const StatusRows& rows() const { return rows_; }

 private:
  bool has_known_trigger(const Step& step) const;

  StatusRows& rows_;
  Status& status_;
  bool has_threads_ = false;
  /// A backward takes its keys from the lines that it runs through.
  std::array<std::uint64_t, 3> graph_keys_{};
  /// And a whole run from all of them.
  std::array<std::uint64_t, 3> whole_keys_{};
};

/// For fuzzing: also feeds libFuzzer's counters and the campaign's totals.
class Guide : public Watch {
 public:
  /// The input joins that many `programs`. The features of several are not counted here, since
  /// libFuzzer would give them all to one.
  explicit Guide(StatusRows& rows, std::size_t programs = 1) : Watch(rows), programs_(programs) {}
  bool enter_whole(const Finding& at_last_line) override;
  void leave(const Instruction& instruction, Outcome outcome, std::string_view why) override;

 private:
  void on_features(const Step& step, const Features& features, bool avoided) override;

  /// By their line numbers. An engine that runs only whole programs enters all before it leaves
  /// one.
  std::vector<std::pair<int, Features>> entered_;
  std::size_t programs_;
  bool has_run_whole_ = false;
};

/// For a replay: also tells the supervisor about each line.
class Narrator final : public Watch {
 public:
  Narrator(Host& host, StatusRows& rows, bool runs_only_whole)
      : Watch(rows), host_(host), runs_only_whole_(runs_only_whole) {}
  bool enter_whole(const Finding& at_last_line) override;
  void see(const Tensor& result) override;
  bool wants_unjudged() const override { return host_.wants_tensors; }
  void see_unjudged(const Tensor& result) override;
  void leave(const Instruction& instruction, Outcome outcome, std::string_view why) override;

 private:
  void on_features(const Step& step, const Features& features, bool avoided) override;
  int rounds() const override { return 200; }

  TensorNote note(const Tensor& tensor);

  Host& host_;
  bool runs_only_whole_;
  std::vector<TensorNote> results_;
  std::vector<TensorNote> unjudged_;
  std::size_t values_sent_ = 0;
};

}  // namespace strain::fuzz

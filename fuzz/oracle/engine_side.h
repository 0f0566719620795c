#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "fuzz/oracle/observer.h"
#include "fuzz/program/name.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The engine's side of one run: its tensors by name. Every call into the adapter goes through
/// here, so that the observer always knows whose code is running.
class EngineSide {
 public:
  EngineSide(Adapter& adapter, Observer& observer) : adapter_(adapter), observer_(observer) {}
  ~EngineSide();
  EngineSide(const EngineSide&) = delete;
  EngineSide& operator=(const EngineSide&) = delete;

  /// A line as the engine needs it, with nothing of the model's. Its call has no tensors yet.
  struct Order {
    const Instruction* instruction;
    Role role;
    Call call;
  };
  static Order order_for(const Line& line, const Plan& plan);

  const Handle& operator[](std::string_view name) const;
  bool holds(std::string_view name) const { return handles_.contains(name); }
  bool supports(const Line& line, const Plan& plan) const;
  bool supports(const Op& op, Form form, DType compute) const;
  /// It borrows the line's tensors, up to `bind`.
  Call call_for(const Line& line, const Plan& plan) const;

  /// Runs `action`, and gives the meaning of what it throws.
  std::optional<Failure> attempt(const std::function<void(Adapter&)>& action);
  /// Runs any line but `tensor`, and holds its results until `bind`.
  std::optional<Failure> run(const Line& line, const Plan& plan) {
    return run(order_for(line, plan));
  }
  /// Runs the lines of a section on their threads, and names their results. A thread stops at a
  /// line that fails, and `failed` is then one such. `round` decides which threads start a little
  /// late.
  std::optional<Failure> run_together(const std::vector<Order>& orders, int round,
                                      const Instruction*& failed);
  /// Runs a `tensor` line over the memory of `tensor`.
  std::optional<Failure> wrap(const Line& line, const Tensor& tensor);
  /// Ends a deferral: lets go of all but the `kept` tensors, and has the engine compute the
  /// `outputs` among those.
  std::optional<Failure> evaluate(const std::set<std::string>& kept,
                                  const std::set<std::string>& outputs);
  const std::vector<Handle>& results() const { return results_; }
  Description describe(const Handle& tensor);

  /// Names the held results after the instruction's, and lets go of what those names stood for.
  void bind(const Instruction& instruction);

  /// While one lives, the observer takes a crash for the engine's.
  class Inside {
   public:
    explicit Inside(EngineSide& engine) : engine_(engine) {
      if (engine_.depth_++ == 0) engine_.observer_.in_engine(true);
    }
    ~Inside() {
      if (--engine_.depth_ == 0) engine_.observer_.in_engine(false);
    }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;

   private:
    EngineSide& engine_;
  };

 private:
  std::optional<Failure> run(Order order);
  void add_tensors(const Instruction& instruction, Call& call) const;

  Adapter& adapter_;
  Observer& observer_;
  std::map<std::string, Handle, NameOrder> handles_;
  /// On a thread of a section: the main thread's side, whose tensors it sees too.
  const EngineSide* main_ = nullptr;
  std::vector<Handle> results_;
  int depth_ = 0;
};

}  // namespace strain::fuzz

#pragma once

#include <deque>
#include <map>
#include <memory>

#include "fuzz/engines/ggml/calls.h"
#include "fuzz/output/export/script.h"

namespace strain::fuzz::ggml {

/// A script as the nodes that the adapter makes for it, less the custom nodes that a reader does
/// not need. A whole run keeps them all, since each one changes the allocator's plan.
class Translation {
 public:
  struct Made {
    /// Before the step.
    std::vector<Node> operands;
    /// Null for a result that nothing reads and that needs no work of ggml's.
    std::vector<Node> results;
  };

  /// Throws Unsupported for a line that the adapter does not take.
  explicit Translation(const exporting::Script& script);

  const Made& of(const exporting::Step& step) const { return made_.at(&step); }
  const Written& call_of(Node node) const { return log_.calls.at(node); }
  /// How many calls, results and checks name `node`.
  int uses(Node node) const { return uses_.contains(node) ? uses_.at(node) : 0; }
  bool writes_in_place() const { return writes_in_place_; }
  /// How many nodes ggml has made, and an upper bound for the memory of all results.
  std::pair<std::size_t, std::size_t> size() const;

 private:
  Made declare(const exporting::Step& step);
  Made compute(const exporting::Step& step);
  void simplify(const exporting::Step& step);
  void fold_indices();
  void use(Node node);
  Node new_tensor(ggml_type type, const std::int64_t* ne);

  const exporting::Script& script_;
  std::unique_ptr<ggml_context, decltype(&ggml_free)> own_;
  Log log_;
  Context ctx_ = {own_.get(), &log_};
  /// By Variable::id.
  std::map<std::string, Handle> handles_;
  std::map<const exporting::Step*, Made> made_;
  std::map<Node, int> uses_;
  std::deque<Ints> indices_;
  std::deque<std::vector<std::int32_t>> narrow_indices_;
  bool writes_in_place_ = false;
  bool has_died_ = false;
};

}  // namespace strain::fuzz::ggml

#pragma once

// A finding's program as a reproducer runs it: the lines that reached the engine, up to the failing
// one, with what the model and the replay know of each tensor.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fuzz/ops/op.h"
#include "fuzz/output/export/export.h"

namespace strain::fuzz::exporting {

/// One tensor. A name that the program gives twice makes two of these.
struct Variable {
  /// A safe identifier, of lower-case letters and digits. Derive others from it with Code::fresh.
  std::string id;
  DType dtype = DType::f32;
  Shape shape;
  /// As the engine had them in the replay. For the failing line's results, the model's.
  Ints strides;
  /// Where the model has its first element.
  std::int64_t offset = 0;
  bool requires_grad = false;
  /// Made by a `tensor` line.
  bool is_declared = false;
  /// A later line or the check reads it.
  bool is_used = false;

  std::int64_t rank() const { return std::ssize(shape); }
  std::int64_t count() const { return fuzz::count(shape); }
};

std::vector<std::string> ids_of(const std::vector<Variable>& tensors);

struct Step {
  Instruction instruction;
  const Op* op = nullptr;
  Form form = Form::plain;
  std::vector<Variable> operands = {};
  /// What an in-place or `out=` form writes into.
  std::optional<Variable> destination = {};
  /// To be declared by the writer: all that a plain line gives, named in the program or not. Empty
  /// for the other forms, and for a line that is not valid.
  std::vector<Variable> results = {};
  /// As in Call: for any form, and empty if the line is not valid.
  std::vector<Meant> meant = {};
  DType compute = DType::f32;
  Answer answer = Answer::result;
  /// It is part of a whole run, so nothing should be computed before Writer::evaluate.
  bool is_deferred = false;
  /// For a `tensor` line: each element of its storage, with Strain's sentinels in the gaps.
  std::vector<Real> storage = {};
  /// A huge tensor's storage is this many zeros instead, which later steps write into.
  std::int64_t zeros = 0;

  /// The line as an adapter is given it, with `handles` for the operands and then any `out=`.
  Call call(const std::vector<Handle>& handles) const;
  /// Such handles, which each hold a Named.
  std::vector<Handle> names() const;
  Arguments args() const { return {instruction.attributes, op->defaults}; }
  const Variable& operator[](std::size_t index) const { return operands.at(index); }
  std::int64_t stored() const { return zeros + std::ssize(storage); }
  /// For a `tensor` line: the storage holds the elements in row-major order, and nothing else.
  bool is_plain() const;
};

struct Script {
  Exhibit exhibit;
  EngineInfo engine;
  /// The values of `--cpu` and `--device`, under "cpu" and "device".
  std::map<std::string, std::string> settings;
  std::vector<Step> steps = {};
  /// The deferred steps come first. In a run line by line there are none.
  std::size_t deferred = 0;
  /// What a whole run computes, and the other results of deferred steps, which it lets go first.
  std::vector<Variable> outputs = {};
  std::vector<Variable> released = {};
  /// The tensor that the finding's witness is of.
  std::optional<Variable> witness = {};
  /// See Finding::partner.
  std::optional<Variable> partner = {};
  /// Where the finding is that a call gives two values: the last step is the failing line once
  /// more, and this is what it gives.
  std::optional<Variable> repeated = {};
  /// The model's plan for the last step.
  Plan plan = {};
  /// Buffers must end at a guard page and follow a margin, as they do in Strain.
  bool needs_guard = false;
  /// New heap memory must be all ones, as it is in Strain.
  bool needs_dirty_heap = false;
  /// By a variable's id: the number of the step that makes it, and whether one computes with it.
  std::map<std::string, std::size_t> makers = {};
  std::set<std::string> operands = {};
  /// Some declared tensor requires grad.
  bool has_gradients = false;

  bool is_whole() const { return deferred > 0; }
  bool is_concurrent() const { return exhibit.finding.stage == kConcurrentLines; }
  /// One of the settings, or nothing.
  std::string flag(const std::string& key) const {
    return settings.contains(key) ? settings.at(key) : "";
  }
};

Script script_of(const Exhibit& exhibit, const ExportedEngine& engine);

}  // namespace strain::fuzz::exporting

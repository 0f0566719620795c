#include "fuzz/engines/xtensor/checks.h"

#include <algorithm>
#include <map>
#include <set>

#include "fuzz/engines/xtensor/tensor.h"

namespace strain::fuzz::xtensor {
namespace {

const Tensor& first(const Call& call) { return call.operand<Tensor>(0); }

bool names_missing_axis(const Call& call, std::string_view key) {
  const std::int64_t rank = first(call).rank();
  return std::ranges::any_of(call.arguments.ints(key),
                             [&](std::int64_t dim) { return dim < -rank || dim >= rank; });
}

bool has_bad_dim(const Call& call) { return names_missing_axis(call, "dim"); }

bool has_bad_reduced_dims(const Call& call) {
  if (has_bad_dim(call)) return true;
  const Ints dims = call.arguments.ints("dim");
  std::set<std::size_t> axes;
  for (const std::int64_t dim : dims) axes.insert(axis_of(dim, first(call).rank()));
  return axes.size() < dims.size();
}

bool has_bad_rolled_dim(const Call& call) {
  return call.arguments.ints("shifts").size() == 1 && names_missing_axis(call, "dims");
}

bool fails_to_broadcast(const Call& call) {
  const Ints& a = first(call).shape();
  const Ints& b = call.operand<Tensor>(call.operands.size() - 1).shape();
  const auto fits = [](std::int64_t x, std::int64_t y) { return x == y || x == 1 || y == 1; };
  const auto [in_a, in_b] = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(), fits);
  return in_a != a.rend() && in_b != b.rend();
}

/// xt::concatenate checks the shapes, and not the axis.
bool has_dim_to_join(const Call& call) { return !has_bad_dim(call); }

bool always(const Call& /*call*/) { return true; }

using Checks = std::map<std::string_view, bool (*)(const Call&)>;

const Checks& checks() {
  static const Checks table = [] {
    Checks all = {{"permute", always},         {"chunk", always},       {"expand", always},
                  {"squeeze", has_bad_dim},    {"cumsum", has_bad_dim}, {"cat", has_dim_to_join},
                  {"roll", has_bad_rolled_dim}};
    for (const char* op : {"sum", "prod", "mean", "amax", "amin", "var"})
      all[op] = has_bad_reduced_dims;
    for (const char* op :
         {"add", "sub", "mul", "pow", "minimum", "maximum", "eq", "ne", "lt", "le", "gt", "ge"})
      all[op] = fails_to_broadcast;
    return all;
  }();
  return table;
}

}  // namespace

std::vector<std::string_view> checking_ops() {
  std::vector<std::string_view> ops;
  for (const auto& [op, check] : checks()) ops.push_back(op);
  return ops;
}

bool breaks_checked_rule(const Call& call) {
  const auto found = checks().find(call.op);
  // With a destination, that may be what is wrong.
  return call.form == Form::plain && found != checks().end() && found->second(call);
}

}  // namespace strain::fuzz::xtensor

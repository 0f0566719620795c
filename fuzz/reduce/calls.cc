// The passes over a call's form, operands, attributes and dtypes.

#include <algorithm>
#include <array>
#include <set>

#include "fuzz/ops/table.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {
namespace {

/// From the plainest on.
constexpr std::array kPlainDTypes = {DType::f32, DType::f64, DType::f16, DType::bf16,
                                     DType::i32, DType::i64, DType::u8,  DType::boolean,
                                     DType::i16, DType::i8};

void to_plain_form(Search& search, std::size_t at) {
  const Form form = form_of(search.program()[at]);
  if (form == Form::plain) return;
  Program candidate = search.program();
  Instruction& line = candidate[at];
  // Later lines then read the new tensor under the destination's name.
  if (line.results.empty()) line.results = {form == Form::out ? line.out : line.operands[0]};
  if (form == Form::in_place) line.op.pop_back();
  line.out.clear();
  search.keeps(std::move(candidate));
}

/// Gives each use of a declared tensor in the culprit a tensor of its own, to be reduced by itself.
void unshare(Search& search) {
  for (std::size_t k = 0; k <= search.program()[search.survey().culprit].operands.size(); ++k) {
    Program candidate = search.program();
    const std::size_t at = search.survey().culprit;
    std::vector<std::string>& operands = candidate[at].operands;
    std::string& name = k < operands.size() ? operands[k] : candidate[at].out;
    const auto earlier = operands.begin() + static_cast<std::ptrdiff_t>(k);
    Declarations declarations;
    for (std::size_t before = 0; before < at; ++before) declarations.add(candidate[before], before);
    const std::optional<std::size_t> declared = declarations.of(name);
    if (!declared || std::find(operands.begin(), earlier, name) == earlier) continue;
    Instruction copy = candidate[*declared];
    name = copy.results[0] = "(copy)";
    candidate.insert(candidate.begin() + static_cast<std::ptrdiff_t>(at), copy);
    if (role_of(candidate.back()) == Role::grad && given(copy, "requires_grad") != nullptr)
      candidate.push_back({.results = {"(grad)"}, .op = "grad", .operands = {"(copy)"}});
    search.keeps(std::move(candidate));
  }
}

void drop_operands(Search& search, std::size_t at) {
  for (auto k = std::ssize(search.program()[at].operands); k-- > 0;) {
    search.keeps(at, [&](Instruction& line) { line.operands.erase(line.operands.begin() + k); });
  }
}

/// Plainer numbers to try in the place of `number`, from the plainest on.
List plainer_than(const Scalar& number) {
  if (std::holds_alternative<bool>(number)) return {};
  const Real value = real_of(number);
  List list;
  for (const std::int64_t small : {1, 0, 2, 3, -1, -2}) {
    if (value == static_cast<Real>(small) && std::holds_alternative<std::int64_t>(number))
      return list;
    list.emplace_back(small);
  }
  if (std::fabs(value) > 3 && std::fabs(value) < 0x1p30L) {
    list.emplace_back(static_cast<std::int64_t>(value / 2));
    list.emplace_back(static_cast<std::int64_t>(value - std::copysign(1.0L, value)));
  }
  return list;
}

void simplify_list(Search& search, std::size_t at, const std::string& key) {
  const auto current = [&] { return std::get<List>(*given(search.program()[at], key)); };
  const auto keeps = [&](const List& list) {
    return search.keeps(at, [&](Instruction& line) { line.set(key, list); });
  };
  if (current().empty()) keeps({std::int64_t{0}});
  for (auto k = std::ssize(current()); k-- > 0;) {
    List list = current();
    list.erase(list.begin() + k);
    if (keeps(list)) continue;
    list = current();
    for (const Scalar& item : plainer_than(list[k])) {
      list[k] = item;
      if (keeps(list)) break;
    }
  }
}

void simplify_attribute(Search& search, std::size_t at, const Attribute& attribute) {
  const std::string& key = attribute.key;
  if (search.keeps(at, [&](Instruction& line) { line.erase(key); })) return;
  if (std::holds_alternative<List>(attribute.value)) return simplify_list(search, at, key);
  std::vector<Value> choices;
  const auto add = [&](const Scalar& number) {
    for (const Scalar& each : plainer_than(number)) choices.push_back(value_of(each));
  };
  if (const auto* integer = std::get_if<std::int64_t>(&attribute.value)) add(*integer);
  if (const auto* real = std::get_if<double>(&attribute.value)) add(*real);
  if (const auto* word = std::get_if<std::string>(&attribute.value)) {
    const Op& op = *find_op(search.program()[at].op);
    for (const std::string_view each :
         std::ranges::find(op.parameters, key, &Parameter::key)->words) {
      if (each == *word) break;
      choices.emplace_back(std::string(each));
    }
  }
  for (const Value& value : choices) {
    if (search.keeps(at, [&](Instruction& line) { line.set(key, value); })) return;
  }
}

void convert(Instruction& line, DType from, DType to) {
  const Value* dtype = given(line, "dtype");
  if (is_declaration(line) && layout_of(line).dtype == from) {
    Layout layout = layout_of(line);
    const bool has_fill = given(line, "fill") != nullptr;
    const Reals values =
        count(layout.shape) <= kMostSpelledOut || !has_fill ? values_of(line) : Reals();
    layout.dtype = to;
    set_layout(line, layout);
    // A long list is read only where it must be, and shapes shrink before that is tried.
    if (!has_fill || count(layout.shape) <= 64) set_values(line, values);
    if (!is_floating(to)) line.erase("requires_grad");
  } else if (!is_declaration(line)) {
    if (dtype != nullptr && *dtype == Value(std::string(name_of(from))))
      line.set("dtype", std::string(name_of(to)));
    for (Attribute& attribute : line.attributes) {
      auto* real = std::get_if<double>(&attribute.value);
      if (real != nullptr && from == DType::f64 && is_floating(to))
        *real = static_cast<double>(clamped(*real, to));
    }
  }
}

/// Changes every tensor of the line's dtype, or all but the indices, or the one line alone.
bool keeps_as(Search& search, std::size_t at, DType to) {
  const DType from = layout_of(search.program()[at]).dtype;
  for (const bool with_indices : {true, false}) {
    Program candidate = search.program();
    std::set<std::string> indices;
    for (const Instruction& line : candidate) {
      if (!with_indices && find_op(line.op)->indexes) indices.insert(line.operands[1]);
    }
    for (Instruction& line : candidate) {
      if (line.results.empty() || !indices.contains(line.results[0])) convert(line, from, to);
    }
    if (search.keeps(std::move(candidate))) return true;
  }
  return search.keeps(at, [&](Instruction& line) { convert(line, from, to); });
}

/// One dtype for all is plainer than the plainest for some.
void unify_dtypes(Search& search) {
  for (std::size_t at = 0; at < search.program().size(); ++at) {
    if (search.is_spent()) throw Search::Spent();
    for (std::size_t other = 0; other < search.program().size(); ++other) {
      const Program& program = search.program();
      if ((search.survey().traits & bit(Trait::mixed_dtypes)) == 0) return;
      if (!is_declaration(program[at]) || !is_declaration(program[other])) continue;
      const DType to = layout_of(program[other]).dtype;
      if (to != layout_of(program[at]).dtype) keeps_as(search, at, to);
    }
  }
}

}  // namespace

void simplify_calls(Search& search) {
  unshare(search);
  for (std::size_t at = search.program().size(); at-- > 0;) {
    if (is_declaration(search.program()[at])) {
      search.keeps(at, [](Instruction& line) { line.erase("requires_grad"); });
      continue;
    }
    to_plain_form(search, at);
    drop_operands(search, at);
    for (const Attribute& attribute : Attributes(search.program()[at].attributes))
      simplify_attribute(search, at, attribute);
  }
}

void simplify_dtypes(Search& search) {
  unify_dtypes(search);
  for (std::size_t at = 0; at < search.program().size(); ++at) {
    if (!is_declaration(search.program()[at])) continue;
    const DType from = layout_of(search.program()[at]).dtype;
    for (const DType to : kPlainDTypes) {
      // An integer tensor that becomes a half may meet a bug of the halves.
      if (is_half(to) && !is_half(from)) continue;
      if (is_f8(from) && !is_floating(to)) break;
      if (to == from || keeps_as(search, at, to)) break;
    }
  }
}

}  // namespace strain::fuzz

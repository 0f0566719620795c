#include "fuzz/foreign/spelling.h"

#include <fmt/core.h>

#include "fuzz/foreign/call.h"
#include "fuzz/program/dtype.h"

namespace strain::fuzz {
namespace {

static_assert(static_cast<int>(Dialect::cpp) == STRAIN_CPP &&
              static_cast<int>(Dialect::python) == STRAIN_PYTHON);

void set_pattern(Spelling& spelling, std::string_view key, const std::string& text) {
#define STRAIN_MEMBER(name) {#name, &Spelling::name}
  static const std::map<std::string_view, std::string Spelling::*> members = {
      STRAIN_MEMBER(head),        STRAIN_MEMBER(flags),    STRAIN_MEMBER(libraries),
      STRAIN_MEMBER(refusal),     STRAIN_MEMBER(tensor),   STRAIN_MEMBER(leaf),
      STRAIN_MEMBER(grad),        STRAIN_MEMBER(elements), STRAIN_MEMBER(shape),
      STRAIN_MEMBER(strides),     STRAIN_MEMBER(address),  STRAIN_MEMBER(dtype),
      STRAIN_MEMBER(start),       STRAIN_MEMBER(end),      STRAIN_MEMBER(one_thread),
      STRAIN_MEMBER(threads),     STRAIN_MEMBER(backward), STRAIN_MEMBER(drop),
      STRAIN_MEMBER(defer),       STRAIN_MEMBER(evaluate), STRAIN_MEMBER(compile),
      STRAIN_MEMBER(clear_cache), STRAIN_MEMBER(flat),     STRAIN_MEMBER(guard)};
#undef STRAIN_MEMBER
  if (members.contains(key)) {
    spelling.*members.at(key) = text;
  } else if (const std::optional<DType> dtype = dtype_named(key)) {
    spelling.dtypes[*dtype] = text;
  } else if (key == "borrows" && (text == "true" || text == "false")) {
    spelling.borrows = text == "true";
  } else {
    throw std::runtime_error(
        fmt::format("the engine's spelling has the unknown pattern {} = '{}'", key, text));
  }
}

}  // namespace

std::optional<Spelling> read_spelling(const Table& table, Dialect dialect) {
  const StrainPattern* pattern =
      table.spelling != nullptr ? table.spelling(static_cast<std::int32_t>(dialect)) : nullptr;
  if (pattern == nullptr) return std::nullopt;
  Spelling spelling;
  for (; pattern->key != nullptr; ++pattern)
    set_pattern(spelling, pattern->key, pattern->text != nullptr ? pattern->text : "");
  return spelling;
}

std::string spell_call(const Table& table, const Call& call, Dialect dialect) {
  if (table.spell == nullptr) throw Unsupported("the engine does not spell its calls");
  std::vector<StrainVariable> variables;
  const auto add_variable = [&](const Handle& handle) {
    const auto& named = std::any_cast<const Named&>(handle);
    variables.push_back({named.name.c_str(), c_tensor_of(named.layout)});
    return StrainHandle{0};
  };
  const ForeignCall foreign(call, add_variable, dialect);
  const char* source = nullptr;
  try {
    table.check(
        table.spell(&foreign.get(), variables.data(), static_cast<std::int32_t>(dialect), &source));
  } catch (const StatusError& error) {
    if (error.kind == Failure::Kind::unsupported) throw Unsupported(error.what());
    throw;
  }
  if (source == nullptr) throw std::runtime_error("spell gives STRAIN_OK, and no source");
  return source;
}

}  // namespace strain::fuzz

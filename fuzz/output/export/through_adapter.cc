// A reproducer that calls the adapter, for an engine whose own calls Strain cannot spell.

#include <fmt/core.h>

#include "fuzz/output/export/spelled.h"

namespace strain::fuzz::exporting {
namespace {

std::string dtype_text(DType dtype) {
  return fmt::format("DType::{}", dtype == DType::boolean ? "boolean" : name_of(dtype));
}

/// "{a, b}", with what `text` gives for each item.
std::string braced(const auto& items, const auto& text) {
  std::string all;
  for (const auto& item : items) all.append(all.empty() ? "" : ", ").append(text(item));
  return "{" + all + "}";
}

/// Each has the type that the attribute had, which picks among those of a Value.
struct ValueText {
  std::string operator()(bool flag) const { return source_of(flag, Dialect::cpp); }
  std::string operator()(std::int64_t integer) const {
    return "int64_t{" + source_of(integer, Dialect::cpp) + "}";
  }
  std::string operator()(double real) const {
    return "double{" + source_of(real, Dialect::cpp) + "}";
  }
  std::string operator()(const std::string& word) const {
    return "std::string(" + quoted(word) + ")";
  }
  std::string operator()(const List& list) const {
    return "List" + braced(list, [&](const Scalar& item) { return std::visit(*this, item); });
  }
};

std::string call_of(const Step& step) {
  const auto address = [](const Variable& tensor) { return '&' + tensor.id; };
  const auto attribute = [](const Attribute& each) {
    return fmt::format("{{{}, {}}}", quoted(each.key), std::visit(ValueText(), each.value));
  };
  const auto result = [](const Meant& each) {
    return fmt::format("{{{}, {}}}", dtype_text(each.dtype), source_of(each.shape, Dialect::cpp));
  };
  std::string call =
      fmt::format("the_adapter.apply({}, Form::{}, {}, {}, {}, {}, {})", quoted(step.op->name),
                  std::array{"plain", "in_place", "out"}[static_cast<std::size_t>(step.form)],
                  braced(step.operands, address),
                  step.form == Form::out ? address(step.destination.value()) : "nullptr",
                  braced(step.instruction.attributes, attribute), braced(step.meant, result),
                  dtype_text(step.compute));
  if (step.results.empty() || step.op->max_results >= Op::kMany) return call;
  if (step.op->max_results == 3) return "strain::fuzz::all_three(" + call + ")";
  return step.op->max_results == 2 ? "strain::fuzz::both(" + call + ")" : call + ".at(0)";
}

}  // namespace

std::unique_ptr<Writer> make_writer_through_adapter(const Script& script, Code& code) {
  const std::string settings = braced(script.settings, [](const auto& each) {
    return fmt::format("{{{}, {}}}", quoted(each.first), quoted(each.second));
  });
  Spelling spelling;
  spelling.head = R"(// ADAPTER is the sources and libraries of the adapter and its engine.
#include <strain/fuzz/driver.h>

using strain::fuzz::DType, strain::fuzz::Form, strain::fuzz::List;)";
  spelling.flags = R"(-std=c++20 -I"$STRAIN/include")";
  spelling.libraries = R"(-L"$STRAIN/lib" -Wl,--start-group $ADAPTER -lstrain_harness )"
                       "-lstrain_programs -lstrain_foreign -Wl,--end-group -lfmt -ldl -pthread";
  spelling.refusal = "strain::fuzz::Refusal";
  for (const DType dtype : kDTypes) spelling.dtypes[dtype] = dtype_text(dtype);
  const std::string wrap = "the_adapter.wrap({$data, $count, {$dtype, $shape, $strides, $offset}";
  spelling.tensor = wrap + "})";
  spelling.leaf = wrap + ", /*requires_grad=*/true})";
  spelling.grad = "the_adapter.grad($x)";
  spelling.elements = "the_adapter.elements<$type>($x)";
  spelling.shape = "the_adapter.layout($x).shape";
  spelling.strides = "the_adapter.layout($x).strides";
  spelling.address = "the_adapter.address($x)";
  spelling.dtype = "the_adapter.dtype($x)";
  spelling.start = "strain::fuzz::Driver the_adapter";
  if (!script.settings.empty())
    spelling.start += "(std::map<std::string, std::string>" + settings + ")";
  spelling.one_thread = spelling.threads = "the_adapter.set_threads($count)";
  spelling.backward = "the_adapter.backward($x, $cotangent, /*retain_graph=*/$retain)";
  spelling.clear_cache = "the_adapter.clear_cache()";
  spelling.drop = "$x.reset()";
  spelling.defer = "the_adapter.defer()";
  spelling.evaluate = "the_adapter.evaluate($outputs)";
  return make_spelled_writer(script, code, std::move(spelling), call_of);
}

}  // namespace strain::fuzz::exporting

#include "fuzz/output/export/huge_steps.h"

#include "fuzz/ops/huge.h"
#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz::exporting {
namespace {

Variable variable_for(std::string id, const Layout& layout) {
  return {std::move(id), layout.dtype, layout.shape, layout.strides, layout.offset};
}

Step& add(std::vector<Step>& steps, const char* op, Attributes attributes,
          std::vector<Variable> operands, const Variable& result) {
  Step& step = steps.emplace_back(Step{
      .instruction = {.op = op, .operands = ids_of(operands), .attributes = std::move(attributes)},
      .op = find_op(op),
      .operands = std::move(operands),
      .meant = {{result.dtype, result.shape}},
      .compute = result.dtype});
  step.form = form_of(step.instruction);
  if (step.form == Form::plain) {
    step.results = {result};
    step.instruction.results = {result.id};
  } else {
    step.destination = result;
  }
  return step;
}

}  // namespace

Variable spread_out(Step declaration, std::vector<Step>& steps, Identifiers& names) {
  const Arguments args = declaration.args();
  const std::int64_t lead = args.integer("lead");
  const Layout whole = huge_layout(declared_layout(args), args.integer("gap"), lead);
  const auto elements = static_cast<std::int64_t>(extent(whole.shape, whole.strides, whole.offset));
  Variable flat = variable_for(names.fresh("zeros"), {whole.dtype, {elements}, {1}});
  flat.is_declared = true;
  add(steps, "tensor",
      {{"dtype", std::string(name_of(whole.dtype))}, {"shape", list_of({elements})}}, {}, flat)
      .zeros = elements;
  const auto view = [&](const char* hint, const Layout& layout) {
    Variable made = variable_for(names.fresh(hint), layout);
    add(steps, "as_strided", find_op("as_strided")->to_show_layout(layout), {flat}, made);
    return made;
  };
  const Variable part = view(lead > 0 ? "rows" : "huge", without_lead(whole, lead));
  add(steps, "copy_", {}, {part, declaration.results[0]}, part);
  return lead > 0 ? view("huge", whole) : part;
}

void lengthen_result(Step& step, std::int64_t lead) {
  step.results[0].shape[0] += lead;
  step.meant[0].shape[0] += lead;
}

Variable take_last_rows(std::vector<Step>& steps, std::int64_t lead, Identifiers& names) {
  const Variable whole = steps.back().results[0];
  Variable rows = variable_for(names.fresh("rows"),
                               without_lead({whole.dtype, whole.shape, whole.strides}, lead));
  add(steps, "narrow", find_op("narrow")->to_show_range(0, lead, rows.shape[0]), {whole}, rows);
  return rows;
}

}  // namespace strain::fuzz::exporting

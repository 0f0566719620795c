#include "fuzz/generator/generator.h"

#include "fuzz/generator/lines.h"
#include "fuzz/generator/motifs.h"
#include "fuzz/generator/proposal.h"
#include "fuzz/generator/sections.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// A line with `lead=` takes as long as thousands of other programs.
Reach draw_reach(const Vocabulary& vocabulary, const Theme& theme, Random& random) {
  if (!vocabulary.engine().contract.takes_huge_tensors || theme.gradients ||
      theme.scale == Scale::plain)
    return Reach::near;
  if (vocabulary.allows_lead() && random.below(1000) == 0) return Reach::lead;
  return random.percent(3) ? Reach::gap : Reach::near;
}

/// For a theme under which most drafts are over the budget.
void insist(Builder& builder, const Op& op) {
  for (int attempt = 0; attempt < 3 && !propose(builder, op); ++attempt) {
  }
}

/// Now and then a derivative stands for its op, or an op for a derivative. Null if there is no
/// lead.
const Op* draw_lead(const Vocabulary& vocabulary, const Leads& leads, Random& random) {
  const std::optional<int> index = leads.draw_op(random);
  // An engine's stray write can reach the leads.
  if (!index || static_cast<std::size_t>(*index) >= op_table().size()) return nullptr;
  const Op* op = &op_table()[*index];
  if (random.percent(20) && !op->derives.empty()) {
    op = find_op(op->derives);
  } else if (random.percent(15) && op->derives.empty()) {
    const std::string name = (random.percent(50) ? "jvp_" : "hvp_") + std::string(op->name);
    const Op* derivative = find_op(name);
    if (derivative != nullptr && vocabulary.has(*derivative)) op = derivative;
  }
  return vocabulary.has(*op) ? op : nullptr;
}

}  // namespace

Theme draw_theme(const Vocabulary& vocabulary, Random& random) {
  Theme theme = Theme::draw(random, vocabulary.engine().gradients);
  while (!vocabulary.has(theme.dtype)) theme = Theme::draw(random, vocabulary.engine().gradients);
  theme.is_for_compiler = vocabulary.engine().runs_only_whole;
  // A compiler writes its own vector code for each program.
  if (theme.is_for_compiler && theme.scale == Scale::tiny && random.percent(25))
    theme.scale = Scale::vector;
  if (!vocabulary.derivatives().empty() && !theme.gradients && kFloats.has(theme.dtype) &&
      !theme.is_big() && !vocabulary.is_only_concurrent() && random.percent(20)) {
    theme.family = Family::derivatives;
    // One NaN leaves nothing of a derivative to judge.
    if (random.percent(85)) theme.wildness = 0;
  }
  return theme;
}

Program generate(const Vocabulary& vocabulary, const Theme& theme, Random& random) {
  Builder builder(vocabulary, theme, random);
  const bool is_large = theme.scale == Scale::large || theme.scale == Scale::tiled;
  if (random.percent(is_large ? 50 : 4)) propose(builder, statement_for(Role::threads));
  if (theme.scale == Scale::tiled) {
    const Op* op = vocabulary.draw(random, [](const Op& each) { return each.multiplies; });
    if (op != nullptr && !vocabulary.is_only_concurrent()) insist(builder, *op);
    return finish(builder);
  }
  if (vocabulary.engine().contract.calls_concurrently && theme.family != Family::derivatives &&
      (vocabulary.is_only_concurrent() || random.percent(1))) {
    add_lines(builder, random.pick({0, 0, 1, 2}));
    add_section(builder, [&](std::int64_t lines) { add_lines(builder, lines); });
    if (random.percent(25)) add_lines(builder, 1);
  } else if (const Reach reach = draw_reach(vocabulary, theme, random); reach != Reach::near) {
    for (int attempt = 0; attempt < 20; ++attempt) {
      if (propose(builder, *random.among(vocabulary.ops()), {.is_plain = true, .reach = reach}))
        break;
    }
  } else if (theme.is_for_compiler && !is_large && theme.family != Family::derivatives &&
             random.percent(55)) {
    add_motif(builder);
  } else {
    add_lines(builder, theme.is_big() ? random.between(1, 2) : random.between(1, 7));
  }
  if (random.percent(10)) add_broken_line(builder);
  return finish(builder);
}

Program generate(const Vocabulary& vocabulary, Random& random) {
  Program program;
  for (int attempt = 0; attempt < 100 && !computes(program); ++attempt)
    program = generate(vocabulary, draw_theme(vocabulary, random), random);
  return program;
}

Program follow_lead(const Vocabulary& vocabulary, const Leads& leads, Random& random) {
  const bool is_for_size = random.percent(15);
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Op* op = is_for_size && random.percent(50) ? random.among(vocabulary.ops())
                                                     : draw_lead(vocabulary, leads, random);
    if (op == nullptr) break;
    Theme theme = draw_theme(vocabulary, random);
    if (is_for_size) {
      // Code that many ops share is put down to the first that runs it.
      theme.length = leads.draw_size(
          (random.percent(80) ? op : random.among(vocabulary.ops()))->index, random);
      if (theme.length == 0) continue;
      theme.scale = Scale::vector;
    }
    if (op->family == Family::derivatives) {
      if (theme.is_big() || is_for_size) continue;
      theme.gradients = false;
      if (random.percent(85)) theme.wildness = 0;
    }
    if (theme.scale == Scale::tiled && !op->multiplies) continue;
    theme.gradients = theme.gradients && theme.length < 4096;
    Builder builder(vocabulary, theme, random);
    if (random.percent(is_for_size || theme.is_big() ? 25 : 2))
      propose(builder, statement_for(Role::threads));
    propose(builder, *op, {.is_broken = !theme.is_big() && !is_for_size && random.percent(8)});
    if (Program program = finish(builder); computes(program)) return program;
  }
  return generate(vocabulary, random);
}

}  // namespace strain::fuzz

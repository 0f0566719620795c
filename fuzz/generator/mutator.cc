#include "fuzz/generator/mutator.h"

#include <algorithm>
#include <array>
#include <set>

#include "fuzz/generator/generator.h"
#include "fuzz/generator/lines.h"
#include "fuzz/generator/proposal.h"
#include "fuzz/model/fill.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/name.h"

namespace strain::fuzz {
namespace {

/// Copies a parent's lines into a builder, under the builder's names.
class Copier {
 public:
  explicit Copier(Builder& builder) : builder_(builder) {}

  void copy(std::span<const Instruction> lines) {
    for (const Instruction& line : lines) copy(line);
  }

  void copy(const Instruction& old) {
    Instruction line{
        .op = old.op, .operands = old.operands, .attributes = old.attributes, .thread = old.thread};
    for (std::string& name : line.operands) name = renamed_[name];
    if (!old.out.empty()) line.out = renamed_[old.out];
    if (line.out.empty() && !old.out.empty()) return;
    for (const std::string& name : old.results) renamed_.erase(name);
    if (old.comment == kBroken) {
      // Otherwise the corpus would fill with broken programs, each of which reaches a new message.
      if (builder_.random().percent(25)) builder_.add_broken(std::move(line));
    } else if (const Instruction* added = builder_.add(std::move(line))) {
      for (std::size_t k = 0; k < std::min(old.results.size(), added->results.size()); ++k) {
        renamed_[old.results[k]] = added->results[k];
      }
    }
  }

  /// Lets the builder's newest tensor stand for the first result of `old`.
  void substitute(const Instruction& old) {
    if (!old.results.empty() && !builder_.names().empty())
      renamed_[old.results[0]] = builder_.names().back();
  }

  /// Copies `old`, or for a `tensor` line takes one of the builder's own that is like it.
  void graft(const Instruction& old) {
    if (role_of(old) == Role::create && !old.results.empty()) {
      const Arguments args = arguments_of(old);
      for (const std::string& name : builder_.names()) {
        const Tensor& tensor = *builder_.scope().find(name);
        if (tensor.rank() != std::ssize(args.ints("shape")) ||
            tensor.dtype != args.dtype("dtype") ||
            !builder_.random().percent(tensor.shape == args.ints("shape") ? 70 : 15)) {
          continue;
        }
        renamed_[old.results[0]] = name;
        return;
      }
    }
    copy(old);
  }

 private:
  Builder& builder_;
  std::map<std::string, std::string, NameOrder> renamed_;
};

/// A parent without its final backward, which `finish` draws anew.
struct Parent {
  Program lines;
  Theme theme;
  std::vector<std::size_t> tensors = {};
  std::int64_t elements = 0;

  Parent(Program program, const Vocabulary& vocabulary, Random& random)
      : lines(std::move(program)), theme(Theme::draw(random, false)) {
    // Starting threads takes as long as several other programs do.
    if (has_threads(lines) && random.percent(75)) lines = without_threads(std::move(lines));
    while (!lines.empty() && is_of_gradients(role_of(lines.back()))) {
      lines.pop_back();
    }
    theme.is_for_compiler = vocabulary.engine().runs_only_whole;
    Wide largest = 0;
    for (std::size_t at = 0; at < lines.size(); ++at) {
      if (role_of(lines[at]) != Role::create) continue;
      lines[at].erase("lead");
      const Arguments args = arguments_of(lines[at]);
      const Shape shape = args.ints("shape");
      if (std::any_of(shape.begin(), shape.end(),
                      [](std::int64_t size) { return size < 0 || size > INT32_MAX; }))
        continue;
      if (tensors.empty()) theme.dtype = args.dtype("dtype");
      theme.gradients =
          theme.gradients || (args.flag("requires_grad") && vocabulary.engine().gradients);
      largest = std::max(largest, wide_count(shape));
      if (wide_count(shape) > INT32_MAX) continue;
      tensors.push_back(at);
      elements += count(shape);
    }
    theme.scale = Scale::vector;
    if (largest > theme.max_elements()) theme.scale = Scale::blocked;
    if (largest > theme.max_elements()) theme.scale = Scale::large;
    if (largest < 60 && random.percent(75)) theme.scale = Scale::tiny;
  }

  std::size_t cut(Random& random) const { return random.below(std::ssize(lines) + 1); }
  /// Or else the last line.
  std::size_t computing_line(Random& random) const {
    std::size_t at = random.below(std::ssize(lines));
    while (at + 1 < lines.size() && role_of(lines[at]) != Role::compute) ++at;
    return at;
  }
  std::span<const Instruction> before(std::size_t at) const { return std::span(lines).first(at); }
  std::span<const Instruction> from(std::size_t at) const {
    return std::span(lines).subspan(std::min(at, lines.size()));
  }
};

void append_lines(Parent& parent, Builder& builder) {
  Copier(builder).copy(parent.before(builder.random().percent(50) ? parent.lines.size()
                                                                  : parent.cut(builder.random())));
  add_lines(builder, builder.random().between(1, 4));
}

/// The lines after the new one see what it wrote, and may read its result in place of an older one.
void insert_line(Parent& parent, Builder& builder) {
  const std::size_t at = parent.cut(builder.random());
  Copier copier(builder);
  copier.copy(parent.before(at));
  add_lines(builder, 1);
  if (at > 0 && builder.random().percent(50)) copier.substitute(parent.lines[at - 1]);
  copier.copy(parent.from(at));
}

/// The same op with other operands, attributes and form.
void redraft_line(Parent& parent, Builder& builder) {
  const std::size_t at = parent.computing_line(builder.random());
  Copier copier(builder);
  copier.copy(parent.before(at));
  const Op& op = *find_op(parent.lines[at].op);
  if (op.role == Role::compute && propose(builder, op)) copier.substitute(parent.lines[at]);
  copier.copy(parent.from(at + 1));
}

bool takes_the_same(const Op& one, const Op& other) {
  const auto signature = [](const Op& op) {
    return std::tie(op.family, op.min_operands, op.max_operands, op.scalar_operand, op.max_results);
  };
  const auto are_alike = [](const Parameter& a, const Parameter& b) {
    return std::tie(a.key, a.type, a.required, a.words) ==
           std::tie(b.key, b.type, b.required, b.words);
  };
  return signature(one) == signature(other) &&
         std::ranges::equal(one.parameters, other.parameters, are_alike);
}

/// Another op on the same operands, since kindred ops choose their paths alike.
void change_op(Parent& parent, Builder& builder) {
  Instruction& line = parent.lines[parent.computing_line(builder.random())];
  const Op& old = *find_op(line.op);
  std::vector<const Op*> kin;
  for (const Op* op : builder.vocabulary().ops()) {
    if (op != &old && takes_the_same(*op, old)) kin.push_back(op);
  }
  if (kin.empty()) return redraft_line(parent, builder);
  line.op = std::string(builder.random().among(kin)->name) + (line.op.ends_with('_') ? "_" : "");
  Copier(builder).copy(parent.lines);
}

/// A rare path forward mostly has one of its own backward.
void require_gradients(Parent& parent, Builder& builder) {
  if (!builder.vocabulary().engine().gradients || parent.theme.gradients) return;
  for (const std::size_t at : parent.tensors) {
    Instruction& tensor = parent.lines[at];
    const std::optional<Plan> plan = builder.judge(tensor);
    if (!plan || !plan->has_result()) continue;
    const Layout& layout = plan->declared;
    if (kFloats.has(layout.dtype) && !repeats(strided_positions(layout.shape, layout.strides, 0)))
      tensor.set("requires_grad", true);
  }
  for (Instruction& line : parent.lines) line.out.clear();
  Copier(builder).copy(parent.lines);
}

void break_line(Parent& parent, Builder& builder) {
  const std::size_t at = parent.cut(builder.random());
  Copier copier(builder);
  copier.copy(parent.before(at));
  add_broken_line(builder);
  copier.copy(parent.from(at));
}

void remove_line(Parent& parent, Builder& builder) {
  parent.lines.erase(parent.lines.begin() + builder.random().below(std::ssize(parent.lines)));
  append_lines(parent, builder);
}

void change_layouts(Parent& parent, Builder& builder) {
  Random& random = builder.random();
  for (std::int64_t changes = random.between(1, 3); changes > 0; --changes) {
    Instruction& tensor = parent.lines[random.among(parent.tensors)];
    const Shape shape = arguments_of(tensor).ints("shape");
    set_placement(draw_placement(random, shape, !arguments_of(tensor).flag("requires_grad")), shape,
                  tensor);
  }
  Copier(builder).copy(parent.lines);
}

bool holds_indices(const Arguments& tensor) {
  return tensor.has("high") && !is_floating(tensor.dtype("dtype"));
}

void redraw_data(const Theme& theme, Random& random, Instruction& tensor) {
  const Arguments args = arguments_of(tensor);
  // Indices stay in range, and a matrix that must be regular stays so.
  if (holds_indices(args) || (args.has("fill") && is_structured(args.word("fill"))))
    return tensor.set("seed", random.below(1000));
  theme.draw_data(random, args.dtype("dtype"), count(args.ints("shape")), tensor);
}

void change_values(Parent& parent, Builder& builder) {
  Random& random = builder.random();
  for (std::int64_t changes = random.between(1, 3); changes > 0; --changes) {
    redraw_data(parent.theme, random, parent.lines[random.among(parent.tensors)]);
  }
  Copier(builder).copy(parent.lines);
}

void change_dtype(Parent& parent, Builder& builder) {
  Random& random = builder.random();
  const DType to = builder.vocabulary().draw_dtype(random);
  for (const std::size_t at : parent.tensors) {
    Instruction& tensor = parent.lines[at];
    if (arguments_of(tensor).dtype("dtype") != parent.theme.dtype ||
        holds_indices(arguments_of(tensor)))
      continue;
    tensor.set("dtype", std::string(name_of(to)));
    if (!kFloats.has(to)) tensor.erase("requires_grad");
    if (to == DType::boolean) tensor.erase("high");
    if (!arguments_of(tensor).has("fill")) redraw_data(parent.theme, random, tensor);
  }
  Copier(builder).copy(parent.lines);
}

/// Every dim of one size gets another, so that the tensors still fit each other.
void change_size(Parent& parent, Builder& builder) {
  Random& random = builder.random();
  Shape sizes = arguments_of(parent.lines[random.among(parent.tensors)]).ints("shape");
  const std::int64_t from = sizes.empty() ? 1 : random.among(sizes);
  const std::int64_t to = parent.theme.size(random);
  for (const std::size_t at : parent.tensors) {
    Instruction& tensor = parent.lines[at];
    Shape shape = arguments_of(tensor).ints("shape");
    if (arguments_of(tensor).maybe_integer("high") == from && to > 0) tensor.set("high", to);
    if (std::find(shape.begin(), shape.end(), from) == shape.end()) continue;
    std::replace(shape.begin(), shape.end(), from, to);
    if (wide_count(shape) > parent.theme.max_elements()) continue;
    tensor.set("shape", list_of(shape));
    set_placement(draw_placement(random, shape, false), shape, tensor);
    if (!arguments_of(tensor).has("fill")) redraw_data(parent.theme, random, tensor);
  }
  Copier(builder).copy(parent.lines);
}

struct Mutator {
  void (*apply)(Parent&, Builder&);
  int weight;
};

/// In a hundred. An engine has a copy of most kernels for each dtype, so on libtorch a new dtype
/// reaches new code five to ten times as often as any other change.
constexpr std::array<Mutator, 11> kMutators = {{{append_lines, 5},
                                                {insert_line, 3},
                                                {redraft_line, 8},
                                                {break_line, 7},
                                                {remove_line, 3},
                                                {change_layouts, 5},
                                                {change_values, 5},
                                                {change_dtype, 34},
                                                {change_size, 10},
                                                {change_op, 12},
                                                {require_gradients, 8}}};

/// A child takes about as long as its parent, and mostly runs the same lines again. So the slower a
/// parent, the fewer its children, or it would take the campaign's time from new programs.
bool is_worth_a_child(const Parent& parent, Random& random) {
  constexpr std::int64_t kUsualLines = 7;
  constexpr std::int64_t kUsualElements = 100;
  const std::int64_t elements = std::clamp(parent.elements, kUsualElements, 12 * kUsualElements);
  return !parent.tensors.empty() && random.below(std::ssize(parent.lines)) < kUsualLines &&
         random.below(elements) < kUsualElements;
}

}  // namespace

Program redraw_all_data(Program program, const Vocabulary& vocabulary, Random& random) {
  std::set<std::string> indices;
  for (const Instruction& line : program) {
    if (find_op(line.op)->indexes) indices.insert(line.operands.at(1));
    if (find_op(line.op)->counts) indices.insert(line.operands.back());
  }
  const Parent parent(program, vocabulary, random);
  Theme theme = parent.theme;
  theme.wildness = random.pick({0, 0, 25, 60, 100});
  for (const std::size_t at : parent.tensors) {
    Instruction& tensor = program[at];
    if (!indices.contains(tensor.results.at(0)) || holds_indices(arguments_of(tensor)))
      redraw_data(theme, random, tensor);
  }
  return program;
}

Program mutate(Program parent, const Vocabulary& vocabulary, Random& random) {
  Parent changed(std::move(parent), vocabulary, random);
  if (!is_worth_a_child(changed, random) || random.percent(10)) return generate(vocabulary, random);
  Builder builder(vocabulary, changed.theme, random);
  std::int64_t roll = random.below(100);
  for (const Mutator& mutator : kMutators) {
    roll -= mutator.weight;
    if (roll >= 0) continue;
    mutator.apply(changed, builder);
    break;
  }
  Program child = finish(builder);
  return computes(child) ? child : generate(vocabulary, random);
}

Program cross(const Program& first, const Program& second, const Vocabulary& vocabulary,
              Random& random) {
  const Parent head(first, vocabulary, random);
  const Parent tail(second, vocabulary, random);
  if (!is_worth_a_child(head, random)) return generate(vocabulary, random);
  Theme theme = head.theme;
  theme.gradients = theme.gradients || tail.theme.gradients;
  Builder builder(vocabulary, theme, random);
  Copier(builder).copy(head.before(head.cut(random)));
  Copier copier(builder);
  for (const Instruction& line : tail.before(tail.cut(random))) copier.graft(line);
  Program child = finish(builder);
  return computes(child) ? child : generate(vocabulary, random);
}

}  // namespace strain::fuzz

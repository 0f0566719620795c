#pragma once

// The mappings call ggml through `GGML`, which also writes each call down while a reproducer is
// made.

#include <ggml.h>

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

/// `GGML(add)` is ggml_add, with a Context for its first argument.
#define GGML(name) Function("ggml_" #name, ggml_##name)

namespace strain::fuzz::ggml {

using Node = ggml_tensor*;
using Nodes = std::vector<Node>;

/// A tensor, or the source text of anything else.
using Argument = std::variant<Node, std::string>;

inline Argument argument(Node a) { return a; }
Argument argument(std::integral auto value) { return std::to_string(value); }
Argument argument(float value);
Argument argument(ggml_type type);
Argument argument(ggml_op_pool op);
Argument argument(ggml_sort_order order);
Argument argument(ggml_tri_type type);

/// The call that made a node. A custom node has its sources for arguments.
struct Written {
  std::string function;
  /// Those after the context.
  std::vector<Argument> arguments;
  ggml_custom_op_t kernel = nullptr;
};

struct Log {
  /// ggml died in the call that `node` stands for.
  struct Died {
    Node node;
  };

  /// Gives what `make` does. A call of a family such as ggml_view_4d is written as its shortest
  /// member that makes the same node. Throws Died.
  Node add(ggml_context* ctx, Written call, const std::function<Node()>& make);

  std::map<Node, Written> calls;
};

struct Context {
  ggml_context* own;
  /// Null unless a reproducer is being made.
  Log* log = nullptr;
};

template <typename... Parameters>
class Function {
 public:
  Function(const char* name, Node (*function)(ggml_context*, Parameters...))
      : name_(name), function_(function) {}

  Node operator()(Context ctx, Parameters... values) const {
    if (ctx.log == nullptr) return function_(ctx.own, values...);
    return ctx.log->add(ctx.own, {name_, {argument(values)...}},
                        [&] { return function_(ctx.own, values...); });
  }

 private:
  const char* name_;
  Node (*function_)(ggml_context*, Parameters...);
};

}  // namespace strain::fuzz::ggml

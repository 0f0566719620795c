#include "fuzz/engines/ggml/calls.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <csetjmp>
#include <csignal>

namespace strain::fuzz::ggml {
namespace {

sigjmp_buf before_call;

/// Null if ggml dies, as it may while it makes a node. This process only writes one reproducer, so
/// what that leaves behind does no harm.
Node survived(const std::function<Node()>& make) {
  const auto handle_deaths = [](void (*handler)(int)) {
    for (const int signal : {SIGABRT, SIGFPE, SIGSEGV}) std::signal(signal, handler);
  };
  // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): a signal cannot throw.
  handle_deaths([](int /*signal*/) { siglongjmp(before_call, 1); });
  Node node = nullptr;
  if (sigsetjmp(before_call, 1) == 0) node = make();
  handle_deaths(SIG_DFL);
  return node;
}

void shorten(Written& call, Node node) {
  const bool is_view = call.function == "ggml_view_4d";
  if (!is_view && call.function != "ggml_reshape_4d" && call.function != "ggml_new_tensor_4d")
    return;
  // A view of fewer dims is the same tensor, if the strides that it leaves out are the dense ones.
  int dims = GGML_MAX_DIMS;
  while (dims > 1 && node->ne[dims - 1] == 1 &&
         node->nb[dims - 1] == node->nb[dims - 2] * node->ne[dims - 2])
    --dims;
  call.function.rbegin()[1] = static_cast<char>('0' + dims);
  // One argument comes before the four sizes. A view then has three strides and an offset.
  const auto sizes = call.arguments.begin() + 1;
  if (is_view) call.arguments.erase(sizes + GGML_MAX_DIMS + dims - 1, call.arguments.end() - 1);
  call.arguments.erase(sizes + dims, sizes + GGML_MAX_DIMS);
}

}  // namespace

Node Log::add(ggml_context* ctx, Written call, const std::function<Node()>& make) {
  Node node = survived(make);
  if (node == nullptr) {
    node = ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1);
    calls[node] = std::move(call);
    throw Died{node};
  }
  shorten(call, node);
  calls.try_emplace(node, std::move(call));
  return node;
}

Argument argument(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  if (value == 0 && std::signbit(value)) return "-0.0f";
  const std::string text = fmt::format("{}", value);
  if (text.find_first_of(".e") != std::string::npos) return text + "f";
  return std::abs(value) < 0x1p24F ? text : text + ".0f";
}

Argument argument(ggml_type type) {
  std::string name = ggml_type_name(type);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return std::string("GGML_TYPE_") + name;
}

Argument argument(ggml_op_pool op) {
  return std::array{"GGML_OP_POOL_MAX", "GGML_OP_POOL_AVG"}[op];
}

Argument argument(ggml_sort_order order) {
  return std::array{"GGML_SORT_ORDER_ASC", "GGML_SORT_ORDER_DESC"}[order];
}

Argument argument(ggml_tri_type type) {
  return std::string("GGML_TRI_TYPE_") +
         std::array{"UPPER_DIAG", "UPPER", "LOWER_DIAG", "LOWER"}[type];
}

}  // namespace strain::fuzz::ggml

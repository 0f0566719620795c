#include "fuzz/engines/libtorch/writer.h"

#include <fmt/core.h>

#include "fuzz/engines/libtorch/capability.h"
#include "fuzz/program/derivative.h"

namespace strain::fuzz::libtorch {
namespace {

using exporting::quoted;

constexpr std::string_view kElements = R"(
template <typename T>
std::vector<T> elements_of(const at::Tensor& tensor) {
  at::Tensor dense = tensor.detach().cpu().to(c10::CppTypeToScalarType<T>::value).contiguous();
  return {dense.data_ptr<T>(), dense.data_ptr<T>() + dense.numel()};
})";

constexpr std::string_view kGuarded = R"(
def before_guard_page(values, filler):
    """A copy that ends just before a page that cannot be touched, and follows `filler`."""
    page, item = mmap.PAGESIZE, values.element_size()
    size = (values.numel() * item + 64 + page - 1) // page * page
    pages = mmap.mmap(-1, size + 2 * page)
    usable = torch.frombuffer(pages, dtype=values.dtype, offset=page, count=size // item)
    for guard in (usable.data_ptr() - page, usable.data_ptr() + size):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), page, 0)
    usable.fill_(filler)
    if values.numel() == 0:
        return values
    start = page + size - values.numel() * item
    return torch.frombuffer(pages, dtype=values.dtype, offset=start, count=values.numel()).copy_(values))";

constexpr std::string_view kTangentInCpp = R"(
template <typename Function>
at::Tensor tangent_of(Function function, const at::Tensor& x, const at::Tensor& direction) {
  const uint64_t level = torch::autograd::ForwardADLevel::get_next_idx();
  const auto [y, tangent] = at::_unpack_dual(function(at::_make_dual(x, direction, level)), level);
  at::Tensor result = tangent.defined() ? tangent.clone() : at::zeros_like(y);
  torch::autograd::ForwardADLevel::release_idx(level);
  return result;
})";

constexpr std::string_view kTangentInPython = R"(
def tangent_of(function, x, direction):
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        y, tangent = forward.unpack_dual(function(forward.make_dual(x, direction)))
        return torch.zeros_like(y) if tangent is None else tangent.clone())";

constexpr std::string_view kGradientInCpp = R"(
at::Tensor gradient_of(const at::Tensor& y, const at::Tensor& x, const at::Tensor& cotangent) {
  if (!y.requires_grad()) return at::zeros_like(x);
  at::Tensor found = torch::autograd::grad({y}, {x}, {cotangent}, true, /*create_graph=*/true, true)[0];
  return found.defined() ? found : at::zeros_like(x);
})";

constexpr std::string_view kGradientInPython = R"(
def gradient_of(y, x, cotangent):
    if not y.requires_grad:
        return torch.zeros_like(x)
    (found,) = torch.autograd.grad(y, x, cotangent, create_graph=True, allow_unused=True)
    return torch.zeros_like(x) if found is None else found)";

const exporting::Exporter kInCpp("libtorch", Dialect::cpp, exporting::make_writer<EagerWriter>);
const exporting::Exporter kInPython("libtorch", Dialect::python,
                                    exporting::make_writer<EagerWriter>);

}  // namespace

exporting::Build EagerWriter::build() const {
  // The headers of 1.x do not compile as C++20, which later ones need.
  const bool is_old = script.engine.version.starts_with("1.");
  return {
      .flags = fmt::format("-std=c++{} -I\"$PREFIX/include\"", is_old ? 17 : 20),
      .libraries = fmt::format("-L\"$PREFIX/lib\" -Wl,-rpath,\"$PREFIX/lib\" {}-ltorch_cpu -lc10",
                               is_on_gpu() ? "-Wl,--no-as-needed -ltorch_cuda " : ""),
      .internal_mark = "INTERNAL ASSERT FAILED"};
}

void EagerWriter::begin() {
  for (const auto& [name, value] : environment_for(script.flag("cpu"))) {
    if (code.is_python()) {
      // MKL may read its variable as it loads.
      code.preface("import os");
      code.preface(fmt::format("os.environ[\"{}\"] = {}", name, quoted(value)));
    } else {
      code.include("<cstdlib>");
      code.statement(fmt::format("setenv(\"{}\", {}, 1)", name, quoted(value)));
    }
  }
  code.include(code.is_python() ? "torch" : "<ATen/core/Tensor.h>");
}

void EagerWriter::set_threads(int count) {
  if (!code.is_python()) code.include("<ATen/Parallel.h>");
  code.statement(fmt::format("{}set_num_threads({})", code.is_python() ? "torch." : "at::", count));
}

void EagerWriter::assign(std::string_view id, std::string_view value) {
  code.declare(id, value, "at::Tensor");
}

std::string EagerWriter::flat_in_python(const Step& step) {
  const DType dtype = step.results[0].dtype;
  if (step.zeros > 0)
    return fmt::format("torch.frombuffer({}, dtype={})", sparse_memory(step),
                       text_of(dtype, api()));
  std::string flat = fmt::format("torch.tensor({}, dtype={})", literal(step.storage, dtype, code),
                                 text_of(dtype, api()));
  // Only a tensor over foreign memory has a storage that cannot be resized, as in Strain.
  if (script.exhibit.finding.detail("got").find("not resizable") != std::string_view::npos)
    return fmt::format("torch.from_dlpack({})", flat);
  if (!script.needs_guard || is_on_gpu()) return flat;
  for (const char* module : {"ctypes", "mmap"}) code.include(module);
  code.define(kGuarded);
  return fmt::format("before_guard_page({}, {})", flat,
                     literal(is_floating(dtype) ? NAN : 123, dtype, code));
}

void EagerWriter::declare(const Step& step) {
  const Variable& tensor = step.results[0];
  const std::string shape = text_of(tensor.shape, api());
  const std::string strides = text_of(tensor.strides, api());
  bool needs_layout = !step.is_plain() || tensor.rank() != 1;
  std::string value;
  if (code.is_python()) {
    value = flat_in_python(step);
  } else {
    const std::string pointer = buffer(step, tensor.dtype == DType::f16    ? "at::Half"
                                             : tensor.dtype == DType::bf16 ? "at::BFloat16"
                                                                           : "");
    const bool is_direct = tensor.offset == 0 && !is_on_gpu();
    code.include("<ATen/ops/from_blob.h>");
    value = fmt::format("at::from_blob({}, {}, {})", pointer,
                        !is_direct        ? fmt::format("{{{}}}", step.stored())
                        : step.is_plain() ? shape
                                          : shape + ", " + strides,
                        text_of(tensor.dtype, api()));
    needs_layout = needs_layout && !is_direct;
  }
  if (is_on_gpu()) value += fmt::format(".to({})", quoted(script.flag("device")));
  if (needs_layout) {
    value += step.is_plain() && tensor.count() > 0
                 ? fmt::format(".view({})", shape)
                 : fmt::format(".as_strided({}, {}, {})", shape, strides, tensor.offset);
    // Autograd treats a view otherwise than a base.
    if (script.has_gradients) value += ".detach()";
  }
  assign(tensor.id, tensor.requires_grad ? value + ".requires_grad_()" : value);
}

std::string EagerWriter::call_text(const Call& line) {
  const Invocation invocation = invocation_of(line);
  std::string call = text_of(invocation, api(), name_in);
  if (!code.is_python() && invocation.home != Home::method) {
    const std::string_view name = invocation.name;
    code.include(fmt::format("<ATen/ops/{}.h>", name.substr(0, name.find_last_not_of('_') + 1)));
  }
  if (call.find("c10::List") != std::string::npos) code.include("<ATen/core/List.h>");
  if (call.find("wrapped_scalar_tensor") != std::string::npos) code.include("<ATen/ScalarOps.h>");
  return call;
}

void EagerWriter::compute(const Step& step) {
  if (order_of(step.op->name) > 0) return differentiate(step);
  name_results(step, call_text(step.call(step.names())), "at::Tensor");
}

void EagerWriter::differentiate(const Step& step) {
  std::vector<Handle> names = step.names();
  const auto replace = [&](const char* key, const char* hint, const auto& value_for) {
    std::string& name = std::any_cast<Named&>(names[step.args().integer(key)]).name;
    const std::string value = value_for(name);
    assign(name = code.fresh(hint), value);
    return name;
  };
  const std::string& direction = step.operands.back().id;
  const auto primal = [&] { return call_text(primal_call(step.call(names))); };
  if (order_of(step.op->name) == 1) {
    code.define(code.is_python() ? kTangentInPython : kTangentInCpp);
    for (const char* header : {"<ATen/ops/_make_dual.h>", "<ATen/ops/_unpack_dual.h>",
                               "<ATen/ops/zeros_like.h>", "<torch/csrc/autograd/forward_grad.h>"}) {
      if (!code.is_python()) code.include(header);
    }
    std::string& varied = std::any_cast<Named&>(names[step.args().integer("along")]).name;
    const std::string point = std::exchange(varied, code.fresh("varied"));
    const char* const pattern =
        code.is_python() ? "tangent_of(lambda {}: {}, {}, {})"
                         : "tangent_of([&](const at::Tensor& {}) {{ return {}; }}, {}, {})";
    return assign(step.results[0].id,
                  fmt::format(fmt::runtime(pattern), varied, primal(), point, direction));
  }
  code.define(code.is_python() ? kGradientInPython : kGradientInCpp);
  for (const char* header : {"<ATen/ops/zeros_like.h>", "<torch/csrc/autograd/autograd.h>"}) {
    if (!code.is_python()) code.include(header);
  }
  const auto as_leaf = [](const std::string& name) { return name + ".detach().requires_grad_()"; };
  const std::string varied = replace("along", "varied", as_leaf);
  const bool is_same = step.args().integer("along") == step.args().integer("wrt");
  const std::string wanted = is_same ? varied : replace("wrt", "wanted", as_leaf);
  const std::string first = code.fresh("first_gradient");
  assign(first,
         fmt::format("gradient_of({}, {}, {})", primal(), varied, name_in(names.rbegin()[1])));
  assign(step.results[0].id, fmt::format("gradient_of({}, {}, {})", first, wanted, direction));
}

void EagerWriter::backward_from(std::string_view root, const Step& step) {
  std::string arguments = step.operands.size() > 1 ? step[1].id : "";
  if (step.args().flag("retain_graph")) {
    if (arguments.empty()) arguments = code.is_python() ? "None" : "{}";
    arguments += code.is_python() ? ", retain_graph=True" : ", /*retain_graph=*/true";
  }
  code.statement(fmt::format("{}.backward({})", root, arguments));
}

void EagerWriter::grad(const Step& step) {
  if (!code.is_python()) code.include("<ATen/ops/zeros_like.h>");
  assign(step.results.at(0).id,
         fmt::format(
             fmt::runtime(code.is_python()
                              ? "torch.zeros_like({0}) if {0}.grad is None else {0}.grad.clone()"
                              : "{0}.grad().defined() ? {0}.grad().clone() : at::zeros_like({0})"),
             step[0].id));
}

void EagerWriter::drop(const Variable& tensor) {
  code.statement(code.is_python() ? "del " + tensor.id : tensor.id + ".reset()");
}

std::string EagerWriter::elements(const Variable& tensor) {
  std::string value = tensor.id;
  // A conversion would hide a bool that holds neither 0 nor 1.
  if (tensor.dtype == DType::boolean) value += fmt::format(".view({})", text_of(DType::u8, api()));
  if (code.is_python()) return value + (tensor.rank() == 1 ? ".tolist()" : ".flatten().tolist()");
  code.include("<vector>");
  code.define(kElements);
  return fmt::format("elements_of<{}>({})", exporting::reading_of(tensor.dtype), value);
}

std::string EagerWriter::shape(const Variable& tensor) {
  return code.is_python() ? fmt::format("list({}.shape)", tensor.id) : tensor.id + ".sizes().vec()";
}

std::string EagerWriter::strides(const Variable& tensor) {
  return code.is_python() ? fmt::format("list({}.stride())", tensor.id)
                          : tensor.id + ".strides().vec()";
}

std::string EagerWriter::dtype_name(const Variable& tensor) {
  return fmt::format(
      fmt::runtime(code.is_python() ? "str({}.dtype)" : "c10::toString({}.scalar_type())"),
      tensor.id);
}

std::string EagerWriter::name_for(DType dtype) const {
  return text_of(dtype, api()).substr(code.is_python() ? 0 : std::string_view("at::k").size());
}

std::string EagerWriter::stored(const Variable& tensor, std::int64_t position, std::int64_t count) {
  if (position < 0) return Writer::stored(tensor, position, count);
  return elements({.id = fmt::format("{}.as_strided({}, {}, {})", tensor.id,
                                     literal(Ints{count}, code), literal(Ints{1}, code), position),
                   .dtype = tensor.dtype,
                   .shape = {count},
                   .strides = {1}});
}

}  // namespace strain::fuzz::libtorch

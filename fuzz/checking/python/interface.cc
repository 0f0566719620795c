// The entry points of `python/check.so`, which strain/checking/native.py calls through ctypes. The
// spec and the outcome pass as JSON, and a call's tensors as one list of integers.

#include <nlohmann/json.hpp>

#include "fuzz/checking/python/numpy_heap.h"
#include "fuzz/checking/search.h"
#include "fuzz/model/format.h"
#include "fuzz/ops/plan.h"
#include "fuzz/ops/promises.h"

namespace strain::fuzz::checking {
namespace {

using Json = nlohmann::json;

/// The numbers are also in native.py.
enum class Task : std::uint8_t { trace, admit, launch, tick, call };
enum class Answer : std::uint8_t { done, no, refused, overran, abort };

/// What Python is asked to do: the task, how many integers follow, and those.
using Callback = int (*)(const std::int64_t* task);

/// What Python has said since it was last asked, on this thread.
struct Said {
  std::vector<std::string> texts;
  std::vector<Returned> tensors;
};
thread_local Said said;

/// Python has kept an exception, and raises it when the check has unwound.
struct Aborted {};

Answer ask(Callback callback, Task task, Ints numbers) {
  said = {};
  numbers.insert(numbers.begin(), {static_cast<std::int64_t>(task), std::ssize(numbers)});
  return static_cast<Answer>(callback(numbers.data()));
}

void add_tensor(const Passed& tensor, const Placed& placed, Ints& numbers) {
  const auto address = [](const void* pointer) { return reinterpret_cast<std::int64_t>(pointer); };
  const Layout& layout = tensor.layout;
  numbers.insert(
      numbers.end(),
      {static_cast<std::int64_t>(tensor.use), tensor.index, static_cast<std::int64_t>(layout.dtype),
       address(placed.storage), std::ssize(tensor.storage), address(placed.region.data()),
       std::ssize(placed.region), layout.offset, std::ssize(layout.shape)});
  numbers.insert(numbers.end(), layout.shape.begin(), layout.shape.end());
  numbers.insert(numbers.end(), layout.strides.begin(), layout.strides.end());
}

class PythonSubject final : public Subject {
 public:
  explicit PythonSubject(Callback callback) : callback_(callback) {}

  Trace trace(const Signature& signature, const std::vector<Passed>& inputs,
              bool is_careful) override {
    Ints numbers = {is_careful ? 1 : 0};
    for (const auto& [name, size] : signature.sizes) numbers.push_back(size);
    for (const auto& [name, choice] : signature.choices) numbers.push_back(choice);
    // The reference may write its inputs.
    std::vector<Passed> own = inputs;
    for (Passed& input : own) {
      input.storage.reserve(sizeof(double));
      add_tensor(input, {input.storage.data(), input.storage}, numbers);
    }
    const Answer answer = ask_or_abort(Task::trace, std::move(numbers));
    if (answer == Answer::no) throw OverLimit{"the reference is over the limit of 10,000 ops"};
    if (answer == Answer::refused) return {.refusal = said.texts.at(0)};
    return {said.texts.at(0), std::vector(said.texts.begin() + 1, said.texts.end()),
            std::move(said.tensors)};
  }

  pid_t launch(int socket, int log) override {
    ask_or_abort(Task::launch, {socket, log});
    return std::stoi(said.texts.at(0));
  }

  void tick() override { ask_or_abort(Task::tick, {}); }

  bool admits(const check::Sizes& sizes) {
    Ints numbers;
    for (const auto& [name, size] : sizes) numbers.push_back(size);
    return ask_or_abort(Task::admit, std::move(numbers)) == Answer::done;
  }

 private:
  Answer ask_or_abort(Task task, Ints numbers) {
    const Answer answer = ask(callback_, task, std::move(numbers));
    if (answer == Answer::abort) throw Aborted();
    return answer;
  }

  Callback callback_;
};

template <typename Value>
void read(const Json& object, const char* key, Value& value) {
  if (object.contains(key)) object[key].get_to(value);
}

template <typename Value>
void read(const Json& object, const char* key, std::optional<Value>& value) {
  if (object.contains(key)) value = object[key].get<Value>();
}

/// JSON has no infinity, so reals come as text.
std::vector<double> reals_in(const Json& object, const char* key) {
  std::vector<double> reals;
  for (const Json& text : object.value(key, Json::array()))
    reals.push_back(std::strtod(text.get<std::string>().c_str(), nullptr));
  return reals;
}

std::vector<DType> dtypes_in(const Json& object) {
  std::vector<DType> dtypes;
  for (const Json& name : object.at("dtypes"))
    dtypes.push_back(dtype_or_error(name.get<std::string>(), "the spec"));
  return dtypes;
}

check::Argument argument_in(const Json& object) {
  check::Argument argument{.dtypes = dtypes_in(object),
                           .choices = reals_in(object, "choices"),
                           .also = reals_in(object, "also")};
  for (const double low : reals_in(object, "low")) argument.low = low;
  for (const double high : reals_in(object, "high")) argument.high = high;
  read(object, "layouts", argument.layouts);
  read(object, "alignment", argument.alignment);
  read(object, "finite", argument.finite);
  read(object, "below", argument.below);
  read(object, "order", argument.order);
  read(object, "written", argument.written);
  read(object, "grad", argument.grad);
  return argument;
}

Problem problem_in(const Json& object) {
  Problem problem{.spec = {.dtypes = dtypes_in(object)}, .inputs = {}};
  check::Spec& spec = problem.spec;
  for (const auto& [name, given] : object.at("sizes").items()) {
    check::Size& size = spec.sizes[name];
    read(given, "min", size.min);
    read(given, "max", size.max);
    read(given, "multiple", size.multiple);
    read(given, "choices", size.choices);
  }
  for (const Json& tensor : object.at("tensors")) {
    const std::string name = tensor.at("name");
    spec.tensors[name] = argument_in(tensor);
    if (tensor.at("is_output")) {
      read(tensor, "dims", problem.outputs.emplace_back(Output{name}).dims);
    } else {
      problem.inputs.push_back({name, tensor.at("dims")});
    }
  }
  read(object, "layouts", spec.layouts);
  read(object, "alignment", spec.alignment);
  read(object, "finite", spec.finite);
  read(object, "grad", spec.grad);
  read(object, "promises", spec.promises);
  read(object, "strict", spec.strict);
  read(object, "seconds", spec.seconds);
  read(object, "timeout", spec.timeout);
  read(object, "seed", spec.seed);
  read(object, "folder", spec.folder);
  read(object, "name", spec.name);
  read(object, "language", problem.language);
  read(object, "device", problem.device);
  read(object, "parameters", problem.parameters);
  read(object, "scalars", problem.scalar_texts);
  read(object, "kernel_source", problem.kernel_source);
  read(object, "identity", problem.identity);
  return problem;
}

Json outcome_of(const char* spec, Callback callback) try {
  const Json object = Json::parse(spec);
  PythonSubject subject(callback);
  Problem problem;
  try {
    problem = problem_in(object);
  } catch (const std::exception& error) {
    throw check::SpecError(error.what());
  }
  if (object.at("has_where"))
    problem.spec.where = [&](const check::Sizes& sizes) { return subject.admits(sizes); };
  problem.validate();
  const check::Report report = search(problem, subject);
  return {{"kind", "report"},
          {"text", report.text},
          {"calls", report.calls},
          {"marginal", report.marginal},
          {"seconds", report.seconds}};
} catch (const check::Finding& finding) {
  return {{"kind", "finding"},      {"text", finding.what()},
          {"title", finding.title}, {"severity", finding.severity},
          {"sizes", finding.sizes}, {"test", finding.test}};
} catch (const check::Inconclusive& error) {
  return {{"kind", "inconclusive"}, {"text", error.what()}};
} catch (const check::SpecError& error) {
  return {{"kind", "spec"}, {"text", error.what()}};
} catch (const Aborted&) {
  return {{"kind", "aborted"}, {"text", ""}};
} catch (const std::exception& error) {
  return {{"kind", "error"}, {"text", error.what()}};
}

void call_python(Callback callback, const Request& request, const std::vector<Placed>& placed,
                 Reply& reply) {
  Ints numbers = {request.guards_allocations ? 1 : 0, std::to_integer<int>(request.filler)};
  numbers.insert(numbers.end(), request.sizes.begin(), request.sizes.end());
  numbers.insert(numbers.end(), request.choices.begin(), request.choices.end());
  for (std::size_t k = 0; k < placed.size(); ++k)
    add_tensor(request.tensors[k], placed[k], numbers);
  fill_numpy_heap_with(request.filler);
  const Answer answer = ask(callback, Task::call, std::move(numbers));
  reply.returned = std::move(said.tensors);
  if (answer != Answer::done) {
    reply.status.ending = answer == Answer::refused   ? Ending::refused
                          : answer == Answer::overran ? Ending::overran
                                                      : Ending::broke;
    reply.text = said.texts.empty() ? "" : said.texts[0];
  }
  if (std::string overrun = take_numpy_overrun(); !overrun.empty()) {
    reply.status.ending = Ending::overran;
    reply.text = std::move(overrun);
  }
}

}  // namespace

/// The text lives until this thread's next check.
extern "C" const char* strain_check_run(const char* spec, Callback callback) {
  thread_local std::string text;
  text = outcome_of(spec, callback).dump(-1, ' ', false, Json::error_handler_t::replace);
  return text.c_str();
}

extern "C" void strain_check_serve(int socket, int log, Callback callback) {
  Caller([&](const Request& request, const std::vector<Placed>& placed, Reply& reply) {
    call_python(callback, request, placed, reply);
  }).serve(socket, log);
}

extern "C" void strain_check_say(const char* text) { said.texts.emplace_back(text); }

extern "C" void strain_check_give(const char* name, const char* dtype, const std::int64_t* shape,
                                  int rank, const std::byte* elements, std::int64_t bytes,
                                  int is_gradient) {
  said.tensors.push_back(
      {name, dtype, {shape, shape + rank}, {elements, elements + bytes}, is_gradient != 0});
}

}  // namespace strain::fuzz::checking

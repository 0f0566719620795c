#pragma once

// Writes one engine's own calls in one dialect, where the patterns of a Spelling are not enough. An
// engine's folder adds one by defining a constant of type Exporter.
//
// The core writes the header comment, `main` or the TEST, the handling of refusals, and the check.
// A writer throws Unsupported for what it cannot write.

#include <map>
#include <memory>
#include <string>

#include "fuzz/output/export/literals.h"
#include "fuzz/output/export/script.h"

namespace strain::fuzz::exporting {

/// How a reproducer is built, and how it knows a refusal.
struct Build {
  /// The command is `c++ FLAGS repro.cc -o repro LIBRARIES`, and a shell reads it. Both may use
  /// $PREFIX, which is where the engine is installed. The core adds the sanitizer's flags.
  std::string flags = "-std=c++17";
  std::string libraries = {};
  /// The type of exception with which the engine refuses a call. Empty for any.
  std::string refusal = {};
  /// A refusal whose message holds this is an internal error.
  std::string internal_mark = {};
  /// Otherwise a sanitizer's finding is built with the usual compiler too.
  bool needs_clang_to_sanitize = true;
};

/// One is made for each reproducer, and its calls come in the order of the program. A step may be
/// inside a `try` block of its own, so what it declares need not be seen by a step that does not
/// use its results. `begin` is outside them all.
class Writer {
 public:
  Writer(const Script& script, Code& out) : script(script), code(out) {}
  virtual ~Writer() = default;

  virtual Build build() const = 0;
  /// Includes, and what the body needs first: a context, a device.
  virtual void begin() = 0;
  /// Frees that, after the check.
  virtual void end() {}

  /// Follows `begin` with the adapter's count, and comes again for each `set_num_threads`.
  virtual void set_threads(int /*count*/) {}
  virtual void clear_cache() {}
  /// Declares `step.results[0]`, in its layout over `step.storage`. See `buffer`.
  virtual void declare(const Step& step) = 0;
  /// Makes the call and declares `step.results`, which it computes unless the step is deferred.
  virtual void compute(const Step& step) = 0;
  virtual void backward(const Step& step);
  /// Declares `step.results[0]` as a copy of the gradient, or as zeros if the engine has none.
  virtual void grad(const Step& step);
  /// No later step uses `tensor`, and the program lets go of it.
  virtual void drop(const Variable& /*tensor*/) {}
  /// Before the first step of a whole run.
  virtual void defer() {}
  /// After the last deferred step: lets go of `script.released`, and computes `script.outputs`.
  virtual void evaluate() {}

  // For the check. Each gives an expression, and may write statements before it. In Python a
  // vector is a list.

  /// A std::vector of `reading_of(tensor.dtype)`, in row-major order.
  virtual std::string elements(const Variable& tensor) = 0;
  /// Each a std::vector<int64_t> with PyTorch's order of dims. Strides count elements.
  virtual std::string shape(const Variable& tensor);
  virtual std::string strides(const Variable& tensor);
  /// A pointer to its first element, or in Python that as a number.
  virtual std::string address(const Variable& tensor);
  /// The engine's name for its dtype, as a string, and the text that this is for `dtype`.
  virtual std::string dtype_name(const Variable& tensor);
  virtual std::string name_for(DType dtype) const;
  /// How many results the latest call of `compute` got.
  std::string result_count() const;
  /// A vector of `count` elements from `position` in the tensor's storage. This one reads what
  /// `buffer` declared, or else the bytes at `address`.
  virtual std::string stored(const Variable& tensor, std::int64_t position, std::int64_t count);

 protected:
  /// C++: declares the memory of a `tensor` line, and gives a pointer to its start. Its elements
  /// are of type `element`, which is constructed from `holder_of` the dtype and is by default that.
  /// But a half is by default its bits, in a uint16_t.
  std::string buffer(const Step& step, std::string_view element = "");
  /// The memory for `step.zeros`: a pointer to void, or in Python a buffer.
  std::string sparse_memory(const Step& step);

  /// Writes `call` as a statement that declares the step's results, one of which is a `type`.
  void name_results(const Step& step, const std::string& call, std::string_view type = "auto");
  /// Whether that has declared the result. It leaves out the items of a list that nothing reads.
  bool is_named(const Variable& result) const;
  [[noreturn]] static void lacks(std::string_view what);

  const Script& script;
  Code& code;

 private:
  /// The latest list of results.
  std::string pieces_;
  /// By Variable::id: the pointer, and the type in which it is read.
  std::map<std::string, std::pair<std::string, std::string_view>> buffers_;
};

/// Defining a constant of this type adds a writer.
struct Exporter {
  using Make = std::unique_ptr<Writer> (*)(const Script&, Code&);

  /// `name` is EngineInfo::name.
  Exporter(const char* name, Dialect language, Make maker) noexcept;

  /// Null if there is none.
  static const Exporter* find(std::string_view engine, Dialect dialect);

  const char* engine;
  Dialect dialect;
  Make make;

 private:
  const Exporter* previous_;
};

/// For Exporter::make.
template <typename Kind>
std::unique_ptr<Writer> make_writer(const Script& script, Code& code) {
  return std::make_unique<Kind>(script, code);
}

}  // namespace strain::fuzz::exporting

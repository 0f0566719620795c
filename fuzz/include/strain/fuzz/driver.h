#pragma once

// Calls an adapter as Strain does, and judges nothing. The reproducers of an adapter that does not
// spell its calls are written with it. This header is C++17, as some engines' headers are.

#include <tuple>
#include <utility>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The engine has refused a call, or says that it lacks it. Any other failure is a
/// std::runtime_error.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Driver {
 public:
  /// Makes the adapter that is linked in. `settings` are for Adapter::configure.
  explicit Driver(const std::map<std::string, std::string>& settings = {});
  ~Driver();

  Handle wrap(const Buffer& buffer);
  /// As in Call. The op's defaults are added to `attributes`.
  std::vector<Handle> apply(std::string_view op, Form form, std::vector<const Handle*> operands,
                            const Handle* out, Attributes attributes, std::vector<Meant> results,
                            DType compute);
  void backward(const Handle& root, const Handle& cotangent, bool retain_graph);
  /// Zeros if the engine has none.
  Handle grad(const Handle& leaf);
  void set_threads(int count);
  void clear_cache();
  void defer();
  template <typename... Handles>
  void evaluate(Handles&... outputs) {
    evaluate_all({&outputs...});
  }

  Layout layout(const Handle& tensor);
  const void* address(const Handle& tensor);
  std::string dtype(const Handle& tensor);
  /// In row-major order.
  template <typename T>
  std::vector<T> elements(const Handle& tensor) {
    const std::vector<long double> all = read(tensor);
    return {all.begin(), all.end()};
  }

 private:
  struct State;

  void evaluate_all(const std::vector<Handle*>& outputs);
  std::vector<long double> read(const Handle& tensor);

  std::unique_ptr<State> state_;
};

/// The two results of an op such as `sort`.
inline std::pair<Handle, Handle> both(const std::vector<Handle>& results) {
  return {results.at(0), results.at(1)};
}
/// The three results of `svd`.
inline std::tuple<Handle, Handle, Handle> all_three(const std::vector<Handle>& results) {
  return {results.at(0), results.at(1), results.at(2)};
}

}  // namespace strain::fuzz

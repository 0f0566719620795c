#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "strain/tensor/tensor.h"

namespace strain::nn {

/// Names that are missing or given twice, or two sets of parameters that do not match.
struct ParameterError : Error {
  using Error::Error;
};

class Parameters;

/// Anything with a `parameters()` member: the layers, and any struct of them that lists its own.
template <class T>
concept Module = requires(const T& module) {
  { module.parameters() } -> std::convertible_to<Parameters>;
};

struct Parameter {
  std::string name;
  Tensor tensor;
};

/// Tensors with distinct names, in the order in which they were added. It holds handles, so a copy
/// refers to the same tensors. There is no access by position. Modules nest as in PyTorch:
///
///     Parameters parameters() const { return {{"encoder", gru}, {"head", linear}}; }
///
/// gives "encoder.weight_ih_l0", ..., "head.weight" and "head.bias".
class Parameters {
 public:
  class Member;

  Parameters() = default;
  Parameters(std::initializer_list<Member> members, Site site = Site::current());
  Parameters(const Parameters&) = default;
  Parameters(Parameters&&) = default;

  /// Assignment and `add` change the list and no tensor, so they do not compile on a temporary such
  /// as `model.parameters()`. To change a model's values, call `assign`.
  Parameters& operator=(const Parameters&) & = default;
  Parameters& operator=(Parameters&&) & = default;
  void operator=(const Parameters& use_assign_instead) && = delete;

  /// Appends one tensor, or all of a module's or a list's under the prefix "name.". An absent
  /// tensor adds nothing. Throws ParameterError, and adds nothing, if a name is already taken.
  void add(const std::string& name, const Tensor& tensor, Site site = Site::current()) &;
  void add(const std::string& name, const std::optional<Tensor>& tensor,
           Site site = Site::current()) & {
    if (tensor) add(name, *tensor, site);
  }
  void add(const std::string& name, const Parameters& nested, Site site = Site::current()) &;
  template <Module M>
  void add(const std::string& name, const M& module, Site site = Site::current()) & {
    add(name, module.parameters(), site);
  }
  template <class T>
  void add(const std::string& name, const std::vector<T>& list, Site site = Site::current()) & {
    Parameters numbered;
    for (std::size_t i = 0; i < list.size(); ++i) numbered.add(std::to_string(i), list[i], site);
    add(name, numbered, site);
  }

  /// The result is const so that `find(name) = t`, which would change nothing, does not compile.
  const std::optional<Tensor> find(std::string_view name) const;

  /// As `find`, but throws ParameterError if there is no such name, and refuses an opaque tensor.
  Tensor at(std::string_view name, Site site = Site::current()) const;

  /// Those whose names start with "prefix.", without it. Throws ParameterError if there are none.
  Parameters under(std::string_view prefix, Site site = Site::current()) const;

  std::vector<std::string> names() const;
  std::size_t size() const { return in_order_.size(); }
  bool empty() const { return in_order_.empty(); }
  auto begin() const { return in_order_.begin(); }
  auto end() const { return in_order_.end(); }

 private:
  void append(const std::vector<Parameter>& more, Site site);

  std::vector<Parameter> in_order_;
  std::map<std::string, std::size_t, std::less<>> positions_;
};

/// One entry of a braced list: a name, and anything that `add` takes.
class Parameters::Member {
 public:
  template <class T>
  Member(const std::string& name, const T& value, Site site = Site::current()) {
    contents_.add(name, value, site);
  }

 private:
  friend class Parameters;
  Parameters contents_;
};

/// One line for each parameter: "head.weight  f32 [10,128]".
std::string to_string(const Parameters& parameters);

/// Copies each tensor of `source` into the one of the same name in `destination`, in place, so that
/// modules and optimizers see the new values. Devices may differ, and so may float dtypes.
/// Everything is checked and converted before anything is written: a ParameterError lists every
/// name that is missing, extra, or of another shape or kind of dtype.
void assign(const Parameters& destination, const Parameters& source, Site site = Site::current());

}  // namespace strain::nn

#pragma once

#include <map>

#include "fuzz/engines/mlx/array.h"
#include "fuzz/output/export/code.h"

namespace strain::fuzz::mlx {

/// Writes the expressions of one line, in the dialect of `code`.
class Printer {
 public:
  /// A part that `results` share gets a variable, and is computed once.
  Printer(const Arrays& results, bool is_failing, exporting::Code& code);

  /// It may write statements first. Throws Unsupported for a call that Python cannot make.
  std::string text(const Array& array);

 private:
  void use(const Array& array);
  std::string call(const Array& array);
  std::string argument(const std::string& function, const Argument& value);
  std::string texts(const Arrays& arrays);
  std::string number(const Expression& scalar);
  /// Empty unless Python spells the call as something other than a function of `mx`.
  std::string python_idiom(const Expression& call);
  std::string python_slice(const Expression& call);
  std::string python_scatter(const Expression& call);

  bool is_failing_;
  exporting::Code& code_;
  std::map<const Expression*, int> uses_;
  std::map<const Expression*, std::string> names_;
};

/// "mx::exp", or "mx.exp".
std::string qualified(std::string name, const exporting::Code& code);
std::string dtype_text(DType dtype, const exporting::Code& code);
/// "{a, b}", or "[a, b]".
std::string list_text(const std::string& items, const exporting::Code& code);

}  // namespace strain::fuzz::mlx

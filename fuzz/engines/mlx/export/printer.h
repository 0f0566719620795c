#pragma once

#include <map>

#include "fuzz/engines/mlx/export/expression.h"
#include "fuzz/output/export/code.h"

namespace strain::fuzz::mlx {

namespace mx = ::mlx::core;

/// Writes the expressions of one line, in the dialect of `code`.
class Printer {
 public:
  /// A part that `results` share gets a variable, and is computed once.
  Printer(const std::vector<mx::array>& results, bool is_failing, exporting::Code& code);

  /// It may write statements first. Throws CannotExport for a call that Python cannot make.
  std::string text(const mx::array& array);

 private:
  void use(const mx::array& array);
  std::string call(const mx::array& array);
  std::string argument(const std::string& function, const mx::Argument& value);
  std::string texts(const std::vector<mx::array>& arrays);
  std::string number(const mx::Expression& scalar);
  /// Empty unless Python spells the call as something other than a function of `mx`.
  std::string python_idiom(const mx::Expression& call);
  std::string python_slice(const mx::Expression& call);
  std::string python_scatter(const mx::Expression& call);

  bool is_failing_;
  exporting::Code& code_;
  std::map<const mx::Expression*, int> uses_;
  std::map<const mx::Expression*, std::string> names_;
};

/// "mx::exp", or "mx.exp".
std::string qualified(std::string name, const exporting::Code& code);
std::string dtype_text(DType dtype, const exporting::Code& code);
/// "{a, b}", or "[a, b]".
std::string list_text(const std::string& items, const exporting::Code& code);

}  // namespace strain::fuzz::mlx

#pragma once

// The text of a reproducer as it is being written.

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "strain/fuzz/spelling.h"

namespace strain::fuzz::exporting {

class Code {
 public:
  explicit Code(Dialect dialect) : dialect_(dialect) {}

  Dialect dialect() const { return dialect_; }
  bool is_python() const { return dialect_ == Dialect::python; }

  /// Adds lines to the body as they are, but indented. A long one is broken after commas.
  void line(std::string_view text);
  /// The same with the dialect's end of a statement.
  void statement(std::string_view text);
  /// The statement that declares `id`, in C++ as a `type`.
  void declare(std::string_view id, std::string_view value, std::string_view type = "auto");
  /// `text` may be anything.
  void comment(std::string_view text);
  /// Starts a block. The brace or the colon after `head` is added.
  void open(std::string_view head);
  /// Ends a block and starts the next, as for `catch` or `else`.
  void reopen(std::string_view head);
  /// Ends a block. In C++, `tail` follows the brace.
  void close(std::string_view tail = "");

  /// In C++ a header as "<vector>", and in Python what follows `import`. Standard headers come
  /// first, and the others in the order of their first mention.
  void include(std::string_view what);
  /// A line for the top of the file, before the includes: "#define EIGEN_USE_THREADS".
  void preface(std::string_view text);
  /// Code for file scope, which is kept once however often it is given. Give what it uses first.
  /// Its name needs an underscore or a capital, which no tensor's identifier has.
  void define(std::string_view text);
  /// The start of a Python module, which goes before every definition. The imports that it begins
  /// with join the others.
  void start_with(std::string_view module);
  /// An identifier that this body does not have yet: `hint`, or that with a number.
  std::string fresh(std::string_view hint);

  /// The prefaces, the includes and the definitions.
  std::string head() const;
  const std::string& body() const { return body_; }
  /// Gives the body, and starts another under the same head.
  std::string take_body();

 private:
  Dialect dialect_;
  std::vector<std::string> prefaces_;
  std::vector<std::string> includes_;
  std::vector<std::string> definitions_;
  std::map<std::string, int> identifiers_;
  std::string body_;
  std::size_t depth_ = 0;
};

/// `text`, which may be anything, as comment lines that each end in a newline.
std::string commented(std::string_view text, Dialect dialect);
/// `text`, which may be anything, as a string literal of either dialect.
std::string quoted(std::string_view text);

}  // namespace strain::fuzz::exporting

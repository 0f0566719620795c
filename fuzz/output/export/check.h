#pragma once

#include "fuzz/output/export/expectations.h"
#include "fuzz/output/export/writer.h"

namespace strain::fuzz::exporting {

/// Writes what holds the engine's tensors against a finding. A finding about an error, a crash or
/// a hang has nothing to hold them against, and gets nothing from here.
class Check {
 public:
  Check(const Script& script, Writer& writer, Code& code, Expectations& expect)
      : script_(script),
        finding_(script.exhibit.finding),
        writer_(writer),
        code_(code),
        expect_(expect) {}

  /// Before the failing line, or in a whole run before any is computed: notes what must not change.
  void remember();
  /// After the last line, if that gave its results.
  void results();
  /// After the last line, even if that was refused.
  void memory();

 private:
  using Elements = std::vector<Witness::Element>;

  void values(const Variable& tensor, const Witness& witness);
  bool values_with_ties(const Variable& tensor, const Witness& witness);
  void shapes();
  void dtypes();
  void layout();
  void aliasing();
  void is_view(const Variable& tensor, const Variable& base);
  void is_apart(const Variable& tensor, const Variable& other);
  void long_strides(const Variable& tensor, const Ints& wanted);

  /// What a finding about shapes or dtypes may be of.
  std::vector<Variable> subjects() const;
  std::string stray_place();
  std::string place_of(const Variable& tensor);
  std::string bytes_between(const Variable& from, const Variable& to);
  std::string ints(std::string_view one_value) const;
  std::string list(const Elements& elements, std::string Witness::Element::* end, DType dtype);

  const Script& script_;
  const Finding& finding_;
  Writer& writer_;
  Code& code_;
  Expectations& expect_;
  /// The variable that `remember` declared.
  std::string before_;
};

}  // namespace strain::fuzz::exporting

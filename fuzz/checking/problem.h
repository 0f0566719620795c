#pragma once

// What a check is about, in either language: the kernel's parameters, and the calls that it takes.

#include "fuzz/checking/sizes.h"
#include "fuzz/model/shape.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz::checking {

enum class Language : std::uint8_t { cpp, torch, numpy };

/// A tensor that both the kernel and the reference take.
struct Input {
  std::string name;
  /// An expression of sizes for each dim.
  std::vector<std::string> dims;
};

/// A tensor that only the kernel takes, to fill it with the reference's next result.
struct Output {
  std::string name;
  /// Empty if the user has left its shape to the reference.
  std::optional<std::vector<std::string>> dims = {};
};

/// All of a call that the reference's lines may depend on.
struct Signature {
  check::Sizes sizes;
  /// Of Spec::dtypes, and then of each input.
  DType dtype = DType::f32;
  std::vector<DType> dtypes = {};
  /// For each scalar, the number of its choice.
  std::map<std::string, std::int64_t> choices = {};

  bool operator==(const Signature&) const = default;
};

/// The least and the greatest value of a tensor's elements. Either may be infinite.
struct Range {
  double low;
  double high;
};

struct Problem {
  check::Spec spec;
  std::vector<Input> inputs;
  std::vector<Output> outputs = {};
  /// Expressions of sizes that stand in the reference's other lines.
  std::vector<std::string> further_sizes = {};
  Language language = Language::cpp;
  /// The tensors are copied to this device, and lie between guard zones there. Empty for the CPU.
  std::string device = {};
  /// For a test in Python: the source text of each argument, in order, and of each scalar's
  /// choices. A name stands for that tensor or scalar.
  std::vector<std::string> parameters = {};
  std::map<std::string, std::vector<std::string>> scalar_texts = {};
  /// The line with which such a test gets the kernel.
  std::string kernel_source = {};
  /// What tells this check's saved failure from another's.
  std::string identity = {};

  /// Filled in by `validate`, in the order of their first use.
  std::vector<std::pair<std::string, Domain>> domains = {};

  /// Throws SpecError for a spec that contradicts itself, or names what is not there.
  void validate();

  /// With all that is left to the Spec filled in.
  check::Argument argument(const std::string& name) const;
  /// Whether the sizes are allowed, give every input a shape, and leave values for every index.
  bool admits(const Signature& signature) const;
  /// These are for a signature that it admits.
  Shape shape_of(const std::vector<std::string>& dims, const Signature& signature) const;
  Range range_of(const check::Argument& argument, DType dtype, const Signature& signature) const;
  /// The same sizes in another of Spec::dtypes.
  Signature in_dtype(Signature signature, DType dtype) const;
  /// "b=2, n=65, f32, eps=1e-06"
  std::string describe(const Signature& signature) const;
};

}  // namespace strain::fuzz::checking

#pragma once

#include <string>
#include <vector>

#include "fuzz/ops/op.h"

namespace strain::fuzz {

/// What programs for one engine may be made of.
class Vocabulary {
 public:
  /// The ops that `adapter` supports. Unless `only` is empty, just those of them that it names.
  Vocabulary(const Adapter& adapter, const std::vector<std::string>& only);

  const EngineInfo& engine() const { return engine_; }
  /// The computing ops. It may be empty. It has derivatives only if they were asked for by name.
  const std::vector<const Op*>& ops() const { return ops_; }
  const std::vector<const Op*>& derivatives() const { return derivatives_; }
  /// Lets programs have tensors of over 2^31 elements, whose results take gigabytes.
  void allow_lead() { allows_lead_ = true; }
  bool allows_lead() const { return allows_lead_; }
  /// Gives every new program concurrent lines.
  void keep_to_concurrent() { is_only_concurrent_ = true; }
  bool is_only_concurrent() const { return is_only_concurrent_; }
  /// One of those that `fits`, or null if none does.
  const Op* draw(Random& random, bool (*fits)(const Op&)) const;
  bool has(const Op& op, Form form) const { return offers_[op.index].forms.has(form); }
  /// Whether the engine can compute the op in `dtype`. For a computing op, some dtype fits.
  bool has(const Op& op, DType dtype) const { return offers_[op.index].dtypes.has(dtype); }
  /// Whether some computing op takes `dtype`.
  bool has(DType dtype) const;
  /// One of the dtypes that the engine has tensors of.
  DType draw_dtype(Random& random) const { return random.among(dtypes_); }

 private:
  struct Offer {
    Set<Form> forms = {};
    Set<DType> dtypes = {};
  };

  EngineInfo engine_;
  std::vector<const Op*> ops_;
  std::vector<const Op*> derivatives_;
  bool allows_lead_ = false;
  bool is_only_concurrent_ = false;
  std::vector<DType> dtypes_;
  /// For each row of the op table.
  std::vector<Offer> offers_;
};

}  // namespace strain::fuzz

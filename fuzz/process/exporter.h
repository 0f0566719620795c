#pragma once

#include <mutex>
#include <optional>

#include "fuzz/process/catalog.h"
#include "fuzz/process/process.h"

namespace strain::fuzz {

/// Has the engine's worker write reproducers, each in a child of one server. That starts when it is
/// first needed.
class ExportServer {
 public:
  explicit ExportServer(Fuzzer fuzzer, Limits limits = {})
      : fuzzer_(std::move(fuzzer)), limits_(std::move(limits)) {}

  /// The file's text. Throws std::runtime_error, naming the cause, where there is none.
  std::string write(ExportRequest request);

 private:
  Fuzzer fuzzer_;
  Limits limits_;
  std::mutex mutex_;
  SharedStatus status_;
  std::optional<Server> server_;
};

}  // namespace strain::fuzz

#include "fuzz/process/exporter.h"

#include "fuzz/process/death.h"

namespace strain::fuzz {

std::string ExportServer::write(ExportRequest request) {
  // A reproducer needs the strides in the notes, and not the elements.
  for (Exhibit& exhibit : request.exhibits) {
    for (LineNote& note : exhibit.notes) {
      note.unjudged.clear();
      for (TensorNote& result : note.results) result.values.clear();
    }
  }
  const std::string input = encode(request);
  std::optional<Reproducer> answer;
  const Launch launch{{}, input, limits_, [&](Message message) {
                        if (auto* got = std::get_if<Reproducer>(&message)) answer = std::move(*got);
                      }};
  const std::scoped_lock lock(mutex_);
  const auto ask = [&] {
    if (!server_) server_.emplace(fuzzer_.command({}), status_);
    return server_->serve(Request::write_reproducer, launch).value();
  };
  Ending ending;
  try {
    ending = ask();
  } catch (const std::runtime_error&) {
    // A server ends with the thread that started it.
    server_.reset();
    ending = ask();
  }
  if (!answer) {
    throw std::runtime_error("the worker died while it wrote the reproducer: " +
                             explain_death(ending, limits_, false, {}).finding.title());
  }
  if (!answer->error.empty()) throw std::runtime_error(answer->error);
  return std::move(answer->text);
}

}  // namespace strain::fuzz

#include "fuzz/output/export/json.h"

#include <nlohmann/json.hpp>

#include "fuzz/program/json_text.h"

namespace strain::fuzz {

std::string json_of(const std::vector<Exported>& files, const TargetInfo& info,
                    std::string_view language) {
  using Json = nlohmann::ordered_json;
  Json reproducers = Json::array();
  for (const Exported& exported : files) {
    Json findings = Json::array();
    for (const auto& [file, title] : exported.findings)
      findings.push_back({{"file", file}, {"title", title}});
    reproducers.push_back({{"path", exported.path.empty() ? Json() : Json(exported.path)},
                           {"findings", findings},
                           {"text", exported.text}});
  }
  const Json value = {{"format", kJsonFormat},
                      {"engine", info.engine},
                      {"version", info.version},
                      {"as", language},
                      {"reproducers", reproducers}};
  return json_text(value);
}

}  // namespace strain::fuzz

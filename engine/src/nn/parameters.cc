#include "strain/nn/parameters.h"

#include <algorithm>

#include "base/printable.h"
#include "tensor/refuse.h"

namespace strain::nn {

using detail::printable;

namespace {

[[noreturn]] void refuse_unknown(std::string_view name, const Parameters& parameters, Site site) {
  std::string known;
  for (const Parameter& parameter : parameters) {
    known += (known.empty() ? "" : ", ") + printable(parameter.name);
  }
  throw ParameterError("Parameters", "no parameter has that name",
                       {{"at", strain::to_string(site)},
                        {"name", printable(name)},
                        {"known", known.empty() ? "none" : known}});
}

}  // namespace

Parameters::Parameters(std::initializer_list<Member> members, Site site) {
  for (const Member& member : members) append(member.contents_.in_order_, site);
}

void Parameters::append(const std::vector<Parameter>& more, Site site) {
  for (const Parameter& parameter : more) {
    if (!positions_.contains(parameter.name)) continue;
    throw ParameterError("Parameters", "a name is given twice",
                         {{"at", strain::to_string(site)}, {"name", printable(parameter.name)}});
  }
  for (const Parameter& parameter : more) {
    in_order_.push_back(parameter);
    positions_.emplace(parameter.name, in_order_.size() - 1);
  }
}

void Parameters::add(const std::string& name, const Tensor& tensor, Site site) & {
  append({{name, tensor}}, site);
}

void Parameters::add(const std::string& name, const Parameters& nested, Site site) & {
  std::vector<Parameter> renamed = nested.in_order_;
  for (Parameter& parameter : renamed) parameter.name.insert(0, name.empty() ? "" : name + ".");
  append(renamed, site);
}

const std::optional<Tensor> Parameters::find(std::string_view name) const {
  const auto found = positions_.find(name);
  if (found == positions_.end()) return std::nullopt;
  return in_order_[found->second].tensor;
}

Tensor Parameters::at(std::string_view name, Site site) const {
  const std::optional<Tensor> found = find(name);
  if (!found) refuse_unknown(name, *this, site);
  if (found->opaque() != nullptr) detail::refuse_opaque(*found, {"Parameters", site});
  return *found;
}

Parameters Parameters::under(std::string_view prefix, Site site) const {
  const std::string start = std::string(prefix) + ".";
  Parameters nested;
  for (const auto& [name, tensor] : in_order_) {
    if (name.starts_with(start)) nested.add(name.substr(start.size()), tensor, site);
  }
  if (nested.empty()) refuse_unknown(start + "*", *this, site);
  return nested;
}

std::vector<std::string> Parameters::names() const {
  std::vector<std::string> all;
  all.reserve(size());
  for (const Parameter& parameter : in_order_) all.push_back(parameter.name);
  return all;
}

std::string to_string(const Parameters& parameters) {
  std::size_t width = 0;
  for (const auto& [name, tensor] : parameters) width = std::max(width, printable(name).size());
  std::string text;
  for (const auto& [name, tensor] : parameters) {
    std::string line = printable(name);
    line.resize(width + 2, ' ');
    text += line + describe(tensor) + '\n';
  }
  return text;
}

}  // namespace strain::nn

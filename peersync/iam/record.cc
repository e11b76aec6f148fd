#include "peersync/iam/record.h"

#include <algorithm>
#include <tuple>

namespace xlfs::iam {
namespace {

// Leaves room for ".json" in a file's name.
constexpr size_t kMaxNameBytes = 250;

}  // namespace

bool Field::beats(const Field& other) const {
  return std::tuple(stamp, value.empty(), std::string_view(value)) >
         std::tuple(other.stamp, other.value.empty(), std::string_view(other.value));
}

std::string_view Record::get(std::string_view name) const {
  const auto found = fields.find(name);
  return found == fields.end() ? std::string_view() : found->second.value;
}

std::vector<std::string> Record::names(std::string_view prefix) const {
  std::vector<std::string> found;
  for (auto at = fields.lower_bound(prefix); at != fields.end() && at->first.starts_with(prefix);
       ++at) {
    if (!at->second.value.empty()) found.push_back(at->first.substr(prefix.size()));
  }
  return found;
}

Metadata Record::values() const {
  Metadata set;
  for (const auto& [name, its] : fields) {
    if (!its.value.empty()) set.emplace(name, its.value);
  }
  return set;
}

Timestamp Record::stamp_of(std::string_view prefix) const {
  Timestamp newest;
  for (const auto& [name, its] : fields) {
    if (name.starts_with(prefix)) newest = std::max(newest, its.stamp);
  }
  return newest;
}

Timestamp Record::stamp_besides(std::string_view prefix) const {
  Timestamp newest;
  for (const auto& [name, its] : fields) {
    if (!name.starts_with(prefix)) newest = std::max(newest, its.stamp);
  }
  return newest;
}

uint64_t Record::sequence() const {
  uint64_t highest = 0;
  for (const auto& entry : fields) highest = std::max(highest, entry.second.sequence);
  return highest;
}

std::string_view word_for(Kind kind) {
  switch (kind) {
    case Kind::kPolicy:
      return "policy";
    case Kind::kUser:
      return "user";
    case Kind::kGroup:
      return "group";
    case Kind::kServiceAccount:
      return "service-account";
  }
  broken_invariant("unknown kind of identity");
}

Result<void> check_name(const Subject& subject) {
  const std::string& name = subject.name;
  const auto refuse = [&](std::string_view rule) {
    return invalid("the name of a ", word_for(subject.kind), " must ", rule);
  };
  if (name.empty() || name.size() > kMaxNameBytes || printable(name) != name ||
      trim(name) != name) {
    return refuse("be 1 to 250 bytes of printable text, with no blank at either end");
  }
  if (name.find_first_of("/\\,") != std::string::npos || name == "." || name == ".." ||
      name == "xl.meta") {
    return refuse("not hold '/', '\\' or ',', nor be \".\", \"..\" or \"xl.meta\"");
  }
  if (name == kReplicatorAccount && subject.kind != Kind::kPolicy && subject.kind != Kind::kGroup) {
    return refuse(concat("not be ", name, ", which the sites use among themselves"));
  }
  return {};
}

std::string join_names(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += concat(list.empty() ? "" : ",", name);
  return list;
}

std::vector<std::string> split_names(std::string_view list) {
  std::vector<std::string> names;
  for (const std::string_view piece : split(list, ',')) {
    if (!trim(piece).empty()) names.emplace_back(trim(piece));
  }
  return names;
}

}  // namespace xlfs::iam

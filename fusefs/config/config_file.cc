#include "fusefs/config/config_file.h"

#include <toml++/toml.h>

#include <cstdio>
#include <map>
#include <memory>
#include <set>

namespace xlfs {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 20;

Result<ConfigEntry> make_entry(std::string key, const toml::node& node, std::string place) {
  ConfigEntry entry{.key = std::move(key), .place = std::move(place)};
  if (const auto* text = node.as_string()) {
    entry.values = {text->get()};
  } else if (const auto* integer = node.as_integer()) {
    entry.type = ConfigEntry::Type::kInteger;
    entry.values = {std::to_string(integer->get())};
  } else if (const auto* boolean = node.as_boolean()) {
    entry.type = ConfigEntry::Type::kBoolean;
    entry.values = {boolean->get() ? "true" : "false"};
  } else if (node.is_array() &&
             (node.as_array()->empty() || node.is_homogeneous(toml::node_type::string))) {
    entry.type = ConfigEntry::Type::kStringList;
    for (const toml::node& item : *node.as_array()) entry.values.push_back(item.as_string()->get());
  } else if (node.is_table() || node.is_array_of_tables()) {
    return invalid(entry.place, ": '", entry.key,
                   "' is a table, and this file has none; give each key at the top level");
  } else {
    entry.type = ConfigEntry::Type::kOther;
  }
  for (const std::string& value : entry.values) {
    // In a path, a stray space or line break would silently name another place.
    if (value == trim(value) &&
        value.find_first_of(std::string_view("\0\r\n", 3)) == std::string::npos)
      continue;
    return invalid(entry.place, ": the value of ", entry.key,
                   " has a space at one end, or a line break; take it out");
  }
  return entry;
}

}  // namespace

Result<std::string> read_text_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return system_error(errno, concat("cannot read ", path));
  std::string text(kMaxTextBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) return system_error(errno, concat("cannot read ", path));
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return invalid(path, " is in UTF-16; save it as UTF-8");
  }
  if (text.size() > kMaxTextBytes || text.find('\0') != std::string::npos) {
    return invalid(path, " is not a small UTF-8 text file");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

Result<std::vector<ConfigEntry>> read_config_file(const std::string& path) {
  const std::string text = XLFS_TRY(read_text_file(path));
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return invalid(path, ':', error.source().begin.line, ": ", error.description(),
                   "; a line looks like key = \"text\", key = 2 or key = true");
  }

  std::map<uint32_t, ConfigEntry> by_line;
  for (const auto& [key, node] : table) {
    const uint32_t line = key.source().begin.line;
    by_line[line] = XLFS_TRY(make_entry(to_lower(key.str()), node, concat(path, ':', line)));
  }
  std::vector<ConfigEntry> entries;
  std::set<std::string> keys;
  for (auto& [line, entry] : by_line) {
    if (!keys.insert(entry.key).second) {
      return invalid(entry.place, ": '", entry.key, "' is given twice");
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace xlfs

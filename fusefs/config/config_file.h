#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

struct ConfigEntry {
  enum class Type { kString, kInteger, kBoolean, kStringList, kOther };

  // In lower case.
  std::string key;
  Type type = Type::kString;
  // The values as text. A string, an integer or a boolean has exactly one.
  std::vector<std::string> values;
  // "FILE:LINE"
  std::string place;
};

// The keys of a TOML file without tables, in the order of their lines.
Result<std::vector<ConfigEntry>> read_config_file(const std::string& path);

// The text of a file of at most 1 MiB, less any byte order mark.
Result<std::string> read_text_file(const std::string& path);

}  // namespace xlfs

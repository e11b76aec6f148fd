#include "fusefs/cli/site_config.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "engine/base/text.h"
#include "fusefs/cli/config_file.h"
#include "fusefs/cli/drive_pattern.h"
#include "fusefs/cli/mount_table.h"
#include "fusefs/cli/quantities.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

struct Switch {
  std::string_view on;
  std::string_view off;
};

constexpr std::array<Switch, 8> kSwitches = {{{"allow_other", ""},
                                              {"dev", "nodev"},
                                              {"inode32", ""},
                                              {"noatime", "atime"},
                                              {"noexec", "exec"},
                                              {"ro", "rw"},
                                              {"suid", "nosuid"},
                                              {"sync", "async"}}};

// These speak to mount(8) or systemd, or ask for what always holds.
constexpr std::array<std::string_view, 15> kWithoutEffect = {
    "_netdev",  "auto",       "comment", "default_permissions", "defaults",   "lazytime",
    "noauto",   "nodiratime", "nofail",  "nolazytime",          "norelatime", "nouser",
    "relatime", "user",       "users"};

// The value of an option, and the directory that a relative path in it starts from.
struct Value {
  std::string_view text;
  const fs::path& base;
};

Result<void> set_path(std::string& field, Value value) {
  field = XLFS_TRY(resolve_path(value.base / value.text));
  return {};
}

// Not resolved, so that it may be a pipe under /dev/fd.
Result<void> set_secret_path(std::string& field, Value value) {
  field = value.base / value.text;
  return {};
}

Result<void> set_id(std::optional<uint32_t>& field, Value value) {
  field = parse_integer<uint32_t>(value.text);
  if (field && *field != static_cast<uint32_t>(-1)) return {};
  return invalid(concat("'", value.text, "' is not a numeric id"));
}

Result<void> set_parity(SiteConfig& config, Value value) {
  config.parity = parse_integer<int>(value.text);
  if (config.parity && *config.parity >= 0) return {};
  return invalid(concat("'", value.text, "' is not a number of drives"));
}

Result<void> set_umask(SiteConfig& config, Value value) {
  const auto mask = parse_integer<mode_t>(value.text, 8);
  if (!mask || *mask > 0777) return invalid(concat("'", value.text, "' is not a mask such as 022"));
  config.umask = *mask;
  return {};
}

Result<void> set_history(SiteConfig& config, Value value) {
  config.history = XLFS_TRY(parse_duration(value.text));
  // Zero could as well be meant as "for ever", and would then destroy all history.
  if (config.history->count() == 0) return invalid("leave it out, or give an age such as 30d");
  return {};
}

Result<void> set_log_level(SiteConfig& config, Value value) {
  constexpr std::array<std::pair<std::string_view, Logger::Level>, 4> kLevels = {
      {{"debug", Logger::Level::kDebug},
       {"info", Logger::Level::kInfo},
       {"warning", Logger::Level::kWarning},
       {"error", Logger::Level::kError}}};
  for (const auto& [name, level] : kLevels) {
    if (name != value.text) continue;
    config.log_level = level;
    return {};
  }
  return invalid(concat("'", value.text, "' is not debug, info, warning or error"));
}

struct Setting {
  std::string_view name;
  // In a config file. Everything else is a string there.
  bool is_integer;
  Result<void> (*set)(SiteConfig&, Value);
};

constexpr std::array<Setting, 14> kSettings = {{
    {"bucket", false,
     [](SiteConfig& config, Value value) {
       config.bucket = value.text;
       return check_bucket_name(value.text);
     }},
    {"cache_dir", false, [](SiteConfig& c, Value value) { return set_path(c.cache_dir, value); }},
    {"certs_dir", false, [](SiteConfig& c, Value value) { return set_path(c.certs_dir, value); }},
    {"credentials_file", false,
     [](SiteConfig& config, Value value) {
       return set_secret_path(config.credentials_file, value);
     }},
    {"gid", true, [](SiteConfig& config, Value value) { return set_id(config.gid, value); }},
    {"history", false, set_history},
    {"kms_key_file", false,
     [](SiteConfig& config, Value value) { return set_secret_path(config.kms_key_file, value); }},
    {"listen", false,
     [](SiteConfig& config, Value value) {
       config.listen = value.text;
       return Result<void>();
     }},
    {"log_file", false, [](SiteConfig& c, Value value) { return set_path(c.log_file, value); }},
    {"log_level", false, set_log_level},
    {"parity", true, set_parity},
    {"scanner_speed", false,
     [](SiteConfig& config, Value value) -> Result<void> {
       config.scanner_speed = XLFS_TRY(parse_scan_speed(value.text));
       return {};
     }},
    {"uid", true, [](SiteConfig& config, Value value) { return set_id(config.uid, value); }},
    {"umask", false, set_umask},
}};

const Setting* find_setting(std::string_view name) {
  const auto* found = std::find_if(kSettings.begin(), kSettings.end(),
                                   [name](const Setting& setting) { return setting.name == name; });
  return found == kSettings.end() ? nullptr : found;
}

const Switch* find_switch(std::string_view name) {
  const auto* found = std::find_if(kSwitches.begin(), kSwitches.end(), [name](const Switch& it) {
    return !name.empty() && (it.on == name || it.off == name);
  });
  return found == kSwitches.end() ? nullptr : found;
}

void flip(SiteConfig& config, const Switch& which, bool on) {
  config.switches.erase(std::string(which.on));
  if (on) config.switches.emplace(which.on);
}

Result<void> set(SiteConfig& config, const Setting& setting, Value value) {
  if (value.text.empty()) return invalid(concat(setting.name, " needs a value"));
  const Result<void> result = setting.set(config, value);
  return result ? result : invalid(concat(setting.name, ": ", result.error().message));
}

// Succeeds for an option that needs no action.
Result<void> check_other_option(std::string_view name, std::string_view noun) {
  if (name.starts_with("x-") || name.starts_with("X-") ||
      std::find(kWithoutEffect.begin(), kWithoutEffect.end(), name) != kWithoutEffect.end()) {
    return {};
  }
  if (name == "cache_size" || name == "state_dir") {
    return invalid(concat(name, " is for a URL source, which is not supported; leave it out"));
  }
  if (name == "remount" || name == "strictatime" || name == "dirsync") {
    return invalid(concat(name, " is not supported; leave it out"));
  }
  return invalid(concat("unknown ", noun, " '", name, "'; `man xlfs` lists them"));
}

Result<void> apply_option(SiteConfig& config, std::string_view option) {
  const std::string_view name = option.substr(0, option.find('='));
  if (const Setting* setting = find_setting(name)) {
    return set(config, *setting, {option.substr(std::min(name.size() + 1, option.size())), {}});
  }
  const Switch* which = find_switch(name);
  if (which == nullptr) return check_other_option(name, "option");
  if (name != option) return invalid(concat(name, " takes no value"));
  flip(config, *which, name == which->on);
  return {};
}

Result<void> add_drives(SiteConfig& config, std::string_view pattern, const fs::path& base) {
  if (pattern.empty()) return invalid("a drive's path is empty");
  if (pattern.find("://") != std::string_view::npos) {
    // The URL is not quoted, since it may hold a password.
    return Error{ErrorCode::kUnsupported, "a URL source is not supported; name local drives"};
  }
  for (const std::string& path : XLFS_TRY(expand_drive_pattern(pattern))) {
    config.drives.push_back(XLFS_TRY(resolve_path(base / path)));
  }
  return {};
}

Result<void> apply_entry(SiteConfig& config, const ConfigEntry& entry, const fs::path& base) {
  using Type = ConfigEntry::Type;
  if (entry.key == "format_version") {
    if (entry.type == Type::kInteger && entry.values[0] == "1") return {};
    return invalid("this xlfs reads only format_version = 1");
  }
  if (entry.key == "drives") {
    if (entry.type != Type::kString && entry.type != Type::kStringList) {
      return invalid("drives must be a pattern in quotes, or a list of them");
    }
    for (const std::string& pattern : entry.values) XLFS_TRY(add_drives(config, pattern, base));
    return {};
  }
  if (const Setting* setting = find_setting(entry.key)) {
    if (entry.type != (setting->is_integer ? Type::kInteger : Type::kString)) {
      return invalid(
          concat(entry.key, " must be ", setting->is_integer ? "a number" : "a string in quotes"));
    }
    return set(config, *setting, {entry.values[0], base});
  }
  const Switch* which = find_switch(entry.key);
  if (which == nullptr) return check_other_option(entry.key, "key");
  if (entry.type != Type::kBoolean) return invalid(concat(entry.key, " must be true or false"));
  flip(config, *which, (entry.key == which->on) == (entry.values[0] == "true"));
  return {};
}

}  // namespace

Result<SiteConfig> load_source(const std::string& source) {
  SiteConfig config;
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (fs::is_directory(status) || !(fs::exists(status) || source.ends_with(".toml"))) {
    XLFS_TRY(add_drives(config, source, {}));
    config.source = XLFS_TRY(resolve_path(source));
    return config;
  }

  config.source = XLFS_TRY(resolve_path(source));
  const fs::path base = fs::path(config.source).parent_path();
  for (const ConfigEntry& entry : XLFS_TRY(read_config_file(source))) {
    const Result<void> applied = apply_entry(config, entry, base);
    if (!applied) return invalid(concat(entry.place, ": ", applied.error().message));
  }
  if (config.drives.empty()) {
    return invalid(concat(source, " names no drives; add a line like drives = \"/data/d{1...4}\""));
  }
  return config;
}

Result<void> apply_options(SiteConfig& config, std::string_view options) {
  std::string option;
  for (size_t index = 0; index <= options.size(); ++index) {
    if (index == options.size() || options[index] == ',') {
      if (!option.empty()) XLFS_TRY(apply_option(config, option));
      option.clear();
      continue;
    }
    if (options.substr(index, 2) == "\\,") ++index;
    option += options[index];
  }
  return {};
}

}  // namespace xlfs

#include "fusefs/config/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "engine/api/shared_store.h"
#include "fusefs/config/drive_pattern.h"
#include "fusefs/config/paths.h"
#include "fusefs/config/settings.h"
#include "fusefs/config/spelling.h"
#include "peersync/http/syntax.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

// An option that takes no value.
struct Switch {
  std::string_view on;
  std::string_view off;
  // Null for a switch that goes into SiteConfig::switches.
  bool SiteConfig::*field = nullptr;
  OptionScope scope = OptionScope::kMount;
};

constexpr std::array<Switch, 13> kSwitches = {
    {{"allow_other", ""},
     {"dev", "nodev"},
     {"format", "", &SiteConfig::format, OptionScope::kDrives},
     {"guard", "", &SiteConfig::guard},
     {"inode32", ""},
     {"instance_role", "", &SiteConfig::instance_role, OptionScope::kUrls},
     {"noatime", "atime"},
     {"noexec", "exec"},
     {"noformat", "", &SiteConfig::noformat, OptionScope::kDrives},
     {"ro", "rw"},
     {"suid", "nosuid"},
     {"sync", "async"},
     {"updatedb", "", &SiteConfig::updatedb, OptionScope::kUrls}}};

// These options are meant for mount(8) or systemd, or ask for what always holds.
constexpr std::array<std::string_view, 16> kWithoutEffect = {
    "_netdev",    "auto",   "default_permissions", "defaults",   "group",  "lazytime", "noauto",
    "nodiratime", "nofail", "nolazytime",          "norelatime", "nouser", "owner",    "relatime",
    "user",       "users"};

constexpr std::array<std::string_view, 4> kKeysOfFileOnly = {"drives", "format_version",
                                                             "mountpoint", "urls"};

// Takes what follows the bucket in a URL.
Result<std::string> parse_prefix(std::string_view path) {
  constexpr size_t kMaxPrefixBytes = 512;
  if (path.empty()) return std::string();
  std::string prefix = http::percent_decode(path).value_or("");
  if (prefix.ends_with('/')) prefix.pop_back();
  const auto is_name = [](std::string_view segment) {
    return can_be_a_name(segment) && segment != last_segment_of(keys::kRecordPrefix);
  };
  if (path.find_first_of("?#") != path.npos || !is_utf8(prefix) ||
      prefix.size() > kMaxPrefixBytes || !std::ranges::all_of(split(prefix, '/'), is_name)) {
    return invalid(
        "the path after the bucket must be at most 512 bytes of directory names, with no ",
        "'.' or '..'; write a '%', '?', '#', ',' or '@' in it as %25, %3F, %23, %2C or %40");
  }
  return prefix + '/';
}

const Setting* find_setting(std::string_view name) {
  for (const Setting& setting : all_settings()) {
    if (setting.name == name) return &setting;
  }
  return nullptr;
}

const Switch* find_switch(std::string_view name) {
  const auto* found = std::ranges::find_if(kSwitches, [name](const Switch& it) {
    return !name.empty() && (it.on == name || it.off == name);
  });
  return found == kSwitches.end() ? nullptr : found;
}

bool has_no_effect(std::string_view name) {
  return contains(kWithoutEffect, name);
}

bool is_remark(std::string_view name) {
  return name == "comment" || name.starts_with("x-");
}

void flip(SiteConfig& config, const Switch& which, bool on, const std::string& place) {
  const std::string name(which.on);
  config.given[name] = {on ? "true" : "false", place};
  if (which.field != nullptr) {
    config.*which.field = on;
  } else if (on) {
    config.switches.insert(name);
  } else {
    config.switches.erase(name);
  }
}

Result<void> assign(SiteConfig& config, const Setting& setting, Setting::Value value,
                    const std::string& place) {
  if (value.text.empty()) return invalid(setting.name, " needs a value");
  config.given[std::string(setting.name)] = {std::string(value.text), place};
  const Result<void> result = setting.set(config, value);
  return result ? result : invalid(setting.name, ": ", result.error().message);
}

Error unknown_name(std::string_view name, bool is_key) {
  if (name == "remount" || name == "strictatime" || name == "dirsync") {
    return invalid(name, " is not supported; leave it out");
  }
  std::vector<std::string> known = option_spellings();
  for (std::string& spelling : known) std::erase(spelling, '=');
  if (is_key) {
    known.insert(known.end(), kKeysOfFileOnly.begin(), kKeysOfFileOnly.end());
  } else {
    known.insert(known.end(), kWithoutEffect.begin(), kWithoutEffect.end());
  }
  return invalid("unknown ", is_key ? "key" : "option", " '", name, "'; the nearest is '",
                 nearest_word(name, known), "', and `man xlfs.conf` lists all");
}

Result<void> apply_option(SiteConfig& config, std::string_view option,
                          const std::string& directory) {
  const std::string name = to_lower(option.substr(0, option.find('=')));
  const bool has_value = name.size() < option.size();
  if (const Setting* setting = find_setting(name)) {
    return assign(config, *setting, {has_value ? option.substr(name.size() + 1) : "", directory},
                  {});
  }
  // mount(8) passes on user=NAME. Any other ignored option is refused if it has a value, such as
  // group=staff, since that was meant to have an effect.
  if (is_remark(name) || name == "user") return {};
  const Switch* which = find_switch(name);
  if (which == nullptr && !has_no_effect(name)) return unknown_name(name, false);
  if (has_value) return invalid(name, " takes no value");
  if (which != nullptr) flip(config, *which, name == which->on, {});
  return {};
}

Result<void> apply_key_of_file(SiteConfig& config, const ConfigEntry& entry,
                               const std::string& directory) {
  using enum ConfigEntry::Type;
  if (entry.key == "format_version") {
    if (entry.values == std::vector<std::string>{"1"}) return {};
    return invalid("this xlfs reads only format_version = 1");
  }
  SiteConfig::Given& given = config.given[entry.key] = {{}, entry.place};
  for (const std::string& value : entry.values) given.text += value + '\n';

  if (entry.key == "mountpoint") {
    if (entry.type != kString || entry.values[0].empty()) {
      return invalid("mountpoint must be a path in quotes");
    }
    XLFS_TRY(check_no_tilde(entry.values[0]));
    config.mountpoint = XLFS_TRY(resolve_path(fs::path(directory) / entry.values[0]));
    return {};
  }
  if (entry.type != kString && entry.type != kStringList) {
    return invalid(entry.key, " must be a string in quotes, or a list of them");
  }
  for (const std::string& value : entry.values) {
    if (entry.key == "drives") {
      XLFS_TRY(add_drives(config, value, directory));
      continue;
    }
    for (const std::string_view url : split(value, ',')) XLFS_TRY(add_url(config, url));
  }
  return {};
}

Result<void> check_is_one_value(const ConfigEntry& entry) {
  if (entry.type == ConfigEntry::Type::kString) return {};
  // As a number, a mask could be meant in octal or in decimal.
  if (entry.key == "umask") return invalid("umask must be in quotes, such as \"022\"");
  if (entry.type == ConfigEntry::Type::kInteger) return {};
  return invalid(entry.key, " must be a string in quotes, or a whole number");
}

}  // namespace

Result<void> apply_options(SiteConfig& config, std::string_view options,
                           const std::string& directory) {
  std::string option;
  for (size_t index = 0; index <= options.size(); ++index) {
    // No option starts with a digit, so the commas of a schedule need no escape.
    const bool is_in_schedule = option.starts_with("snapshots=") && index + 1 < options.size() &&
                                std::isdigit(static_cast<unsigned char>(options[index + 1])) != 0;
    if (index == options.size() || (options[index] == ',' && !is_in_schedule)) {
      if (!option.empty()) XLFS_TRY(apply_option(config, option, directory));
      option.clear();
      continue;
    }
    if (options.substr(index, 2) == "\\,") ++index;
    option += options[index];
  }
  return {};
}

Result<void> apply_entry(SiteConfig& config, const ConfigEntry& entry,
                         const std::string& directory) {
  if (contains(kKeysOfFileOnly, entry.key)) {
    return apply_key_of_file(config, entry, directory);
  }
  if (const Setting* setting = find_setting(entry.key)) {
    XLFS_TRY(check_is_one_value(entry));
    return assign(config, *setting, {entry.values[0], directory}, entry.place);
  }
  if (is_remark(entry.key)) return {};
  const Switch* which = find_switch(entry.key);
  const bool is_boolean = entry.type == ConfigEntry::Type::kBoolean;
  if (which == nullptr) {
    // A line such as user = "backup" was meant to have an effect, so only a boolean is ignored.
    if (has_no_effect(entry.key) && is_boolean) return {};
    return unknown_name(entry.key, true);
  }
  if (!is_boolean) return invalid(entry.key, " must be true or false, without quotes");
  flip(config, *which, (entry.key == which->on) == (entry.values[0] == "true"), entry.place);
  return {};
}

bool is_url(std::string_view source) {
  return source.find("://") != std::string_view::npos;
}

Result<void> add_url(SiteConfig& config, std::string_view url) {
  // The URL is not quoted, since it may hold a password.
  if (url.find('@') != std::string_view::npos || !is_url(url)) {
    return invalid(
        "a URL is http://HOST[:PORT] or https://HOST[:PORT], and its credentials go in "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  url = trim(url);
  const std::string_view endpoint = url.substr(0, url.find('/', url.find("://") + 3));
  const auto [bucket, rest] =
      http::split_once(url.substr(std::min(endpoint.size() + 1, url.size())), '/');
  if (!bucket.empty() ? !check_bucket_name(bucket) : !rest.empty())
    return invalid("what follows ", endpoint, "/ must start with the name of a bucket");
  const std::string prefix = XLFS_TRY(parse_prefix(rest));
  if (!config.urls.empty() && (bucket != config.url_bucket || prefix != config.url_prefix)) {
    return invalid("the URLs must all name the same bucket and path, or none");
  }
  config.url_bucket = bucket;
  config.url_prefix = prefix;
  config.urls.emplace_back(endpoint);
  return {};
}

Result<void> add_drives(SiteConfig& config, std::string_view pattern,
                        const std::string& directory) {
  if (pattern.empty()) return invalid("a drive's path is empty");
  if (is_url(pattern)) return invalid("a URL is no drive; give it as urls = \"...\"");
  XLFS_TRY(check_no_tilde(pattern));
  for (const std::string& path : XLFS_TRY(expand_drives(pattern, directory))) {
    config.drives.push_back(XLFS_TRY(resolve_path(fs::path(directory) / path)));
  }
  return {};
}

OptionScope scope_of_option(std::string_view name) {
  if (const Setting* setting = find_setting(name)) return setting->scope;
  const Switch* which = find_switch(name);
  return which == nullptr ? OptionScope::kAll : which->scope;
}

std::vector<std::string> option_spellings() {
  std::vector<std::string> spellings;
  for (const Setting& setting : all_settings()) spellings.push_back(concat(setting.name, '='));
  for (const Switch& which : kSwitches) {
    spellings.emplace_back(which.on);
    if (!which.off.empty()) spellings.emplace_back(which.off);
  }
  std::ranges::sort(spellings);
  return spellings;
}

}  // namespace xlfs

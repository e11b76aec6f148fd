#pragma once

#include "fusefs/config/config_file.h"
#include "fusefs/config/site_config.h"

// The options of a daemon, as -o and a config file give them. `directory` is where a relative path
// starts; empty for the working directory.
namespace xlfs {

// Applies the value of a -o flag: "NAME[=VALUE],...", where "\," is a comma within a value.
Result<void> apply_options(SiteConfig& config, std::string_view options,
                           const std::string& directory);
Result<void> apply_entry(SiteConfig& config, const ConfigEntry& entry,
                         const std::string& directory);

bool is_url(std::string_view source);
Result<void> add_url(SiteConfig& config, std::string_view url);
Result<void> add_drives(SiteConfig& config, std::string_view pattern, const std::string& directory);

// What an option applies to: any daemon, a mount, a site on drives, or a URL source.
enum class OptionScope { kAll, kMount, kDrives, kUrls };
OptionScope scope_of_option(std::string_view name);

// The names of the options that have an effect. The name of one that takes a value ends with "=".
std::vector<std::string> option_spellings();

}  // namespace xlfs

#pragma once

#include <span>

#include "fusefs/config/options.h"

namespace xlfs {

// An option that takes a value.
struct Setting {
  struct Value {
    // Not empty.
    std::string_view text;
    // Where a relative path starts.
    const std::string& directory;
  };

  std::string_view name;
  OptionScope scope;
  Result<void> (*set)(SiteConfig&, Value);
};

std::span<const Setting> all_settings();

}  // namespace xlfs

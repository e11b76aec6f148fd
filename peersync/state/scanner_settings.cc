#include "peersync/state/scanner_settings.h"

namespace xlfs {

ConfigSubsystem scanner_subsystem(Scanner& scanner, ScanSpeed usual) {
  const auto check = [](std::string_view value) -> Result<void> {
    XLFS_TRY(parse_scan_speed(value));
    return {};
  };
  return {.name = "scanner",
          .description = "the background scan that heals, expires and counts",
          .keys = {{"speed", "default", "slowest|slow|default|fast|fastest",
                    "how hard it works; default means the scanner_speed= option", check}},
          .apply = [&scanner, usual](const ConfigTargets& in_force) {
            const auto speed = parse_scan_speed(value_of(in_force.begin()->second, "speed"));
            scanner.set_speed(speed && *speed != ScanSpeed::kDefault ? *speed : usual);
          }};
}

}  // namespace xlfs

#pragma once

#include "engine/scan/scanner.h"
#include "peersync/state/server_config.h"

namespace xlfs {

// The "scanner" settings. The ServerConfig must make no change once the scanner is gone.
// speed=default stands for `usual`.
ConfigSubsystem scanner_subsystem(Scanner& scanner, ScanSpeed usual);

}  // namespace xlfs

#pragma once

#include "engine/base/result.h"

namespace xlfs {

// Checks, for each layout, that the erasure library gives the known answers on this processor.
// Wrong parity would otherwise show only once a drive is lost, as wrong bytes.
Result<void> check_erasure_code();

}  // namespace xlfs

#pragma once

#include "engine/heal/key_healer.h"

namespace xlfs {

// Heals every key that any online drive has, removes debris, and then makes current the drives that
// stayed online throughout.
Result<HealReport> heal_everything(const KeyHealer::Wiring& wiring, const HealOptions& options,
                                   const HealProgress& progress);

}  // namespace xlfs

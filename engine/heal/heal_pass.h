#pragma once

#include "engine/heal/key_healer.h"

// The three ways to make the drives of one set whole. Each ends by making current the drives that
// it has healed, if they stayed online throughout.

namespace xlfs {

// Heals every key that any online drive has, and removes debris.
Result<HealReport> heal_everything(const KeyHealer::Wiring& wiring, const HealOptions& options,
                                   const HealProgress& progress);

// Heals the drives that have only missed some batches, by going over the keys that those changed.
// A drive for which they are not all listed is left for rebuild().
Result<HealReport> catch_up(const KeyHealer::Wiring& wiring, const HealOptions& options);

// Heals the drives that are not current from a walk of all keys, and goes on from where the last
// walk stopped. The metadata, the small files and the data that has fewer shards to spare than
// usual come first, and the rest in a second round. The set must be verified.
Result<HealReport> rebuild(const KeyHealer::Wiring& wiring, const HealOptions& options);

}  // namespace xlfs

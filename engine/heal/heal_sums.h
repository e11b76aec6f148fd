#pragma once

#include "engine/api/heal_report.h"

namespace xlfs {

void add_counts(HealCounts& sum, const HealCounts& more);
// Adds the counts and the lists of `more`.
void add_report(HealReport& sum, HealReport more);

}  // namespace xlfs

#include "engine/heal/heal_sums.h"

#include <algorithm>
#include <iterator>

namespace xlfs {

void add_counts(HealCounts& sum, const HealCounts& more) {
  for (const auto field :
       {&HealCounts::keys_checked, &HealCounts::keys_healed, &HealCounts::bytes_healed,
        &HealCounts::debris_removed, &HealCounts::versions_lost, &HealCounts::versions_fetched,
        &HealCounts::bytes_checked})
    sum.*field += more.*field;
}

void add_report(HealReport& sum, HealReport more) {
  const auto append = [](auto& to, auto& from) { std::ranges::move(from, std::back_inserter(to)); };
  add_counts(sum.counts, more.counts);
  append(sum.lost, more.lost);
  sum.lost.resize(std::min(sum.lost.size(), HealReport::kMaxListed));
  append(sum.adopted_drives, more.adopted_drives);
  append(sum.unhealed_drives, more.unhealed_drives);
  sum.mended_drives.merge(more.mended_drives);
}

}  // namespace xlfs

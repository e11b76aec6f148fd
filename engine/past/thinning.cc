#include "engine/past/thinning.h"

#include "engine/api/metadata_keys.h"

namespace xlfs {

std::optional<Timestamp> thinning_time(Timestamp from, Timestamp until) {
  std::optional<Timestamp> end;
  for (const auto& [step, kept_for] : kThinningSteps) {
    const Timestamp moment = round_down(until - 1ns, step);
    if (moment >= from) end = kept_for ? moment + *kept_for : Timestamp::max();
  }
  return end;
}

bool is_thinned(const ObjectVersion& version, Timestamp now) {
  return time_in(version.system, keys::kThinAt).value_or(Timestamp::max()) <= now;
}

}  // namespace xlfs

#pragma once

#include <array>
#include <optional>

#include "engine/api/site_store.h"

namespace xlfs {

// A file that stays open, such as a database, gets a checkpoint at each cut. The history keeps
// those that show it at a whole second, minute or hour of UTC, and so keeps the same moments of all
// files.
struct ThinningStep {
  std::chrono::seconds step;
  // How long those moments are kept. If absent, for as long as the history lasts.
  std::optional<std::chrono::seconds> kept_for;
};

// The finest first.
inline constexpr std::array<ThinningStep, 3> kThinningSteps{
    {{1s, 10min}, {1min, 24h}, {1h, std::nullopt}}};

// The whole multiple of `step` at or before `time`.
inline Timestamp round_down(Timestamp time, std::chrono::seconds step) {
  return time - time.time_since_epoch() % step;
}

// Until when to keep the checkpoint that the past shows for the times from `from` up to `until`.
// Empty if it is not to be kept at all.
std::optional<Timestamp> thinning_time(Timestamp from, Timestamp until);
// Whether this is a kept checkpoint whose time is up.
bool is_thinned(const ObjectVersion& version, Timestamp now);

}  // namespace xlfs

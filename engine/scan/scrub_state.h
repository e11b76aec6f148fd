#pragma once

#include <map>

#include "engine/api/heal_report.h"

namespace xlfs {

// One pass of the scrub over the whole site.
struct ScrubPass {
  Timestamp started_at;
  // Zero while the pass is under way.
  Timestamp ended_at;
  HealCounts counts;
  // Some drive was not online for part of the pass, so not all of its bytes were read.
  bool missed_drives = false;
};

// What the scrub keeps across restarts.
struct ScrubState {
  // A bucket and a key.
  using Name = std::pair<std::string, std::string>;

  std::optional<ScrubPass> running;
  // The running pass is done with the keys up to this one.
  Name done;
  // The key that it was in the middle of, in the same bucket, and how far it had got there.
  std::string begun_key;
  std::optional<PartPlace> begun_part;

  std::optional<ScrubPass> last;
  // The keys that could not be mended, with how many versions each has lost.
  std::map<Name, uint64_t> lost;

  std::string encode() const;
  // Empty if the bytes are damaged, or of a newer format.
  static std::optional<ScrubState> decode(std::string_view bytes);
};

}  // namespace xlfs

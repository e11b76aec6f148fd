#include "engine/drive/drive_health.h"
#include "engine/heal/meta_remains.h"
#include "engine/meta/packed_versions.h"
#include "engine/scan/scrub_state.h"
#include "fusefs/config/refill_note.h"
#include "peersync/failover/peer_copies.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

std::string sound_meta(int position) {
  const StoredVersion version{.stamp = from_unix_ns(5), .layout = Layout::rotated(4, 2, 0)};
  return PackedVersions({&version, 1}).file(position);
}

void fuzz(std::string_view input) {
  if (const auto state = ScrubState::decode(input))
    invariant(ScrubState::decode(state->encode())->encode() == state->encode(), "a state changed");
  if (const auto faults = DriveFaults::decode(input))
    invariant(DriveFaults::decode(faults->encode()) == faults, "the faults changed");
  if (const auto note = RefillNote::decode(input))
    invariant(RefillNote::decode(note->encode())->encode() == note->encode(), "a note changed");
  if (const auto history = decode_history(input)) {
    for (const OutsideHistory::Version& one : *history)
      invariant(one.version.size_bytes <= kMaxObjectBytes, "a version is too large");
  }
  const std::vector<std::string> files{std::string(input), sound_meta(1), sound_meta(2), ""};
  const MetaCopies copies = mend_by_majority(files);
  invariant(copies[1].is_valid() && !copies[3].is_valid(), "a copy was misjudged");
  invariant(newest_entries_in(files).size() >= 2, "a sound copy has no newest entry");
}

Seeds seeds() {
  const ScrubState state{.running = ScrubPass{from_unix_ns(9)},
                         .done = {"bucket", "a"},
                         .begun_key = "b",
                         .begun_part = PartPlace{{}, 3},
                         .last = ScrubPass{from_unix_ns(1), from_unix_ns(2), {5, 1}},
                         .lost = {{{"bucket", "c"}, 2}}};
  const ObjectVersion version{
      .stamp = from_unix_ns(7), .parts = {{1, 10}}, .user = {{"etag", "x"}}};
  return {state.encode(), DriveFaults{1, 2, from_unix_ns(3)}.encode(),
          encode_history("bucket", "key", {&version, 1}), sound_meta(0),
          RefillNote{{}, "a", "http://a.example", "b", "async", 4}.encode()};
}

const Fuzzer kFuzzer("healing", fuzz, seeds);

}  // namespace
}  // namespace xlfs

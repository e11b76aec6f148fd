#include "engine/commit/change_log.h"
#include "engine/commit/commit_record.h"
#include "engine/commit/missed_keys.h"
#include "engine/commit/usage_ledger.h"
#include "engine/drive/checked_file.h"
#include "engine/log/log_format.h"
#include "engine/roster/drive_state.h"
#include "engine/roster/pool_record.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void read_frames(std::string_view input) {
  constexpr SegmentId kSegment{7, 1};
  parse_frame(input, kSegment, 0);
  std::string image;
  append_frame(image, kSegment, 0, {1, true, true, input});
  const auto frame = parse_frame(image, kSegment, 0);
  invariant(frame && frame->bytes == input, "a frame cannot be read back");
  invariant(!parse_frame(image, {7, 2}, 0), "a frame is taken for another segment's");
}

void fuzz(std::string_view input) {
  read_frames(input);
  SegmentId::decode(input);
  SegmentId::decode(wrap_checked("LSEG", input));
  std::ignore = unwrap_checked(kLogHeadKind, input);
  std::ignore = LogHead::decode(input);
  std::ignore = DriveState::decode(input);
  std::ignore = PartReference::decode(input);
  std::ignore = ChangeLog::parse_file(wrap_checked("CHNG", input));
  std::ignore = UsageLedger::parse_file(wrap_checked("USED", input));
  std::ignore = MissedKeys::parse_file(wrap_checked("MISS", input));
  if (const auto pools = PoolRecord::decode(input))
    invariant(PoolRecord::decode(pools->encode()).take() == *pools, "a list of pools has changed");
  if (const auto record = CommitRecord::decode(input)) {
    invariant(CommitRecord::decode(record->encode()).ok(), "a commit record cannot be read back");
  }
}

Seeds seeds() {
  CommitRecord record{.made_buckets = {"bucket"}, .growth = {{"bucket", 5}}};
  record.batch.changes.push_back({Change::Kind::kVersionAdded, "bucket", "key"});
  PoolRecord pools{.revision = 1, .deployment = Uuid::random()};
  pools.add_pool({pools.deployment, {Uuid::random()}});
  return {record.encode(),
          pools.encode(),
          LogHead{.segment_bytes = kMinSegmentBytes}.encode(),
          SegmentId{7, 1}.encode(),
          DriveState{.epoch = 1}.encode(),
          PartReference{"name", Layout::rotated(4, 2, 0), 5}.encode()};
}

const Fuzzer kFuzzer("record_log", fuzz, seeds);

}  // namespace
}  // namespace xlfs

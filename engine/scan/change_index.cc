#include "engine/scan/change_index.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/past/shadows.h"

namespace xlfs {
namespace {

using Touches = ChangeIndex::Touches;

constexpr uint64_t kIndexFormat = 1;
constexpr std::string_view kHeadName = "change-index";
// Followed by the segment's Touches, in hex.
constexpr std::string_view kSegmentPrefix = "changes/";
constexpr size_t kKeysPerSegment = 4096;

void put_touches(Encoder& out, const Touches& touches) {
  out.number(static_cast<uint64_t>(touches.first_batch)).time(touches.first_stamp);
  out.number(static_cast<uint64_t>(touches.last_own_batch))
      .time(touches.last_own_at)
      .time(touches.last_received_at);
}

Touches take_touches(Decoder& in) {
  return {BatchId{in.number()}, in.time(), BatchId{in.number()}, in.time(), in.time()};
}

void widen(Touches& sum, const Touches& more) {
  sum = {std::min(sum.first_batch, more.first_batch), std::min(sum.first_stamp, more.first_stamp),
         std::max(sum.last_own_batch, more.last_own_batch),
         std::max(sum.last_own_at, more.last_own_at),
         std::max(sum.last_received_at, more.last_received_at)};
}

bool overlaps(const Touches& touches, const ChangeIndex::Range& range) {
  const bool has_own = range.own_after_batch ? touches.last_own_batch > *range.own_after_batch
                                             : touches.last_own_at > range.own_after;
  return (has_own || touches.last_received_at > range.received_after) &&
         touches.first_batch <= range.until_batch && touches.first_stamp <= range.stamped_until;
}

void add_batch(ChangeIndex::Segment& segment, const CommittedBatch& batch) {
  using enum Change::Kind;
  for (const Change& change : batch.changes) {
    const bool is_of_bucket = change.kind == kBucketMade || change.kind == kBucketRemoved ||
                              change.kind == kBucketSettingChanged;
    if (change.kind == kNothing || change.kind == kVersionUpdated ||
        change.bucket == keys::kSystemBucket)
      continue;
    const std::string_view key =
        is_of_bucket || change.key == keys::kBucketMarker ? "" : real_key_of(change.key);
    if (key.starts_with(keys::kRecordPrefix)) continue;
    Touches touch{batch.id, std::min(change.stamp, batch.committed_at)};
    if (batch.writer == Writer::kPeer) {
      touch.last_received_at = batch.committed_at;
    } else {
      touch.last_own_batch = batch.id;
      touch.last_own_at = std::max(change.stamp, batch.committed_at);
    }
    widen(segment[concat(change.bucket, '/', key)], touch);
  }
}

PutVersion index_object(LocalStore& store, std::string_view name, std::string bytes,
                        Timestamp now) {
  PutVersion put{std::string(keys::kSystemBucket), concat(keys::kStatePrefix, name), now};
  put.user.emplace(keys::kEtag, to_hex(md5(bytes)));
  put.parts.push_back(store.hold(std::move(bytes)));
  return put;
}

DeleteKey segment_removal(std::string_view name) {
  return {std::string(keys::kSystemBucket), concat(keys::kStatePrefix, kSegmentPrefix, name)};
}

// Each key is stored as the length that it shares with the one before, and the rest.
PutVersion segment_object(LocalStore& store, const ChangeIndex::Segment& segment, Timestamp now) {
  Encoder out;
  out.number(kIndexFormat).number(segment.size());
  Touches sum;
  std::string_view previous;
  for (const auto& [path, touches] : segment) {
    const size_t shared = std::ranges::mismatch(path, previous).in1 - path.begin();
    put_touches(out.number(shared).bytes(std::string_view(path).substr(shared)), touches);
    widen(sum, touches);
    previous = path;
  }
  Encoder name;
  put_touches(name, sum);
  return index_object(store, concat(kSegmentPrefix, to_hex(name.str())), out.take(), now);
}

}  // namespace

Result<ChangeIndex::Segment> ChangeIndex::decode_segment(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kIndexFormat) in.fail();
  Segment segment;
  std::string path;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    path.resize(in.up_to(path.size()));
    path += in.bytes();
    segment.emplace_hint(segment.end(), path, take_touches(in));
  }
  if (in.ok() && in.at_end()) return segment;
  return Error(ErrorCode::kCorrupt,
               "a segment of the change index is damaged, or of a newer format");
}

ChangeIndex::ChangeIndex(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {
  const auto saved = store_.load_state(kHeadName);
  if (!saved) return;
  Decoder in(*saved);
  if (in.number() != kIndexFormat) return;
  const Head head{BatchId{in.number()}, take_touches(in)};
  if (!in.ok()) return;
  head_ = head;
  store_.hold_changes(kHeadName, head.position);
}

Result<void> ChangeIndex::save(const Head& head, Batch batch) {
  Encoder out;
  put_touches(out.number(kIndexFormat).number(static_cast<uint64_t>(head.position)), head.lacks);
  batch.operations.emplace_back(index_object(store_, kHeadName, out.take(), clock_.now()));
  XLFS_TRY(store_.commit(std::move(batch)));
  head_ = head;
  store_.hold_changes(kHeadName, head.position);
  return {};
}

Result<void> ChangeIndex::restart() {
  Head head{store_.last_batch()};
  store_.hold_changes(kHeadName, head.position);
  head.lacks.last_own_batch = head.position;
  head.lacks.last_own_at = clock_.now();
  if (!store_.peers().empty() && !XLFS_TRY(store_.buckets()).empty())
    head.lacks.last_received_at = clock_.now();
  Batch batch{Writer::kInternal};
  for (const auto& [name, sum] : XLFS_TRY(segments()))
    batch.operations.emplace_back(segment_removal(name));
  return save(head, std::move(batch));
}

Result<void> ChangeIndex::start() {
  const std::lock_guard lock(mutex_);
  return head_ ? Result<void>() : restart();
}

Result<std::vector<std::pair<std::string, Touches>>> ChangeIndex::segments() {
  std::vector<std::pair<std::string, Touches>> all;
  for (std::string& name : XLFS_TRY(
           store_.child_names(keys::kSystemBucket, concat(keys::kStatePrefix, kSegmentPrefix)))) {
    const std::string bytes = from_hex(name).value_or("");
    Decoder in(bytes);
    const Touches sum = take_touches(in);
    if (in.ok()) all.emplace_back(std::move(name), sum);
  }
  std::ranges::sort(all, {}, [](const auto& segment) { return segment.second.first_batch; });
  return all;
}

Result<ChangeIndex::Segment> ChangeIndex::read_segment(const std::string& name) {
  const auto bytes = store_.load_state(concat(kSegmentPrefix, name));
  // A listing may name a segment that has just been replaced.
  if (bytes.is(ErrorCode::kNotFound)) return Segment();
  return bytes ? decode_segment(*bytes) : bytes.error();
}

Result<void> ChangeIndex::condense_log() {
  for (const BatchId end = store_.last_batch(); head_->position < end;) {
    const std::vector<CommittedBatch> batches =
        XLFS_TRY(store_.changes(head_->position, 4 * kKeysPerSegment));
    if (batches.empty()) break;
    Batch batch{Writer::kInternal};
    Segment open;
    if (const auto all = XLFS_TRY(segments()); !all.empty()) {
      open = XLFS_TRY(read_segment(all.back().first));
      // The last segment is written again with the new keys, unless it is full.
      if (open.size() < kKeysPerSegment) {
        batch.operations.emplace_back(segment_removal(all.back().first));
      } else {
        open.clear();
      }
    }
    for (const CommittedBatch& one : batches) {
      add_batch(open, one);
      if (open.size() < kKeysPerSegment && &one != &batches.back()) continue;
      if (!open.empty())
        batch.operations.emplace_back(
            segment_object(store_, std::exchange(open, {}), clock_.now()));
    }
    XLFS_TRY(save({batches.back().id, head_->lacks}, std::move(batch)));
  }
  return {};
}

Result<void> ChangeIndex::condense(Timestamp keep_from) {
  const std::lock_guard lock(mutex_);
  if (!head_) return {};
  const Result<void> condensed = condense_log();
  // The log has a hole, as it has after MinIO has run on the drives.
  if (condensed.is(ErrorCode::kStale, ErrorCode::kCorrupt)) return restart();
  XLFS_TRY(condensed);
  Head head = *head_;
  Batch batch{Writer::kInternal};
  for (const auto& [name, sum] : XLFS_TRY(segments())) {
    if (std::max(sum.last_own_at, sum.last_received_at) >= keep_from) break;
    widen(head.lacks, sum);
    batch.operations.emplace_back(segment_removal(name));
  }
  return batch.operations.empty() ? Result<void>() : save(head, std::move(batch));
}

Result<std::vector<std::string>> ChangeIndex::search(const Range& range, std::string_view prefix) {
  std::vector<std::string> paths;
  const auto collect = [&](const Segment& segment) {
    const size_t known = paths.size();
    for (auto next = segment.lower_bound(prefix);
         next != segment.end() && next->first.starts_with(prefix); ++next) {
      if (overlaps(next->second, range) &&
          !std::binary_search(paths.begin(), paths.begin() + known, next->first))
        paths.push_back(next->first);
    }
    std::inplace_merge(paths.begin(), paths.begin() + known, paths.end());
  };
  for (const auto& [name, sum] : XLFS_TRY(segments())) {
    if (overlaps(sum, range)) collect(XLFS_TRY(read_segment(name)));
  }
  const BatchId end = std::min(store_.last_batch(), range.until_batch);
  for (BatchId position = head_->position; position < end;) {
    const std::vector<CommittedBatch> batches = XLFS_TRY(store_.changes(position, kKeysPerSegment));
    Segment recent;
    for (const CommittedBatch& batch : batches) add_batch(recent, batch);
    collect(recent);
    position = batches.empty() ? end : batches.back().id;
  }
  return paths;
}

std::optional<std::vector<std::string>> ChangeIndex::changed(const Range& range,
                                                             std::string_view prefix) {
  const std::lock_guard lock(mutex_);
  if (!head_) return std::nullopt;
  const Touches& lacks = head_->lacks;
  const bool has_own =
      range.own_after_batch >= lacks.last_own_batch || range.own_after >= lacks.last_own_at;
  if (!has_own || range.received_after < lacks.last_received_at) return std::nullopt;
  auto paths = search(range, prefix);
  return paths ? std::optional(paths.take()) : std::nullopt;
}

}  // namespace xlfs

#include "engine/api/snapshot.h"

#include <algorithm>
#include <cctype>

namespace xlfs {
namespace {

constexpr uint64_t kSnapshotFormat = 1;
constexpr size_t kMaxSnapshotNameBytes = 100;

std::shared_ptr<const Snapshot> first_snapshot(const Snapshots& all, const auto& matches) {
  const auto found = std::ranges::find_if(*all, matches);
  return found == all->end() ? nullptr : std::shared_ptr<const Snapshot>(all, &*found);
}

}  // namespace

bool Snapshot::includes(Timestamp stamp, const Metadata& system) const {
  if (const auto holders = system.find(keys::kHeldBy); holders != system.end())
    return holders->second.find(id.str()) != std::string::npos;
  const auto written_after = parse_integer<uint64_t>(value_of(system, keys::kWrittenAfter));
  if (written_after && BatchId{*written_after} >= whole_since) return false;
  if (state == State::kDamaged) return true;
  if (const std::string_view stranded = value_of(system, keys::kStrandedAfter); !stranded.empty()) {
    const auto is_whole_after = [this](std::string_view batch) {
      return BatchId{parse_integer<uint64_t>(batch).value_or(UINT64_MAX)} < whole_since;
    };
    if (!stranded.starts_with(origin.str()) &&
        is_whole_after(stranded.substr(stranded.find(' ') + 1)) &&
        !is_whole_after(value_of(system, keys::kRegainedAfter)))
      return false;
  }
  const auto site = Uuid::parse(value_of(system, keys::kOrigin));
  if (!site) return stamp <= taken_at;
  if (const TermId written_in = term_in(system); written_in != term) return written_in < term;
  const auto cut = cuts.find(*site);
  const auto made_in = parse_integer<uint64_t>(value_of(system, keys::kBatch));
  return cut != cuts.end() && made_in ? BatchId{*made_in} <= cut->second.batch : stamp <= taken_at;
}

bool Snapshot::has_bucket(std::string_view bucket) const {
  if (state == State::kDamaged) return bucket != keys::kSystemBucket;
  return !is_deleted() && std::binary_search(buckets.begin(), buckets.end(), bucket);
}

void Snapshot::mark_deleted(Timestamp now) {
  *this = {
      .id = id, .name = name, .taken_at = taken_at, .state = State::kDeleted, .deleted_at = now};
}

std::shared_ptr<const Snapshot> snapshot_named(const Snapshots& all, std::string_view name) {
  return first_snapshot(all,
                        [name](const Snapshot& one) { return one.is_whole() && one.name == name; });
}

std::shared_ptr<const Snapshot> snapshot_with_id(const Snapshots& all, const Uuid& id) {
  return first_snapshot(all, [&id](const Snapshot& one) { return one.id == id; });
}

std::vector<std::shared_ptr<const Snapshot>> whole_snapshots(const Snapshots& all) {
  std::vector<std::shared_ptr<const Snapshot>> whole;
  for (const Snapshot& one : *all) {
    if (one.is_whole()) whole.emplace_back(all, &one);
  }
  return whole;
}

const Snapshot* snapshot_with_bucket(const Snapshots& all, std::string_view bucket) {
  return first_snapshot(all, [bucket](const Snapshot& one) { return one.has_bucket(bucket); })
      .get();
}

BatchId latest_whole_since(const Snapshots& all) {
  BatchId latest{};
  for (const Snapshot& snapshot : *all) {
    if (snapshot.is_whole() || snapshot.state == Snapshot::State::kDamaged)
      latest = std::max(latest, snapshot.whole_since);
  }
  return latest;
}

Result<void> check_snapshot_name(std::string_view name) {
  const auto is_plain = [](unsigned char letter) {
    return letter < 128 && std::isalnum(letter) != 0;
  };
  const auto is_allowed = [&](char letter) {
    return is_plain(letter) || letter == '-' || letter == '_' || letter == '.';
  };
  if (!name.empty() && name.size() <= kMaxSnapshotNameBytes && is_plain(name.front()) &&
      std::ranges::all_of(name, is_allowed)) {
    return {};
  }
  return Error(ErrorCode::kInvalidName, "'", printable(name), "' is not a valid name; use up to ",
               kMaxSnapshotNameBytes,
               " letters, digits, '-', '_' and '.', starting with a letter or digit");
}

void put_snapshot(Encoder& out, const Snapshot& snapshot) {
  out.bytes(snapshot.id.bytes()).bytes(snapshot.name).bytes(snapshot.origin.bytes());
  out.time(snapshot.taken_at).number(static_cast<uint64_t>(snapshot.term));
  out.number(snapshot.cuts.size());
  for (const auto& [site, cut] : snapshot.cuts)
    out.bytes(site.bytes()).number(static_cast<uint64_t>(cut.batch)).time(cut.at);
  out.number(snapshot.buckets.size());
  for (const std::string& bucket : snapshot.buckets) out.bytes(bucket);
  put_gaps(out, snapshot.exceptions);
  out.flag(snapshot.is_scheduled).time(snapshot.locked_until);
}

Snapshot take_snapshot(Decoder& in) {
  // Times are added to and subtracted from, so they must be far from the ends of their range.
  const auto take_time = [&in] {
    const Timestamp time = in.time();
    if (time < Timestamp() || time > Timestamp::max() - std::chrono::years(1)) in.fail();
    return time;
  };
  Snapshot snapshot{in.uuid(), in.string(), in.uuid(), take_time(), TermId{in.number()}};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const Uuid site = in.uuid();
    snapshot.cuts[site] = {BatchId{in.number()}, take_time()};
  }
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    snapshot.buckets.push_back(in.string());
  snapshot.exceptions = take_gaps(in);
  snapshot.is_scheduled = in.flag();
  snapshot.locked_until = take_time();
  if (!check_snapshot_name(snapshot.name) || !std::ranges::is_sorted(snapshot.buckets) ||
      contains(snapshot.buckets, keys::kSystemBucket))
    in.fail();
  return snapshot;
}

std::string encode_snapshot(const Snapshot& snapshot) {
  Encoder out;
  put_snapshot(out.number(kSnapshotFormat), snapshot);
  out.number(static_cast<uint64_t>(snapshot.state))
      .number(static_cast<uint64_t>(snapshot.whole_since));
  return out.time(snapshot.locked_here_until)
      .flag(snapshot.is_detached)
      .time(snapshot.deleted_at)
      .take();
}

Result<Snapshot> decode_snapshot(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kSnapshotFormat) in.fail();
  Snapshot snapshot = take_snapshot(in);
  snapshot.state = in.up_to(Snapshot::State::kDeleted);
  snapshot.whole_since = BatchId{in.number()};
  snapshot.locked_here_until = in.time();
  snapshot.is_detached = in.flag();
  snapshot.deleted_at = in.time();
  if (in.ok() && in.at_end()) return snapshot;
  return Error(ErrorCode::kCorrupt, "the record of a snapshot is damaged, or of a newer format");
}

}  // namespace xlfs

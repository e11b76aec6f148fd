// How a Progress is saved. xlfs-formats(5) describes it.
#include <algorithm>

#include "peersync/replication/send/progress.h"
#include "peersync/replication/wire/field_codec.h"

namespace xlfs {
namespace {

using namespace fields;

// Format 2 ends after the list of peers.
constexpr uint64_t kOldestProgressFormat = 2;
constexpr uint64_t kProgressFormat = 3;

void put_work(Encoder& out, const Work& work) {
  out.bytes(work.place.bucket).bytes(work.place.key).flag(work.all_removals);
  put_all(out, work.batch, work.since);
  out.number(work.count).number(work.size_bytes).number(work.removals.size());
  for (const auto& [id, stamp] : work.removals) put_all(out, id, stamp);
  out.number(work.resent.size());
  for (const VersionId& id : work.resent) put(out, id);
}

Work take_work(Decoder& in) {
  Work work{.place = {in.string(), in.string()}, .all_removals = in.flag()};
  work.batch = take_batch(in);
  work.since = in.time();
  work.count = in.number();
  work.size_bytes = in.number();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const VersionId id{in.uuid()};
    work.removals[id] = in.time();
  }
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    work.resent.insert(VersionId{in.uuid()});
  }
  return work;
}

void put_resync(Encoder& out, const ResyncStatus& resync) {
  put(out, resync.id);
  out.number(static_cast<uint64_t>(resync.state));
  put_all(out, resync.started_at, resync.updated_at);
  out.number(resync.checked.count).number(resync.checked.size_bytes);
}

ResyncStatus take_resync(Decoder& in) {
  return {in.uuid(), in.up_to(ResyncStatus::State::kCanceled), in.time(), in.time(),
          Tally{in.number(), in.number()}};
}

}  // namespace

std::string Progress::encode(BatchId saved_cursor) const {
  Encoder out;
  out.number(kProgressFormat);
  put(out, saved_cursor);
  out.flag(is_xlfs).flag(overflowed).flag(walk.has_value());
  if (walk) out.bytes(walk->bucket).bytes(walk->key);
  out.number(items_.size());
  for (const auto& [place, item] : items_) {
    put_work(out, item.all_work());
    out.flag(item.lane == Pace::kPatient).number(item.order).bytes(item.error);
    out.number(item.sources.size());
    for (const std::string& source : item.sources) out.bytes(source);
  }
  out.flag(walk_finds_owed).flag(resync.has_value());
  if (resync) put_resync(out, *resync);
  // The time of an idle link's watermark keeps moving, which is not worth a write to the drives.
  std::optional<Cut> kept = watermark;
  if (kept && !target) kept->at = {};
  put_all(out, orphans_until, kept);
  out.number(peers.size());
  for (const Uuid& site : peers) put(out, site);
  if (kept) put_gaps(out, kept->exceptions);
  put_all(out, whole_cut, offered_for, resends_before);
  out.flag(is_first_copy).flag(standing.has_value());
  if (standing) put_standing(out, *standing);
  return out.take();
}

Result<Progress> Progress::decode(std::string_view bytes) {
  Decoder in(bytes);
  const uint64_t format = in.number();
  if (format < kOldestProgressFormat || format > kProgressFormat) in.fail();
  Progress progress;
  progress.cursor = take_batch(in);
  progress.is_xlfs = in.flag();
  progress.overflowed = in.flag();
  if (in.flag()) progress.walk = Place{in.string(), in.string()};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Item item{take_work(in), in.flag() ? Pace::kPatient : Pace::kQuick, in.number()};
    item.error = in.bytes();
    for (size_t n = in.count(); n > 0 && in.ok(); --n) item.sources.insert(in.string());
    progress.next_order_ = std::max(progress.next_order_, item.order + 1);
    const Place place = item.work.place;
    progress.items_[place] = std::move(item);
  }
  progress.walk_finds_owed = in.flag();
  if (in.flag()) progress.resync = take_resync(in);
  progress.orphans_until = take_optional_time(in);
  progress.watermark = take_optional_cut(in);
  for (size_t left = in.count(); left > 0 && in.ok(); --left) progress.peers.insert(in.uuid());
  if (format > 2) {
    if (progress.watermark) progress.watermark->exceptions = take_gaps(in);
    if (in.flag()) progress.whole_cut = take_batch(in);
    progress.offered_for = take_term(in);
    progress.resends_before = take_term(in);
    progress.is_first_copy = in.flag();
    if (in.flag()) progress.standing = take_standing(in);
  }
  if (in.ok() && in.at_end()) return progress;
  return Error(ErrorCode::kCorrupt, "its format is unknown");
}

}  // namespace xlfs

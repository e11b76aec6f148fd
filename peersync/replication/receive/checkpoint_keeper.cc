#include "peersync/replication/receive/checkpoint_keeper.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "engine/past/thinning.h"
#include "peersync/replication/wire/field_codec.h"

namespace xlfs {
namespace {

// Format 1 has no origins, and format 2 no times.
constexpr uint64_t kKeeperFormat = 3;
constexpr std::string_view kStateName = "checkpoints";
constexpr auto kMoveAfter = 15s;
// A checkpoint waits no longer than this for the timeline of a site that may be gone.
constexpr auto kTimelinePatience = 1min;

}  // namespace

// What one tidy() has found so far.
struct CheckpointKeeper::Round {
  const Rules& rules;
  // A site tells all peers when it removes its own checkpoints, so they tell nobody of those.
  Batch own{Writer::kMount};
  Batch quiet{Writer::kInternal};
  std::vector<Held*> removed;
  // The page that was read last of each site's timeline, and the latest time known to be in it.
  std::map<Uuid, std::pair<TimelinePage, Timestamp>> pages;

  Result<Timestamp> sharp_time_from(LocalStore& store, const Uuid& site, Timestamp time) {
    auto& [page, reach] = pages[site];
    if (time < page.start() || time > reach) {
      page = XLFS_TRY(timeline_page_at(store, site, time));
      reach = std::max(time, page.end());
    }
    return page.sharp_time_from(time);
  }
};

CheckpointKeeper::CheckpointKeeper(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger) {
  const auto saved = store_.load_state(kStateName);
  if (!saved) return;
  Decoder in(*saved);
  const uint64_t format = in.number();
  if (format == 0 || format > kKeeperFormat) in.fail();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    held_.push_back({{in.string(), in.string(), VersionId{in.uuid()}, fields::take_batch(in),
                      fields::take_batch(in), format > 1 ? in.uuid() : Uuid(),
                      format > 2 ? fields::take_optional_time(in) : std::nullopt}});
  }
  if (!in.ok()) held_.clear();
}

void CheckpointKeeper::add(std::vector<RetiredCheckpoint> checkpoints) {
  const std::lock_guard lock(mutex_);
  for (RetiredCheckpoint& checkpoint : checkpoints) held_.push_back({std::move(checkpoint)});
}

bool CheckpointKeeper::is_empty() {
  const std::lock_guard lock(mutex_);
  return held_.empty();
}

// A view of a time shows the last state before it that is in no blur. So the checkpoint is shown
// from the end of the blur that made it, to the end of the blur that replaced it.
void CheckpointKeeper::decide(Held& held, const ObjectVersion& stored, Round& round) {
  const RetiredCheckpoint& checkpoint = held.checkpoint;
  const bool may_be_kept = checkpoint.replaced_at && store_.history_of(checkpoint.bucket);
  held.is_decided = !may_be_kept || round.rules.is_on_timeline(checkpoint) ||
                    steady_now() >= held.since + kTimelinePatience;
  if (!may_be_kept || !held.is_decided) return;
  const Uuid origin = checkpoint.origin.is_nil() ? store_.deployment_id() : checkpoint.origin;
  const Result<Timestamp> from = round.sharp_time_from(store_, origin, stored.stamp);
  const Result<Timestamp> until = round.sharp_time_from(store_, origin, *checkpoint.replaced_at);
  if (from && until) held.thin_at = thinning_time(*from, *until);
}

Result<void> CheckpointKeeper::move_to_shadow(
    const std::vector<std::pair<const Held*, const ObjectVersion*>>& moving) {
  const RetiredCheckpoint& first = moving.front().first->checkpoint;
  const std::string shadow = concat(keys::kKeptPrefix, first.key);
  Batch batch{Writer::kInternal};
  // The history never takes the space that is held in reserve.
  if (store_.check_room(0, moving.size())) {
    for (const auto& [held, stored] : moving) {
      ObjectVersion kept = *stored;
      for (const std::string_view key : {keys::kKeptUntil, keys::kShownUntil})
        set_time(kept.system, key, *held->checkpoint.replaced_at);
      set_time(kept.system, keys::kThinAt, *held->thin_at);
      batch.operations.push_back(
          XLFS_TRY(copy_to_shadow(store_, keys::kKeptPrefix, first.bucket, first.key, kept)));
    }
  }
  const Timestamp now = clock_.now();
  for (const ObjectVersion& old : XLFS_TRY(store_.entries(first.bucket, shadow))) {
    if (!is_thinned(old, now)) continue;
    batch.operations.emplace_back(RemoveVersion{.bucket = first.bucket,
                                                .key = shadow,
                                                .id = old.id,
                                                .tell_peers = false,
                                                .retires_checkpoint = true});
  }
  if (!batch.operations.empty()) XLFS_TRY(store_.commit(std::move(batch)));
  return {};
}

void CheckpointKeeper::tidy_key(std::span<Held* const> held, Round& round) {
  const std::string& bucket = held.front()->checkpoint.bucket;
  const std::string& key = held.front()->checkpoint.key;
  const auto entries = store_.entries(bucket, key);
  if (!entries) {
    for (Held* one : held) one->is_done = entries.is(ErrorCode::kNoSuchBucket, ErrorCode::kCorrupt);
    return;
  }
  std::vector<Held*> leaving;
  std::vector<std::pair<const Held*, const ObjectVersion*>> moving;
  std::vector<Held*> waiting;
  for (Held* one : held) {
    const auto stored = std::ranges::find(*entries, one->checkpoint.id, &ObjectVersion::id);
    one->is_done = stored == entries->end() || marks::is_hidden(*stored) ||
                   term_in(stored->system) < round.rules.term;
    if (one->is_done) continue;
    if (!one->is_decided) decide(*one, *stored, round);
    if (!one->is_decided || round.rules.is_needed(one->checkpoint)) continue;
    if (one->thin_at > clock_.now()) {
      moving.emplace_back(one, &*stored);
      waiting.push_back(one);
    } else {
      leaving.push_back(one);
    }
  }
  if (!moving.empty() &&
      (round.rules.moves_at_once || steady_now() >= waiting.front()->since + kMoveAfter)) {
    // A history that cannot be kept must not let the file's key grow for ever.
    if (const Result<void> moved = move_to_shadow(moving); !moved) {
      logger_.warn("cannot keep the checkpoints of ", bucket, '/', key, ": ",
                   moved.error().message);
    }
    leaving.insert(leaving.end(), waiting.begin(), waiting.end());
  }
  if (leaving.empty()) return;

  for (Held* one : held) {
    const RetiredCheckpoint& checkpoint = one->checkpoint;
    if (contains(leaving, one)) {
      const bool is_own = checkpoint.origin.is_nil();
      // A checkpoint is current again if a client has removed the version that replaced it.
      RemoveVersion removal{
          .bucket = bucket,
          .key = key,
          .id = checkpoint.id,
          .tell_peers = is_own,
          .only_if = [](const RemoveVersion::Situation& found) { return !found.is_current; },
          .retires_checkpoint = true,
          .replaced_at = checkpoint.replaced_at};
      if (is_own) removal.spared_peers = round.rules.spared_peers(checkpoint);
      (is_own ? round.own : round.quiet).operations.emplace_back(std::move(removal));
      round.removed.push_back(one);
    } else if (!one->is_done && checkpoint.replaced_at && (one->thin_at || !one->is_decided) &&
               !std::exchange(one->is_dated, true)) {
      // Its successor may be leaving, and has so far told for how long it was the file's state.
      const auto date = [until = *checkpoint.replaced_at](ObjectVersion& version) {
        set_time(version.system, keys::kShownUntil, until);
      };
      round.quiet.operations.emplace_back(UpdateVersion{bucket, key, checkpoint.id, date});
    }
  }
}

void CheckpointKeeper::tidy(const Rules& rules) {
  std::unique_lock lock(mutex_);
  std::list<Held> all = std::exchange(held_, {});
  lock.unlock();
  std::map<std::pair<std::string_view, std::string_view>, std::vector<Held*>> by_key;
  for (Held& one : all) by_key[{one.checkpoint.bucket, one.checkpoint.key}].push_back(&one);
  Round round{rules};
  for (const auto& [place, held] : by_key) tidy_key(held, round);

  Result<void> outcome;
  for (Batch* batch : {&round.quiet, &round.own}) {
    if (batch->operations.empty()) continue;
    if (const auto committed = store_.commit(std::move(*batch)); !committed)
      outcome = committed.error();
  }
  if (!outcome) logger_.debug("cannot drop old checkpoints: ", outcome.error().message);
  for (Held* one : round.removed) one->is_done = outcome.ok();
  all.remove_if([](const Held& one) { return one.is_done; });
  lock.lock();
  held_.splice(held_.begin(), all);
}

void CheckpointKeeper::save() {
  Encoder out;
  {
    const std::lock_guard lock(mutex_);
    if (held_.empty()) return;
    out.number(kKeeperFormat).number(held_.size());
    for (const Held& held : held_) {
      const RetiredCheckpoint& one = held.checkpoint;
      fields::put_all(out.bytes(one.bucket).bytes(one.key), one.id, one.made_in, one.replaced_in,
                      one.origin, one.replaced_at);
    }
  }
  if (const auto saved = store_.save_state(kStateName, out.str()); !saved) {
    logger_.debug("cannot save the list of old checkpoints: ", saved.error().message);
  }
}

}  // namespace xlfs

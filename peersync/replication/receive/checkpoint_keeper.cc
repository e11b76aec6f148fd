#include "peersync/replication/receive/checkpoint_keeper.h"

#include <algorithm>

#include "peersync/replication/wire/field_codec.h"

namespace xlfs {
namespace {

// Format 1 has no origins.
constexpr uint64_t kKeeperFormat = 2;
constexpr std::string_view kStateName = "checkpoints";

}  // namespace

CheckpointKeeper::CheckpointKeeper(LocalStore& store, const Logger& logger)
    : store_(store), logger_(logger) {
  const auto saved = store_.load_state(kStateName);
  if (!saved) return;
  Decoder in(*saved);
  const uint64_t format = in.number();
  if (format == 0 || format > kKeeperFormat) in.fail();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    held_.push_back({in.string(), in.string(), VersionId{in.uuid()}, fields::take_batch(in),
                     fields::take_batch(in), format > 1 ? in.uuid() : Uuid()});
  }
  if (!in.ok()) held_.clear();
}

void CheckpointKeeper::add(std::vector<RetiredCheckpoint> checkpoints) {
  const std::lock_guard lock(mutex_);
  std::move(checkpoints.begin(), checkpoints.end(), std::back_inserter(held_));
}

bool CheckpointKeeper::is_empty() {
  const std::lock_guard lock(mutex_);
  return held_.empty();
}

void CheckpointKeeper::remove_unless(
    TermId term, const std::function<bool(const RetiredCheckpoint&)>& is_needed) {
  std::unique_lock lock(mutex_);
  std::vector<RetiredCheckpoint> all = std::exchange(held_, {});
  lock.unlock();
  std::erase_if(all, [this](const auto& one) { return !store_.bucket(one.bucket); });
  const auto unneeded = std::partition(all.begin(), all.end(), is_needed);
  // A peer tells all sites when it removes its own checkpoints, so this site tells nobody of those.
  Batch own{Writer::kMount};
  Batch of_peers{Writer::kInternal};
  for (auto one = unneeded; one != all.end(); ++one) {
    // A checkpoint is current again if a client has removed the version that replaced it.
    const auto is_old = [](const RemoveVersion::Situation& found) { return !found.is_current; };
    const bool is_own = one->origin.is_nil();
    const auto stored = store_.stat(one->bucket, one->key, one->id);
    if (stored.is(ErrorCode::kCorrupt) || (stored && term_in(stored->system) < term)) continue;
    (is_own ? own : of_peers)
        .operations.emplace_back(RemoveVersion{.bucket = one->bucket,
                                               .key = one->key,
                                               .id = one->id,
                                               .tell_peers = is_own,
                                               .only_if = is_old,
                                               .retires_checkpoint = true});
  }
  bool are_removed = true;
  for (Batch* batch : {&own, &of_peers}) {
    if (batch->operations.empty()) continue;
    const auto removed = store_.commit(std::move(*batch));
    if (!removed) logger_.debug("cannot drop old checkpoints: ", removed.error().message);
    are_removed = are_removed && removed;
  }
  if (are_removed) all.erase(unneeded, all.end());
  add(std::move(all));
}

void CheckpointKeeper::save() {
  Encoder out;
  {
    const std::lock_guard lock(mutex_);
    if (held_.empty()) return;
    out.number(kKeeperFormat).number(held_.size());
    for (const RetiredCheckpoint& one : held_) {
      fields::put_all(out.bytes(one.bucket).bytes(one.key), one.id, one.made_in, one.replaced_in,
                      one.origin);
    }
  }
  if (const auto saved = store_.save_state(kStateName, out.str()); !saved) {
    logger_.debug("cannot save the list of old checkpoints: ", saved.error().message);
  }
}

}  // namespace xlfs

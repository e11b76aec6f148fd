#include "peersync/replication/checkpoint_keeper.h"

#include <algorithm>

#include "engine/base/text.h"
#include "peersync/replication/field_codec.h"

namespace xlfs {
namespace {

constexpr uint64_t kKeeperFormat = 1;
constexpr std::string_view kStateName = "checkpoints";

}  // namespace

CheckpointKeeper::CheckpointKeeper(LocalStore& store, const Logger& logger)
    : store_(store), logger_(logger) {
  const auto saved = store_.load_state(kStateName);
  if (!saved) return;
  Decoder in(*saved);
  if (in.number() != kKeeperFormat) in.fail();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    held_.push_back({in.string(), in.string(), VersionId{fields::take_id(in)},
                     fields::take_batch(in), fields::take_batch(in)});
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
    const std::function<bool(const RetiredCheckpoint&)>& is_needed) {
  std::unique_lock lock(mutex_);
  std::vector<RetiredCheckpoint> all = std::exchange(held_, {});
  lock.unlock();
  std::erase_if(all, [this](const auto& one) { return !store_.bucket(one.bucket); });
  const auto unneeded = std::partition(all.begin(), all.end(), is_needed);
  Batch batch{Writer::kMount};
  for (auto one = unneeded; one != all.end(); ++one) {
    // It is current again if a client has removed what replaced it.
    const auto is_old = [](const RemoveVersion::Situation& found) { return !found.is_current; };
    batch.operations.emplace_back(RemoveVersion{.bucket = one->bucket,
                                                .key = one->key,
                                                .id = one->id,
                                                .only_if = is_old,
                                                .retires_checkpoint = true});
  }
  if (!batch.operations.empty()) {
    if (const auto removed = store_.commit(std::move(batch))) {
      all.erase(unneeded, all.end());
    } else {
      logger_.debug(concat("cannot drop old checkpoints: ", removed.error().message));
    }
  }
  add(std::move(all));
}

void CheckpointKeeper::save() {
  Encoder out;
  {
    const std::lock_guard lock(mutex_);
    if (held_.empty()) return;
    out.number(kKeeperFormat).number(held_.size());
    for (const RetiredCheckpoint& one : held_) {
      fields::put_all(out.bytes(one.bucket).bytes(one.key), one.id, one.made_in, one.replaced_in);
    }
  }
  if (const auto saved = store_.save_state(kStateName, out.str()); !saved) {
    logger_.debug(concat("cannot save the list of old checkpoints: ", saved.error().message));
  }
}

}  // namespace xlfs

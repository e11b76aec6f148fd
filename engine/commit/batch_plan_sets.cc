// The part of BatchPlan that decides which erasure set has each key.

#include "engine/commit/batch_plan.h"
#include "engine/meta/key_name.h"

namespace xlfs {

KeyPlacer::Before BatchPlan::before_of(const std::string& path) const {
  const auto found = before_.find(path);
  return found == before_.end() ? KeyPlacer::Before() : found->second;
}

SetId BatchPlan::set_of(const std::string& path) const {
  return wiring_.pools.is_one_set() ? wiring_.pools.log_set().id() : targets_.at(path);
}

Result<void> BatchPlan::move_key(const std::string& path, SetId from, SetId to) {
  const auto [bucket_name, name] = split_object_path(path);
  if (!bucket(bucket_name)) return {};
  KeyPlan& own = *XLFS_TRY(key(bucket_name, name));
  if (overwritten_.contains(path)) return loaded_.at(path).meta.error();
  const KeyPlacer::Before before = before_of(path);
  if (before.place.home != from && !contains(before.place.other_sets, from)) return {};
  if (contains(before.blocked_on, to))
    return Error(ErrorCode::kInvalidName, "it collides with the files of another key");
  adds_data_ = true;
  own.note_moved();
  targets_[path] = to;
  return {};
}

Result<void> BatchPlan::place(Writer writer) {
  if (wiring_.pools.is_one_set()) return {};
  const PartImporter importer(wiring_.staging, wiring_.pins);
  const KeyPlacer::Wiring placing{wiring_.pools, wiring_.staging, importer, wiring_.opener};
  for (auto& [path, own] : keys_) {
    if (!own.is_changed()) continue;
    const KeyPlacer::Before before = before_of(path);
    // The damaged files are replaced where they are.
    if (overwritten_.contains(path)) targets_[path] = before.place.home.value();
    const BucketPtr home = XLFS_TRY(bucket(own.bucket()));
    KeyPlacer placer(placing, *home, own, before);
    const SetId target = XLFS_TRY(targets_.contains(path) ? placer.place_on(targets_[path])
                                                          : placer.place(may_use_reserve(writer)));
    targets_[path] = target;
  }
  return {};
}

}  // namespace xlfs

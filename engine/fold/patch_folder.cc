#include "engine/fold/patch_folder.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/sleep.h"
#include "engine/meta/key_name.h"
#include "engine/parts/compressed_part.h"
#include "engine/parts/encrypted_part.h"
#include "engine/patch/part_layout.h"
#include "engine/patch/patch_codec.h"

namespace xlfs {
namespace {

constexpr auto kVisitPeriod = 250ms;
// A key is left alone for this many times as long as it took to read.
constexpr int kRestFactor = 20;
constexpr auto kQuietTime = 1h;
constexpr auto kPauseAfterFailure = 1min;

// Whether a part can be the part `number` of the same encrypted version as `like`, as it is.
bool has_key_of(const PartPtr& part, uint32_t number, const PartPtr& like) {
  const auto* const own = dynamic_cast<const EncryptedPart*>(part.get());
  const auto* const other = dynamic_cast<const EncryptedPart*>(like.get());
  return own != nullptr && other != nullptr && own->keying().number == number &&
         own->keying().object_key == other->keying().object_key;
}

// Whether no drive has the part in a form that an ordinary version could share.
bool must_be_written(const PartPtr& part) {
  return as_composed(part) != nullptr || is_compressed(part);
}

}  // namespace

void PatchFolder::start() {
  merging_ = std::jthread([this](const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, kVisitPeriod)) visit_due(true);
  });
}

void PatchFolder::stop() {
  if (stopping_.exchange(true)) return;
  merging_ = {};
  folding_.stop();
}

void PatchFolder::run_once() {
  // A merge changes its key, which may then be worth folding.
  for (int round = 0; round < 2; ++round) visit_due(false);
}

ContentId PatchFolder::being_folded() {
  const std::lock_guard lock(mutex_);
  return being_folded_;
}

void PatchFolder::visit_due(bool in_background) {
  const std::lock_guard visiting(visit_mutex_);
  const Timestamp now = wiring_.clock.now();
  for (const std::string& path : wiring_.ledger.take_changed()) {
    watches_[path].is_changed = true;
    watches_[path].changed_at = now;
  }
  if (const std::lock_guard lock(mutex_); watches_.contains(failed_path_)) {
    watches_[std::exchange(failed_path_, {})].not_before = now + kPauseAfterFailure;
  }
  for (auto next = watches_.begin(); next != watches_.end() && !stopping_;) {
    const auto known = next++;
    Watch& watch = known->second;
    const bool is_quiet = now >= watch.changed_at + kQuietTime;
    if (!std::exchange(watch.is_changed, false) && (!is_quiet || !being_folded().is_nil()))
      continue;
    if (in_background && now < watch.not_before) {
      watch.is_changed = !is_quiet;
      continue;
    }
    const Result<bool> is_patched = visit(known->first, watch, in_background);
    if (is_patched ? !*is_patched && !watch.is_changed : is_patched.is(ErrorCode::kNoSuchBucket)) {
      watches_.erase(known);
    } else if (!is_patched) {
      wiring_.logger.debug("cannot fold ", known->first, " yet: ", is_patched.error().message);
      watch.is_changed = true;
      watch.not_before = now + kPauseAfterFailure;
    }
  }
}

Result<std::vector<StoredVersion>> PatchFolder::entries_at(const std::string& path) {
  return XLFS_TRY(wiring_.reader.read(path)).meta.versions();
}

Result<bool> PatchFolder::visit(const std::string& path, Watch& watch, bool in_background) {
  const SteadyTime began = steady_now();
  const std::vector<StoredVersion> entries = XLFS_TRY(entries_at(path));
  const LayerGraph graph(entries);
  watch.not_before = wiring_.clock.now() + (steady_now() - began) * kRestFactor;
  const bool is_record = split_object_path(path).second.starts_with(keys::kRecordPrefix);
  const StoredVersion* current = nullptr;
  const StoredVersion* oldest = nullptr;
  for (const StoredVersion& entry : entries) {
    if (!is_visible(entry)) continue;
    if (current == nullptr) current = &entry;
    // A replaced checkpoint is about to leave its key.
    const bool is_leaving =
        &entry != current && !is_record && entry.system.contains(keys::kCheckpoint);
    oldest = is_leaving ? nullptr : &entry;
    if (!is_patch(entry) || is_leaving || stopping_) continue;
    const std::set<ContentId> merged = graph.to_merge(entry, &entry == current, being_folded());
    if (const Open patched = merged.empty() ? nullptr : XLFS_TRY(open_patch(path, entry.id))) {
      if (patched->version.content == content_of(entry)) XLFS_TRY(merge(patched, merged));
    }
  }
  // The newest version of a shadow is nobody's file, and need not be quick to read.
  const bool is_patched = current != nullptr && is_patch(*current) && !is_record;
  if (is_patched) {
    const bool is_quiet = wiring_.clock.now() >= watch.changed_at + kQuietTime;
    XLFS_TRY(consider_fold(path, *current, graph.overhead_of(*current), is_quiet,
                           watch.next_look[0], in_background));
  }
  if (oldest != nullptr && is_patch(*oldest) && (oldest != current || is_record) &&
      graph.has_only_supports(*oldest)) {
    XLFS_TRY(consider_fold(path, *oldest, graph.overhead_of(*oldest), false, watch.next_look[1],
                           in_background));
  }
  // A fold that had to wait for another is looked at again.
  watch.is_changed = is_patched && !being_folded().is_nil();
  return is_patched;
}

Result<void> PatchFolder::consider_fold(const std::string& path, const StoredVersion& entry,
                                        uint64_t overhead, bool is_quiet, uint64_t& next_look,
                                        bool in_background) {
  if (!being_folded().is_nil()) return {};
  if (!is_quiet && overhead < std::max(next_look, least_overhead_to_fold(plain_size_of(entry))))
    return {};
  const Open patched = XLFS_TRY(open_patch(path, entry.id));
  if (!patched) return {};
  // Weighing a fold reads every table, so it is done again only once the overhead has grown.
  const bool folds = is_quiet || is_worth_folding(*patched);
  next_look = folds ? 0 : overhead + overhead / 8;
  if (!folds) return {};
  const auto is_cancelled = [this] { return stopping_.load(); };
  if (!in_background) return fold(*patched, is_cancelled);

  const std::lock_guard lock(mutex_);
  being_folded_ = patched->version.content;
  folding_.submit([this, patched, path, is_cancelled] {
    const Result<void> folded = fold(*patched, is_cancelled);
    if (!folded) wiring_.logger.debug("cannot fold ", path, " yet: ", folded.error().message);
    const std::lock_guard ending(mutex_);
    being_folded_ = {};
    if (!folded) failed_path_ = path;
  });
  return {};
}

Result<PatchFolder::Open> PatchFolder::open_patch(const std::string& path,
                                                  std::optional<VersionId> id) {
  const auto [bucket, key] = split_object_path(path);
  auto open = wiring_.opener.open(*XLFS_TRY(wiring_.buckets.find(bucket)), key, id);
  if (open.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion) || (open && !(*open)->version.patch))
    return nullptr;
  return open;
}

Result<void> PatchFolder::merge(const Open& patched, const std::set<ContentId>& merged) {
  const ObjectVersion& version = patched->version;
  Bases slices;
  for (const auto& layer : patched->layers) {
    const ObjectVersion& own = layer->version;
    if (!own.patch || !merged.contains(own.content)) continue;
    Slices resolved = XLFS_TRY(resolve_bases(
        XLFS_TRY(decode_patch(layer->patch_parts, own.patch->bases, own.size_bytes)), slices));
    slices[own.content] = std::move(resolved);
  }
  EncodedPatch patch = encode_patch(flattened(slices.at(version.content)));
  if (PartPtr& pack = patch.parts.back(); pack->size_bytes() > kBlockBytes) {
    // The pack's number must follow those of the parts before it, whatever they are.
    const StageOptions options{.like = patch.parts.front() == pack ? nullptr : patch.parts.front(),
                               .encrypt = is_encrypted(version),
                               .part_number = kMaxParts + 1};
    pack = XLFS_TRY(stage_copy(wiring_.store, *pack, options, [this] { return stopping_.load(); }));
  }
  return commit(
      *patched,
      {.parts = std::move(patch.parts),
       .patch = Patch{
           version.size_bytes, version.patch->data_bytes, std::move(patch.bases), {patched}}});
}

Result<void> PatchFolder::fold(const OpenVersion& patched,
                               const std::function<bool()>& is_cancelled) {
  std::vector<PartPtr> parts = folded_parts(patched);
  const bool is_multipart =
      parts.size() > 1 ||
      value_of(patched.version.user, keys::kEtag).find('-') != std::string_view::npos;
  StageOptions options{.encrypt = is_encrypted(patched.version)};
  uint64_t bytes_to_write = 0;
  for (const PartPtr& part : parts) {
    if (must_be_written(part)) {
      bytes_to_write += part->size_bytes();
    } else if (!options.like && !part->id().is_nil()) {
      options.like = part;
    }
  }
  // Finding the drives full halfway would leave no room for anybody else meanwhile.
  XLFS_TRY(wiring_.store.check_room(bytes_to_write, parts.size()));
  for (PartPtr& part : parts) {
    options.part_number += is_multipart ? 1 : 0;
    const bool is_ready = !must_be_written(part) &&
                          (!options.encrypt || has_key_of(part, options.part_number, options.like));
    if (is_ready || part->id().is_nil()) continue;
    part = XLFS_TRY(stage_copy(wiring_.store, *part, options, is_cancelled));
    if (!options.like) options.like = part;
  }
  return commit(patched, {.parts = std::move(parts)});
}

Result<void> PatchFolder::commit(const OpenVersion& patched, PutVersion put) {
  // The commit would flush the parts too, but with the key locked.
  XLFS_TRY(wiring_.store.flush_parts(put.parts));
  const auto replace = [&](BatchPlan& plan) { return plan.replace_bytes(patched, std::move(put)); };
  const std::unordered_set<std::string> paths{object_path(patched.bucket, patched.key)};
  wiring_.committer.tell_listeners(
      XLFS_TRY(wiring_.committer.commit_quietly(paths, Writer::kInternal, replace)));
  return {};
}

Result<void> PatchFolder::fold_oldest(const std::string& path) {
  const std::lock_guard visiting(visit_mutex_);
  const std::vector<StoredVersion> entries = XLFS_TRY(entries_at(path));
  const auto oldest = std::find_if(entries.rbegin(), entries.rend(), is_visible);
  if (oldest == entries.rend() || bases_of(*oldest).empty()) return {};
  const Open patched = XLFS_TRY(open_patch(path, oldest->id));
  return patched ? fold(*patched, {}) : Result<void>();
}

Result<void> PatchFolder::fold_all(const FoldProgress& progress) {
  stop();
  Result<void> outcome;
  for (const auto& [path, bytes] : wiring_.ledger.keys()) {
    const auto report = [&] {
      if (progress) progress(wiring_.ledger.total());
      return false;
    };
    report();
    const Result<Open> patched = open_patch(path, {});
    const Result<void> folded = !patched   ? patched.error()
                                : *patched ? fold(**patched, report)
                                           : Result<void>();
    if (!folded) outcome = Error(folded.error().code, path, ": ", folded.error().message);
  }
  return outcome;
}

}  // namespace xlfs

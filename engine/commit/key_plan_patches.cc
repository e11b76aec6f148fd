// The part of KeyPlan that keeps together a patch and the entries that it builds on.
//
// A patch names its bases by stamp and content, and they are always older entries of the same key.
// So a key is whole by itself, and needs no counts of references: a version that is removed while a
// patch builds on it stays as a support, and a support goes with the last entry that needs it. A
// patch that comes from another key brings the supports that this key lacks, sharing their parts.

#include <algorithm>
#include <deque>

#include "engine/api/metadata_keys.h"
#include "engine/commit/key_plan.h"
#include "engine/commit/patch_ledger.h"
#include "engine/meta/sealed_version.h"

namespace xlfs {
namespace {

using BaseSet = std::set<std::pair<Timestamp, ContentId>>;

void add_bases(BaseSet& set, const StoredVersion& version) {
  for (const PatchEntry::Base& base : bases_of(version)) set.emplace(base.stamp, base.content);
}

// The oldest of `source` and its layers that has this content, or null.
std::shared_ptr<const OpenVersion> layer_with(const std::shared_ptr<const OpenVersion>& source,
                                              const ContentId& content) {
  for (const auto& layer : source->layers) {
    if (content_of(layer->version) == content) return layer;
  }
  return content_of(source->version) == content ? source : nullptr;
}

}  // namespace

const StoredVersion* KeyPlan::find_base(const ContentId& content, Timestamp before,
                                        std::optional<bool> encrypted) const {
  const auto found = std::ranges::find_if(versions_, [&](const StoredVersion& entry) {
    return entry.stamp < before && entry.has_part_files() &&
           encrypted.value_or(is_encrypted(entry)) == is_encrypted(entry) &&
           content_of(entry) == content;
  });
  return found == versions_.end() ? nullptr : &*found;
}

Result<void> KeyPlan::reach_bases(const PutVersion& put) {
  if (kept_ == 0) return {};
  const auto has_all = [&](const std::vector<ContentId>& bases) {
    const Timestamp before = put.replica ? put.replica->stamp : Timestamp::max();
    return std::ranges::all_of(
        bases, [&](const ContentId& base) { return find_base(base, before, {}) != nullptr; });
  };
  const bool copies_patch = put.same_bytes_as && put.same_bytes_as->version.patch;
  return copies_patch || (put.patch && !has_all(put.patch->bases)) ? decode_all_but(0)
                                                                   : Result<void>();
}

Result<void> KeyPlan::attach_bases(StoredVersion& version, const Patch& patch) {
  has_layers_ = true;
  const bool encrypted = is_encrypted(version);
  // The new supports that are patches themselves, and whose bases are still to be attached.
  std::deque<std::pair<VersionId, Patch>> waiting;
  const auto add_support = [&](const std::shared_ptr<const OpenVersion>& layer,
                               const std::shared_ptr<const OpenVersion>& source,
                               Timestamp before) -> Result<Timestamp> {
    // A support goes among entries that may not have been decoded.
    if (kept_ > 0 || is_encrypted(layer->version) != encrypted)
      return Error(ErrorCode::kStale, "a patch cannot build on that version");
    StoredVersion support{.stamp =
                              std::min(layer->version.stamp, before - std::chrono::nanoseconds(1))};
    copy_value(layer->version.user, support.user, keys::kEtag);
    PutVersion put{.same_bytes_as = layer, .encrypt = encrypted && context_.ring.has_key()};
    XLFS_TRY(store_bytes(support, put, {}, Placement::kInFiles));
    set_value(support.system, kContentKey, content_of(layer->version).bytes());
    make_support(support);
    if (put.patch) {
      put.patch->sources = {source};
      waiting.emplace_back(support.id, std::move(*put.patch));
    }
    const auto is_older = [&](const StoredVersion& entry) { return entry.stamp < support.stamp; };
    return versions_.insert(std::ranges::find_if(versions_, is_older), std::move(support))->stamp;
  };
  const auto entry_for = [&](const Patch& wanted, Timestamp before) -> Result<PatchEntry> {
    PatchEntry entry{wanted.size_bytes, wanted.data_bytes};
    for (const ContentId& content : wanted.bases) {
      const auto source = std::ranges::find_if(
          wanted.sources, [&](const auto& open) { return layer_with(open, content) != nullptr; });
      if (const StoredVersion* const base = find_base(content, before, encrypted)) {
        entry.bases.push_back({content, base->stamp});
      } else if (source != wanted.sources.end()) {
        const Timestamp stamp =
            XLFS_TRY(add_support(layer_with(*source, content), *source, before));
        entry.bases.push_back({content, stamp});
      } else {
        return Error(ErrorCode::kStale, bucket_, '/', key_,
                     " lacks a version that its patch builds on");
      }
    }
    return entry;
  };

  set_patch_entry(version, XLFS_TRY(entry_for(patch, version.stamp)));
  for (; !waiting.empty(); waiting.pop_front()) {
    const auto support = [&]() -> StoredVersion& {
      return *std::ranges::find(versions_, waiting.front().first, &StoredVersion::id);
    };
    const PatchEntry entry = XLFS_TRY(entry_for(waiting.front().second, support().stamp));
    set_patch_entry(support(), entry);
  }
  return {};
}

Result<Change> KeyPlan::replace_bytes(const ObjectVersion& old, PutVersion put) {
  XLFS_TRY(decode_all_but(0));
  const auto find_old = [&] {
    return std::ranges::find_if(versions_, [&](const StoredVersion& entry) {
      return is_patch(entry) && is_base(entry, {old.content, old.stamp});
    });
  };
  if (find_old() == versions_.end()) return nothing();
  StoredVersion version{.id = find_old()->id,
                        .stamp = old.stamp,
                        .system = find_old()->system,
                        .user = find_old()->user};
  const bool was_support = is_support(version);
  std::erase_if(version.system, [](const auto& field) { return is_private_key(field.first); });
  // These two are sealed again, with the new object key.
  const ObjectVersion plain = plain_view(*find_old());
  copy_value(plain.user, version.user, keys::kEtag);
  copy_value(plain.system, version.system, keys::kChecksum);
  sealed_version::keep_kms(plain.system, version.system);
  put.encrypt = is_encrypted(plain);
  put.content = old.content;
  XLFS_TRY(store_bytes(version, put, {}, Placement::kInFiles));
  if (put.patch) XLFS_TRY(attach_bases(version, *put.patch));
  if (was_support) make_support(version);
  invariant(plain_size_of(version) == old.size_bytes, "a fold changes the size of a version");
  changed_ = true;
  return change(Change::Kind::kVersionUpdated, *find_old() = std::move(version));
}

Result<void> KeyPlan::drop_unused_supports() {
  if (!has_layers_ || !changed_) return {};
  sort_versions(versions_);
  BaseSet needed;
  BaseSet freed;
  // A patch of a newer xlfs may need any support.
  bool needs_all = false;
  // Each entry comes before all that it builds on.
  std::erase_if(versions_, [&](const StoredVersion& entry) {
    const bool is_unused =
        is_support(entry) && !needs_all && !needed.contains({entry.stamp, content_of(entry)});
    if (entry.has_data() && is_patch(entry)) {
      add_bases(is_unused ? freed : needed, entry);
      needs_all = needs_all || !patch_entry_of(entry);
    }
    return is_unused;
  });
  const auto may_be_kept = [&](const auto& base) {
    return base.first <= stored_.header(stored_.size() - kept_).stamp && !needed.contains(base);
  };
  if (kept_ == 0 || std::ranges::none_of(freed, may_be_kept)) return {};
  XLFS_TRY(decode_all_but(0));
  return drop_unused_supports();
}

uint64_t KeyPlan::unfolded_bytes() const {
  return has_layers_ ? unfolded_bytes_of(key_, versions_) : 0;
}

}  // namespace xlfs

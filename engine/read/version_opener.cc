#include "engine/read/version_opener.h"

#include "engine/meta/key_name.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_name.h"
#include "engine/meta/version_view.h"
#include "engine/read/listing.h"
#include "engine/read/version_decoder.h"

namespace xlfs {
namespace {

Result<StoredVersion> pick(const XlMeta& meta, const std::string& path,
                           std::optional<VersionId> id) {
  if (!id) {
    std::optional<StoredVersion> current = XLFS_TRY(current_version(meta));
    if (current) return std::move(*current);
    return Error(ErrorCode::kNotFound, path + " does not exist");
  }
  for (size_t i = 0; i < meta.size(); ++i) {
    if (meta.header(i).id != *id) continue;
    StoredVersion version = XLFS_TRY(meta.version(i));
    if (is_visible(version)) return version;
  }
  return Error(ErrorCode::kNoSuchVersion, path, " has no version ", version_name(*id));
}

}  // namespace

Result<ObjectVersion> VersionOpener::stat(const Bucket& bucket, std::string_view key,
                                          std::optional<VersionId> id) {
  XLFS_TRY(check_key(key));
  const std::string path = object_path(bucket.metadata.info.name, key);
  ObjectVersion version = view_of(XLFS_TRY(pick(XLFS_TRY(keys_.read(path)).meta, path, id)));
  sealed_version::reveal(ring_, bucket.metadata.info.name, key, version);
  return version;
}

std::vector<std::shared_ptr<const VersionPart>> VersionOpener::part_files(
    SetId set, const Bucket& bucket, const std::string& path, const StoredVersion& version,
    std::string pending) {
  const auto directory = std::make_shared<const DataDirectory>(
      DataDirectory{path,
                    version.data_directory,
                    version.layout,
                    bucket.trash_path(),
                    {pins_.pin(trash_path(path, version.data_directory)), bucket.pin},
                    std::move(pending)});
  const std::vector<PartId> ids = stored_ids_of(version);
  std::vector<std::shared_ptr<const VersionPart>> parts;
  parts.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const bool has_next = i + 1 < ids.size() && !ids[i + 1].is_nil();
    parts.push_back(
        std::make_shared<VersionPart>(sets_.of(set).shards, directory, version.parts[i], ids[i],
                                      has_next ? version.parts[i + 1] : StoredVersion::Part()));
  }
  return parts;
}

Result<std::vector<PartPtr>> VersionOpener::stored_parts(SetId set, const Bucket& bucket,
                                                         const std::string& path,
                                                         const StoredVersion& version,
                                                         const KeyChange* pending) {
  std::vector<PartPtr> parts;
  if (!version.has_data()) return std::vector<PartPtr>(version.parts.size());
  SharedBytes bytes;
  if (pending != nullptr && pending->payloads.contains(version.id)) {
    bytes = pending->payloads.at(version.id);
  } else if (version.is_inline()) {
    if (auto found = XLFS_TRY(keys_.of(set).inline_bytes(path, version))) {
      bytes = std::make_shared<const std::string>(std::move(*found));
    }
  }
  if (!bytes) {
    for (auto& part : part_files(set, bucket, path, version)) {
      parts.push_back(part->id().is_nil() ? std::make_shared<ZeroPart>(part->size_bytes())
                                          : PartPtr(part));
    }
    return parts;
  }
  if (version.parts.size() > 1)
    return Error(ErrorCode::kCorrupt, path + " is inline, yet has several parts");
  for (const PartId& id : stored_ids_of(version))
    parts.push_back(std::make_shared<MemoryPart>(bytes, id));
  return parts;
}

Result<std::shared_ptr<const OpenVersion>> VersionOpener::open(const Bucket& bucket,
                                                               std::string_view key,
                                                               std::optional<VersionId> id) {
  XLFS_TRY(check_key(key));
  const std::string path = object_path(bucket.metadata.info.name, key);
  for (;;) {
    const KeyReader::Key found = XLFS_TRY(keys_.read(path));
    StoredVersion version = XLFS_TRY(pick(found.meta, path, id));
    const auto find_parts = [&](const StoredVersion& entry) {
      return stored_parts(found.place.set_of(entry), bucket, path, entry,
                          found.lookup.change.get());
    };
    if (patch_entry_of(version)) {
      std::vector<Layer> layers =
          pin_layers(path, XLFS_TRY(layers_of(found.meta, std::move(version))), find_parts);
      if (!keys_.pending_keys().is_unchanged(path, found.lookup.ticket)) continue;
      return compose(bucket, key, std::move(layers));
    }
    auto stored = find_parts(version);
    // If the key has changed, the data may have gone before it was read or pinned.
    if (!keys_.pending_keys().is_unchanged(path, found.lookup.ticket)) continue;
    if (!stored && !stored.is(ErrorCode::kCorrupt)) return stored.error();
    return assemble(bucket, key, std::move(version), std::move(stored));
  }
}

std::shared_ptr<const OpenVersion> VersionOpener::open_small(
    const Bucket& bucket, std::string_view key,
    const std::function<bool(const StoredVersion&)>& is_it) {
  const std::string path = object_path(bucket.metadata.info.name, key);
  SetReader* const set = keys_.only_set_for(path);
  auto found = set != nullptr ? set->read_small(path) : std::nullopt;
  if (!found || is_patch(found->first) || !is_it(found->first)) return nullptr;
  auto& [version, bytes] = *found;
  const PartPtr part = std::make_shared<MemoryPart>(
      std::make_shared<const std::string>(std::move(bytes)), stored_ids_of(version).front());
  return assemble(bucket, key, std::move(version), std::vector{part});
}

Result<std::shared_ptr<const OpenVersion>> VersionOpener::open_logged(const Bucket& bucket,
                                                                      const KeyChange& key,
                                                                      const StoredVersion& version,
                                                                      const std::string& pending) {
  const auto find_parts = [&](const StoredVersion& entry) -> Result<std::vector<PartPtr>> {
    std::vector<PartPtr> stored;
    for (const auto& part : part_files(key.set, bucket, key.path, entry, pending)) {
      if (const auto logged = key.payloads.find(entry.id); logged != key.payloads.end()) {
        stored.push_back(std::make_shared<MemoryPart>(logged->second, part->id()));
      } else {
        stored.push_back(part->id().is_nil() ? std::make_shared<ZeroPart>(part->size_bytes())
                                             : PartPtr(part));
      }
    }
    return stored;
  };
  const std::string name = split_object_path(key.path).second;
  if (!patch_entry_of(version)) return assemble(bucket, name, version, find_parts(version));
  const XlMeta meta = XLFS_TRY(XlMeta::parse(PackedVersions(key.versions).file(0)));
  return compose(bucket, name,
                 pin_layers(pending + key.path, XLFS_TRY(layers_of(meta, version)), find_parts));
}

std::shared_ptr<OpenVersion> VersionOpener::assemble(const Bucket& bucket, std::string_view key,
                                                     StoredVersion version,
                                                     Result<std::vector<PartPtr>> stored) const {
  const std::string& bucket_name = bucket.metadata.info.name;
  auto open =
      std::make_shared<OpenVersion>(OpenVersion{bucket_name, std::string(key), view_of(version)});
  sealed_version::reveal(ring_, bucket_name, key, open->version);
  if (open->version.patch) open->version.parts = own_parts_of(version);
  if (!stored) {
    // A damaged version still opens, so that it can be looked at, overwritten or removed.
    for (const PartInfo& part : open->version.parts) {
      open->parts.push_back(std::make_shared<UnreadablePart>(part, stored.error()));
    }
  } else if (auto plain = decode_parts(ring_, decompressed_, bucket_name, key, version, *stored)) {
    open->parts = plain.take();
  } else {
    const Error why{plain.error().code, "cannot read ", object_path(bucket_name, key), ": ",
                    plain.error().message};
    const auto source = std::make_shared<const StoredVersion>(std::move(version));
    for (PartPtr& part : *stored) {
      const PartInfo& info = open->version.parts[open->parts.size()];
      open->parts.push_back(std::make_shared<UnreadablePart>(info, why, source, std::move(part)));
    }
  }
  return open;
}

Result<std::string> VersionOpener::read_whole(const Bucket& bucket, std::string_view key) {
  const auto opened = XLFS_TRY(open(bucket, key, {}));
  if (opened->version.size_bytes > kGiB) return Error(ErrorCode::kTooLarge, key, " is too large");
  std::string bytes;
  for (const PartPtr& part : opened->parts) {
    const size_t offset = bytes.size();
    bytes.resize(offset + part->size_bytes());
    XLFS_TRY(part->read(0, std::span(bytes).subspan(offset)));
  }
  return bytes;
}

}  // namespace xlfs

#include "fusefs/tree/stored_entry.h"

#include <algorithm>

#include "engine/meta/marker_history.h"
#include "engine/past/gap_records.h"
#include "engine/past/shadows.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/tree/history_reader.h"

namespace xlfs {
namespace {

// Splits a constant that ends in '/' into its parent's prefix and its last segment.
std::pair<std::string_view, std::string_view> split_prefix(std::string_view prefix) {
  return {directory_above(prefix), last_segment_of(prefix)};
}

bool same_but_for_ctime(Attributes a, const Attributes& b) {
  a.ctime = b.ctime;
  return a == b;
}

// Another host's site has checked the names, and gives them with the version.
void take_stated_links(StoredEntry& entry, const ObjectVersion& version) {
  const auto record = decode_link_record(value_of(version.system, kLinkedKeys));
  const std::string_view own_key = key_of(entry.place.path);
  if (!record || !contains(record->keys, own_key)) return;
  entry.has_link_record = true;
  entry.attributes.ctime = std::max(entry.attributes.ctime, record->ctime);
  for (const std::string& key : record->keys) {
    if (key == own_key) continue;
    entry.siblings.push_back({.path = concat(bucket_of(entry.place.path), '/', key),
                              .unloaded = true,
                              .etag = entry.place.etag});
  }
}

}  // namespace

Result<std::vector<std::string>> EntryReader::segments(std::string_view directory,
                                                       const HistoryView* at) const {
  const std::string_view bucket = bucket_of(directory);
  if (!directory.empty() && at != nullptr && shared_past_ != nullptr) {
    return segments_among(
        XLFS_TRY(shared_past_->child_names(bucket, key_of(directory), at->moment().time)));
  }
  if (!directory.empty() && at != nullptr)
    return XLFS_TRY(HistoryReader::open(*history_, *at, bucket)).child_names(key_of(directory));
  if (!directory.empty()) {
    return history_ != nullptr ? history_->live_names(bucket, key_of(directory))
                               : store_.child_names(bucket, key_of(directory));
  }
  if (at != nullptr && at->moment().snapshot) return at->moment().snapshot->buckets;
  std::vector<std::string> names;
  // A view of the past also lists the buckets, removed ones too, that have ever had a gap.
  if (at != nullptr && history_ != nullptr)
    names = XLFS_TRY(history_->child_names(keys::kSystemBucket, kGapsPrefix));
  for (BucketInfo& info : XLFS_TRY(store_.buckets())) names.push_back(std::move(info.name));
  return names;
}

bool EntryReader::mend_name(std::string_view bucket, std::string_view key) const {
  StoreRepair* const repair = backing_.repair();
  if (repair == nullptr) return false;
  const bool has_mended_marker = repair->mend_key(bucket, concat(key, '/'));
  return repair->mend_key(bucket, key) || has_mended_marker;
}

Result<StoredEntries> EntryReader::read_damaged(std::string_view directory,
                                                std::string_view segment,
                                                const Error& cause) const {
  StoredEntries entries;
  for (const bool is_directory : {true, false}) {
    const std::string path = child_path(directory, segment, is_directory);
    const auto found = store_.stat(bucket_of(path), key_of(path));
    if (found.is(ErrorCode::kNotFound) || (found && found->delete_marker)) continue;
    if (!found && !found.is(ErrorCode::kCorrupt)) return found.error();
    StoredEntry& entry = (is_directory ? entries.directory : entries.file)
                             .emplace(describe(path, found ? &*found : nullptr));
    if (found) continue;
    // The permissions are lost, so only the default owner may see the entry.
    entry.records_attributes = true;
    entry.attributes.mode = is_directory ? S_IFDIR | 0700 : S_IFREG | 0600;
    if (is_directory) continue;
    entry.attributes.xattrs.emplace(kDamagedXattr, "1");
    // The size is not 0, since programs copy an empty file without opening it, and so see no error.
    entry.size_bytes = entry.data_bytes = 1;
  }
  if (!entries.directory && !entries.file) return cause;
  return entries;
}

Result<Child> EntryReader::child_of(std::string_view directory, std::string_view segment,
                                    const HistoryView* at) const {
  const std::string_view bucket = bucket_of(directory);
  const std::string_view prefix = key_of(directory);
  if (at == nullptr) return store_.child(bucket, prefix, segment);
  if (shared_past_ != nullptr)
    return shared_past_->child(bucket, prefix, segment, at->moment().time);
  return XLFS_TRY(HistoryReader::open(*history_, *at, bucket)).child(prefix, segment);
}

Result<std::optional<StoredEntry>> EntryReader::read_root(std::string_view path,
                                                          const HistoryView& at) const {
  if (shared_past_ == nullptr) return XLFS_TRY(read_bucket(bucket_of(path), &at)).directory;
  const auto marker =
      XLFS_TRY(shared_past_->own_marker(bucket_of(path), key_of(path), at.moment().time));
  return std::optional(XLFS_TRY(describe_directory(std::string(path), marker, nullptr)));
}

Result<std::optional<LinkRecord>> EntryReader::links_of(std::string path,
                                                        const ObjectVersion& version) const {
  StoredEntry entry = describe(std::move(path), &version);
  XLFS_TRY(find_siblings(entry, version, nullptr));
  if (!entry.has_link_record) return std::optional<LinkRecord>();
  LinkRecord record{entry.attributes.ctime, {std::string(key_of(entry.place.path))}};
  for (const StoredName& sibling : entry.siblings) record.keys.emplace_back(key_of(sibling.path));
  return std::optional(std::move(record));
}

Result<StoredEntries> EntryReader::read(std::string_view directory, std::string_view segment,
                                        const HistoryView* at, bool finds_links) const {
  if (directory.empty()) return read_bucket(segment, at);
  StoredEntries entries;
  if (key_of(directory).empty() && segment == last_segment_of(keys::kRecordPrefix)) return entries;

  const std::string_view bucket = bucket_of(directory);
  auto found = child_of(directory, segment, at);
  if (!found && backing_.is_damage(found.error()) &&
      mend_name(bucket, concat(key_of(directory), segment)))
    return read(directory, segment, at, finds_links);
  if (!found && at == nullptr && backing_.is_damage(found.error()))
    return read_damaged(directory, segment, found.error());
  const Child child = XLFS_TRY(found);
  if (child.is_directory) {
    entries.directory =
        XLFS_TRY(describe_directory(child_path(directory, segment, true), child.marker, at));
  }
  if (child.object) {
    entries.file = describe(child_path(directory, segment, false), &*child.object);
    if (finds_links) XLFS_TRY(find_siblings(*entries.file, *child.object, at));
  }
  return entries;
}

bool EntryReader::has_link_records(std::string_view bucket) const {
  const auto [prefix, segment] = split_prefix(keys::kLinkRecordPrefix);
  const auto child = store_.child(bucket, prefix, segment);
  return !child || child->is_directory;
}

Result<StoredEntries> EntryReader::read_bucket(std::string_view name, const HistoryView* at) const {
  if (name == keys::kSystemBucket) return StoredEntries();
  if (at != nullptr && shared_past_ != nullptr) {
    auto bucket = store_.bucket(name);
    if (bucket.is(ErrorCode::kNoSuchBucket) || XLFS_TRY(bucket).created_at > at->moment().time)
      return StoredEntries();
    return StoredEntries{.directory = XLFS_TRY(read_root(concat(name, '/'), *at))};
  }
  if (at != nullptr && check_bucket_name(name))
    XLFS_TRY(XLFS_TRY(HistoryReader::open(*history_, *at, name)).check_known(""));
  auto found = store_.bucket(name);
  if (found.is(ErrorCode::kNoSuchBucket)) return StoredEntries();
  const BucketInfo bucket = XLFS_TRY(found);
  const Snapshot* const snapshot = at != nullptr ? at->moment().snapshot.get() : nullptr;
  if (snapshot != nullptr && !snapshot->has_bucket(name)) return StoredEntries();
  if (snapshot == nullptr && bucket.is_removed &&
      (at == nullptr || bucket.removed_at() <= at->moment().time))
    return StoredEntries();

  const auto [prefix, segment] = split_prefix(keys::kBucketMarker);
  auto marked = at == nullptr ? store_.child(name, prefix, segment)
                              : history_->child(name, prefix, segment, at->moment());
  if (!marked && backing_.is_damage(marked.error()) && mend_name(name, concat(prefix, segment)))
    return read_bucket(name, at);
  if (!marked && at == nullptr && backing_.is_damage(marked.error())) {
    StoredEntry closed = describe(concat(name, '/'), nullptr);
    closed.records_attributes = true;
    closed.attributes.mode = S_IFDIR | 0700;
    return StoredEntries{.directory = std::move(closed)};
  }
  const Child child = XLFS_TRY(marked);
  if (at != nullptr && !child.marker && !XLFS_TRY(existed(bucket, at->moment())))
    return StoredEntries();
  return StoredEntries{.directory =
                           XLFS_TRY(describe_directory(concat(name, '/'), child.marker, at))};
}

Result<StoredEntry> EntryReader::describe_directory(std::string path,
                                                    const std::optional<ObjectVersion>& marker,
                                                    const HistoryView* at) const {
  if (marker) return describe(std::move(path), &*marker);
  std::vector<ObjectVersion> later;
  if (at != nullptr && history_ != nullptr && !at->moment().snapshot)
    later = XLFS_TRY(history_->versions(bucket_of(path), object_key_of(path)));
  std::erase_if(later, [](const ObjectVersion& state) {
    return state.delete_marker || state.system.contains(keys::kOnlyForSnapshots);
  });
  if (later.empty()) {
    // The directory is only implied by a key below it. Nothing records when that began, so the
    // backing gives it a date, such as its bucket's.
    const Timestamp date = XLFS_TRY(backing_.date_of_implied(path));
    StoredEntry entry = describe(std::move(path), nullptr);
    Attributes& attributes = entry.attributes;
    if (date > Timestamp())
      attributes.atime = attributes.mtime = attributes.ctime = FileTime::of(date);
    return entry;
  }
  // The marker of that time was not kept, so the next one stands in for it. If more than the times
  // may have changed in between, only the owner gets access.
  const ObjectVersion& next = later.back();
  const Timestamp then = at->moment().time;
  StoredEntry entry = describe(std::move(path), &next);
  Attributes& attributes = entry.attributes;
  attributes.atime = attributes.mtime = attributes.ctime = FileTime::of(then);
  const auto changed_ns = parse_integer<int64_t>(value_of(next.system, kAttributesStampKey));
  if (entry.records_attributes && changed_ns.value_or(INT64_MAX) > unix_ns(then)) {
    attributes.mode = S_IFDIR | S_IRWXU;
    attributes.xattrs.clear();
  }
  return entry;
}

// A bucket is dated by the clock of the site that made it, so its contents overrule its date.
Result<bool> EntryReader::existed(const BucketInfo& bucket, const Moment& moment) const {
  if (!moment.origin || bucket.created_at <= moment.time) return true;
  for (const std::string& name : XLFS_TRY(store_.child_names(bucket.name, ""))) {
    const Child child = XLFS_TRY(history_->child(bucket.name, "", name, moment));
    if (child.object || child.is_directory) return true;
  }
  return false;
}

StoredEntry EntryReader::describe(std::string path, const ObjectVersion* version) const {
  StoredEntry entry{.name = name_for(last_segment_of(path),
                                     version ? value_of(version->system, keys::kName) : ""),
                    .inode = inode_of(path, version),
                    .records_attributes = has_posix_metadata(version),
                    .attributes = read_attributes(version, path.ends_with('/'), defaults_)};
  if (version == nullptr) {
    entry.place.path = std::move(path);
    return entry;
  }
  entry.place = place_of(std::move(path), *version);
  entry.foreign_metadata_bytes = backing_.counted_metadata_bytes(*version);
  entry.records_inode = version->system.contains(keys::kInode);
  entry.size_bytes = version->size_bytes;
  entry.data_bytes = data_bytes_of(*version);
  return entry;
}

StoredName EntryReader::place_of(std::string path, const ObjectVersion& version) const {
  return {.path = std::move(path),
          .stamp = version.stamp,
          .version = version.id,
          .etag = std::string(backing_.identifying_etag(value_of(version.user, keys::kEtag)))};
}

Result<ObjectVersion> EntryReader::version_of(std::string_view bucket, std::string_view key,
                                              const HistoryView* at) const {
  if (at == nullptr) return live_version(store_, bucket, key);
  const std::vector<ObjectVersion> versions =
      XLFS_TRY(versions_with_shadows(*history_, bucket, key, &at->moment()));
  if (const ObjectVersion* then = version_at(versions, at->moment())) return *then;
  return Error(ErrorCode::kNotFound, key, " did not exist yet");
}

// A key in the link record counts only while it holds the same file. So a PUT or a conflict makes
// that key a file of its own.
Result<void> EntryReader::find_siblings(StoredEntry& entry, const ObjectVersion& version,
                                        const HistoryView* at) const {
  if (!entry.records_inode) return {};
  if (history_ == nullptr) {
    take_stated_links(entry, version);
    return {};
  }
  const std::string_view bucket = bucket_of(entry.place.path);
  const std::string record_key = link_record_key(entry.inode);
  auto stored = version_of(bucket, record_key, at);
  if (stored.is(ErrorCode::kNotFound)) return {};
  const std::optional<VersionId> id =
      at != nullptr ? std::optional(XLFS_TRY(stored).id) : std::nullopt;
  const auto record = XLFS_TRY(read_link_record(*history_, bucket, record_key, id));
  if (!record) return {};
  const std::set<std::string_view> listed(record->keys.begin(), record->keys.end());
  if (!listed.contains(key_of(entry.place.path))) return {};

  entry.has_link_record = true;
  entry.attributes.ctime = std::max(entry.attributes.ctime, record->ctime);
  for (const std::string_view key : listed) {
    if (key == key_of(entry.place.path) || key.ends_with('/')) continue;
    auto found = version_of(bucket, key, at);
    // A damaged name is treated as a separate file.
    if (found.is(ErrorCode::kNotFound, ErrorCode::kInvalidName, ErrorCode::kCorrupt)) continue;
    const ObjectVersion other = XLFS_TRY(found);
    StoredEntry sibling = describe(concat(bucket, '/', key), &other);
    if (other.delete_marker || sibling.inode != entry.inode ||
        value_of(other.user, keys::kEtag) != value_of(version.user, keys::kEtag) ||
        !same_but_for_ctime(sibling.attributes, entry.attributes)) {
      continue;
    }
    entry.attributes.ctime = std::max(entry.attributes.ctime, sibling.attributes.ctime);
    sibling.place.unloaded = true;
    entry.siblings.push_back(std::move(sibling.place));
  }
  return {};
}

Result<ObjectVersion> live_version(StoreReader& store, std::string_view bucket,
                                   std::string_view key) {
  auto child = store.child(bucket, directory_above(key), last_segment_of(key));
  // The fault may be that of a directory with the same name.
  if (!child) return store.stat(bucket, key);
  if (child->object) return std::move(*child->object);
  return Error(ErrorCode::kNotFound, key, " does not exist");
}

Error damaged_file(std::string_view path) {
  return Error(ErrorCode::kCorrupt, "the metadata of ", path,
               " is damaged beyond repair; remove or replace the file");
}

bool is_superseded(const Error& error) {
  return error.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion, ErrorCode::kStale,
                  ErrorCode::kPreconditionFailed);
}

}  // namespace xlfs

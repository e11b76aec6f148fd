#include "fusefs/export/linked_files.h"

#include "fusefs/history/restore_batch.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

std::optional<InodeNumber> inode_in(const Metadata& system) {
  const auto number = parse_integer<uint64_t>(value_of(system, keys::kInode));
  return number ? std::optional(InodeNumber{*number}) : std::nullopt;
}

Attributes attributes_in(const PutVersion& put, uint64_t size_bytes) {
  const ObjectVersion version{.size_bytes = size_bytes, .user = put.user, .system = put.system};
  return read_attributes(&version, false, {});
}

bool has_same_state(const PutVersion& put, const ObjectVersion& other) {
  Attributes wanted = attributes_in(put, other.size_bytes);
  const Attributes had = read_attributes(&other, false, {});
  wanted.ctime = had.ctime;
  return wanted == had && value_of(put.user, keys::kEtag) == value_of(other.user, keys::kEtag);
}

}  // namespace

Result<LinkedFiles> LinkedFiles::find(LocalStore& store, const std::string& bucket,
                                      const std::vector<site_wire::Write>& writes,
                                      const Versions& current) {
  LinkedFiles found(store, bucket);
  std::set<std::string_view> touched;
  for (const site_wire::Write& write : writes) touched.insert(write.key);
  for (const site_wire::Write& write : writes) {
    if (write.key.ends_with('/')) continue;
    const auto old = current.find(write.key);
    if (const auto left = old == current.end() ? std::nullopt : inode_in(old->second.system)) {
      File& file = found.files_[*left];
      Decoder in(value_of(write.system, kLinksChangedAt));
      if (const FileTime time = decode_file_time(in); in.ok()) file.unlinked_at = time;
    }
    if (write.is_removal) continue;
    File& file = found.files_[*inode_in(write.system)];
    file.written.insert(write.key);
    const auto base = current.find(value_of(write.system, kContinuedKey));
    if (base == current.end() || inode_in(base->second.system) != inode_in(write.system)) continue;
    file.base_etag = value_of(base->second.user, keys::kEtag);
    if (!touched.contains(base->first)) file.others.insert(*base);
  }
  const auto records =
      store.child(bucket, keys::kRecordPrefix, last_segment_of(keys::kLinkRecordPrefix));
  for (auto& [inode, file] : found.files_) {
    if (!records || records->is_directory) XLFS_TRY(found.find_others(inode, file, touched));
  }
  std::erase_if(found.files_, [](const auto& entry) {
    return !entry.second.record && entry.second.written.size() + entry.second.others.size() < 2;
  });
  return found;
}

Result<void> LinkedFiles::find_others(InodeNumber inode, File& file,
                                      const std::set<std::string_view>& touched) {
  file.record = XLFS_TRY(read_link_record(*store_, bucket_, link_record_key(inode)));
  for (size_t i = 0; file.record && i < file.record->keys.size(); ++i) {
    const std::string& key = file.record->keys[i];
    if (touched.contains(key) || key.ends_with('/')) continue;
    auto found = store_->stat(bucket_, key);
    if (found.is(ErrorCode::kNotFound, ErrorCode::kInvalidName, ErrorCode::kCorrupt)) continue;
    ObjectVersion version = XLFS_TRY(found);
    if (!version.delete_marker && inode_in(version.system) == inode)
      file.others.emplace(key, std::move(version));
  }
  return {};
}

std::set<std::string> LinkedFiles::other_names() const {
  std::set<std::string> names;
  for (const auto& [inode, file] : files_) {
    for (const auto& other : file.others) names.insert(other.first);
  }
  return names;
}

std::set<std::string> LinkedFiles::record_keys() const {
  std::set<std::string> records;
  for (const auto& entry : files_) records.insert(link_record_key(entry.first));
  return records;
}

Result<std::vector<PutVersion>> LinkedFiles::rewrite_others(const File& file,
                                                            const std::vector<PutVersion*>& puts,
                                                            Timestamp now) const {
  std::vector<PutVersion> more;
  bool is_counted = false;
  for (const auto& [key, other] : file.others) {
    // A name with other bytes than the writer's base has become a file of its own.
    if (puts.empty() || value_of(other.user, keys::kEtag) != file.base_etag ||
        has_same_state(*puts[0], other)) {
      is_counted = is_counted || !other.system.contains(keys::kExtraName);
      continue;
    }
    PutVersion& put = more.emplace_back(*puts[0]);
    put.key = key;
    put.precondition = nullptr;
    for (const std::string_view own : {keys::kName, keys::kMovedTo})
      put.system.erase(std::string(own));
    copy_value(other.system, put.system, keys::kName);
  }
  if (!is_counted && puts.empty() && !file.others.empty()) {
    const auto& [key, other] = *file.others.begin();
    PutVersion& put = more.emplace_back(XLFS_TRY(version_like(*store_, bucket_, key, other, now)));
    copy_value(other.user, put.user, keys::kCtime);
    copy_value(other.system, put.system, keys::kInode);
  }
  // Exactly one name of a file counts toward the usage.
  const auto mark = [&is_counted](PutVersion& put) {
    if (std::exchange(is_counted, true)) set_value(put.system, keys::kExtraName, "1");
  };
  for (PutVersion* put : puts) mark(*put);
  for (PutVersion& put : more) mark(put);
  return more;
}

Result<void> LinkedFiles::complete(std::vector<Operation>& operations, Timestamp now) const {
  std::map<InodeNumber, std::vector<PutVersion*>> puts;
  for (Operation& operation : operations) {
    auto* const put = std::get_if<PutVersion>(&operation);
    if (put != nullptr && !put->key.ends_with('/')) puts[*inode_in(put->system)].push_back(put);
  }
  std::vector<Operation> added;
  for (const auto& [inode, file] : files_) {
    for (PutVersion& put : XLFS_TRY(rewrite_others(file, puts[inode], now)))
      added.emplace_back(std::move(put));
    std::set<std::string> names = file.written;
    for (const auto& other : file.others) names.insert(other.first);
    const std::string key = link_record_key(inode);
    if (names.empty()) {
      added.emplace_back(DeleteKey{bucket_, key, now});
    } else if (!file.record || file.unlinked_at ||
               names != std::set(file.record->keys.begin(), file.record->keys.end())) {
      const FileTime ctime = puts[inode].empty() ? file.unlinked_at.value_or(FileTime::of(now))
                                                 : attributes_in(*puts[inode][0], 0).ctime;
      added.emplace_back(
          link_record_version(*store_, bucket_, inode, {ctime, {names.begin(), names.end()}}, now));
    }
  }
  std::ranges::move(added, std::back_inserter(operations));
  return {};
}

}  // namespace xlfs

#include "catalog/replica/file_check.h"

namespace xlfs::catalog {
namespace {

constexpr size_t kMaxMissingNames = 100;

}  // namespace

void FileCheck::add_lack(Finding& finding, const std::string& key, const std::string& fault) {
  if (!counted_.insert(hash_of(key)).second) return;
  if (finding.blocker.empty()) finding.blocker = key;
  if (!fault.empty()) {
    if (finding.fault.empty()) finding.fault = fault;
  } else if (++finding.missing_count <= kMaxMissingNames) {
    finding.missing.push_back(key);
  }
}

bool FileCheck::forget(std::string_view key) {
  const KeyHash hash = hash_of(key);
  // Nothing records which manifests name the file, so all of them are read again.
  if (present_.erase(hash) > 0) {
    manifests_.clear();
    lists_.clear();
  }
  return lacking_.erase(hash) > 0;
}

void FileCheck::forget_all() {
  present_.clear();
  lacking_.clear();
  manifests_.clear();
  lists_.clear();
}

void FileCheck::blame(const std::string& key, const Error& error, Finding& finding) {
  std::string& fault = lacking_[hash_of(key)];
  if (error.code != ErrorCode::kNotFound) fault = concat(printable(key), ": ", error.message);
  add_lack(finding, key, fault);
}

bool FileCheck::is_here(const std::string& key, uint64_t size_bytes, Finding& finding) {
  const KeyHash hash = hash_of(key);
  if (const auto lack = lacking_.find(hash); lack != lacking_.end()) {
    add_lack(finding, key, lack->second);
    return false;
  }
  if (present_.contains(hash)) return true;
  const auto found = context_.released.contains(hash) || context_.stopping
                         ? Error(ErrorCode::kNotFound, "")
                         : context_.files.stat(key);
  if (!found) {
    blame(key, found.error(), finding);
    return false;
  }
  if (found->size_bytes < size_bytes) {
    blame(key,
          {ErrorCode::kCorrupt, "it is cut short, with ", found->size_bytes, " of ", size_bytes,
           " bytes"},
          finding);
    return false;
  }
  present_.insert(hash);
  return true;
}

Finding FileCheck::check(const Entry& version, bool is_strict) {
  Finding finding;
  counted_ = std::unordered_set<KeyHash>();
  const std::string& key = version.metadata_key;
  if (version.kind == Kind::kNamespace || !is_here(key, 0, finding)) return finding;
  const auto document = context_.files.read_document(version.kind, key);
  if (!document) {
    blame(key, document.error(), finding);
  } else if (const Uuid& uuid = document->outline.uuid; !uuid.is_nil() && uuid != version.uuid) {
    blame(key, {ErrorCode::kCorrupt, "it belongs to ", uuid.str()}, finding);
  } else {
    for (const iceberg::Snapshot& snapshot : document->outline.snapshots) {
      if (snapshot.is_head) check_snapshot(snapshot, key, is_strict, finding);
    }
  }
  return finding;
}

void FileCheck::check_snapshot(const iceberg::Snapshot& snapshot, const std::string& metadata_key,
                               bool is_strict, Finding& finding) {
  std::vector<iceberg::NamedFile> manifests;
  for (const std::string& path : snapshot.manifests) manifests.push_back({path});
  std::string parent = metadata_key;
  if (!snapshot.manifest_list.empty()) {
    auto key = context_.files.key_of(snapshot.manifest_list);
    if (!key) return blame(metadata_key, key.error(), finding);
    parent = key.take();
    const auto known = lists_.find(hash_of(parent));
    if (known != lists_.end() && (known->second || !is_strict)) return;
    if (!is_here(parent, 0, finding) || (snapshot.is_encrypted && !is_strict)) return;
    if (snapshot.is_encrypted) {
      return add_lack(finding, parent,
                      concat("the snapshot ", snapshot.id, " is encrypted and cannot be checked"));
    }
    const auto bytes = context_.files.read(parent);
    auto listed = bytes ? iceberg::read_manifest_list(*bytes, snapshot.added_files) : bytes.error();
    if (!listed) return blame(parent, listed.error(), finding);
    manifests = listed.take();
  }
  bool is_whole = true;
  for (const iceberg::NamedFile& manifest : manifests) {
    const auto key = context_.files.key_of(manifest.path);
    if (!key) return blame(parent, key.error(), finding);
    if (is_strict && !check_manifest(*key, manifest, finding)) is_whole = false;
  }
  if (is_whole && parent != metadata_key) lists_[hash_of(parent)] = is_strict;
}

Result<std::vector<FileCheck::Wanted>> FileCheck::open_manifest(
    const std::string& key, const iceberg::NamedFile& manifest) {
  ++context_.manifests_opened;
  const std::string bytes = XLFS_TRY(context_.files.read(key));
  std::vector<Wanted> wanted;
  for (const iceberg::NamedFile& file : XLFS_TRY(iceberg::read_manifest(bytes, manifest.entries))) {
    wanted.push_back(
        {XLFS_TRY(context_.files.key_of_data(file.path)), file.size_bytes.value_or(0)});
  }
  return wanted;
}

bool FileCheck::check_manifest(const std::string& key, const iceberg::NamedFile& manifest,
                               Finding& finding) {
  if (!is_here(key, manifest.size_bytes.value_or(0), finding)) return false;
  auto known = manifests_.find(hash_of(key));
  if (known == manifests_.end()) {
    auto opened = open_manifest(key, manifest);
    if (!opened) {
      blame(key, opened.error(), finding);
      return false;
    }
    known = manifests_.emplace(hash_of(key), opened.take()).first;
  }
  std::vector<Wanted> still_wanted;
  for (Wanted& file : known->second) {
    if (!is_here(file.key, file.size_bytes, finding)) still_wanted.push_back(std::move(file));
  }
  known->second = std::move(still_wanted);
  return known->second.empty();
}

}  // namespace xlfs::catalog

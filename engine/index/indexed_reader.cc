#include "engine/index/indexed_reader.h"

#include <algorithm>

#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"

namespace xlfs {
namespace {

// Sorts after every key that starts with `prefix`, since UTF-8 never has this byte.
std::string end_of(std::string_view prefix) {
  return concat(prefix, '\xff');
}

Error not_in_index() {
  return Error(ErrorCode::kUnavailable, "");
}

}  // namespace

Result<std::vector<std::string>> IndexedReader::names_in_index(const std::string& directory) {
  std::vector<std::string> names;
  const std::string end = end_of(directory);
  // This passes over the directory's own marker.
  std::string from = directory + '\0';
  while (const auto entry = XLFS_TRY(index_.first_between(from, end))) {
    const std::string_view path = entry->path;
    const size_t slash = path.find('/', directory.size());
    names.emplace_back(path.substr(0, slash).substr(directory.size()));
    from = slash == path.npos ? concat(path, '\0') : end_of(path.substr(0, slash + 1));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<std::vector<std::string>> IndexedReader::live_names(std::string_view bucket,
                                                           std::string_view prefix) {
  if (covers(bucket) && is_valid_directory(prefix)) {
    if (auto names = names_in_index(concat(bucket, '/', prefix))) return names;
  }
  return names_on_drives(keys_, bucket, prefix);
}

Result<Child> IndexedReader::child_in_index(std::string_view bucket, std::string_view prefix,
                                            std::string_view name) {
  const std::string path = concat(bucket, '/', prefix, name);
  Child child;
  if (const Row row = XLFS_TRY(index_.find(path))) {
    child.object = version_in(*row);
    if (!child.object) return not_in_index();
  }
  const std::string directory = path + '/';
  const auto first = XLFS_TRY(index_.first_between(directory, end_of(directory)));
  if (!first) return child;
  if (first->row.empty()) return not_in_index();
  child.is_directory = true;
  if (first->path == directory) {
    child.marker = version_in(first->row);
  } else {
    // Only its descendants imply the directory. It may have had a marker once.
    child.marker = XLFS_TRY(last_live_marker(keys_, bucket, concat(prefix, name, '/')));
  }
  return child;
}

Result<Child> IndexedReader::child(std::string_view bucket, std::string_view prefix,
                                   std::string_view name) {
  if (covers(bucket) && is_valid_segment(name) && is_valid_directory(prefix)) {
    if (auto found = child_in_index(bucket, prefix, name)) return found;
  }
  return child_on_drives(keys_, bucket, prefix, name, {});
}

Result<std::optional<ObjectVersion>> IndexedReader::listed_version(std::string_view bucket,
                                                                   const std::string& key,
                                                                   std::string_view row) {
  if (auto version = version_in(row)) return version;
  const auto read = keys_.read(object_path(bucket, key));
  auto current = read ? current_version(read->meta) : read.error();
  // A damaged key is listed, or a tool that mirrors the bucket would take it for deleted.
  if (!current && is_beyond_repair(current.error()))
    return key.ends_with('/') ? std::nullopt : std::optional(ObjectVersion());
  std::optional<StoredVersion> version = XLFS_TRY(current);
  if (!version || version->delete_marker) return std::nullopt;
  return view_of(std::move(*version));
}

Result<ListPage> IndexedReader::list_in_index(const ListQuery& query) {
  const std::string bucket = query.bucket + '/';
  const std::string& after = query.after_key;
  const bool is_after_group = !after.empty() && common_prefix(after, query) == after;
  std::string from = bucket + std::max(query.prefix, is_after_group ? end_of(after) : after + '\0');
  const std::string end = end_of(bucket + query.prefix);
  ListPage page;
  while (const auto entry = XLFS_TRY(index_.first_between(from, end))) {
    from = entry->path + '\0';
    std::string key = entry->path.substr(bucket.size());
    auto version = XLFS_TRY(listed_version(query.bucket, key, entry->row));
    if (!version) continue;
    page.truncated = page.entries.size() >= query.limit;
    if (page.truncated) break;
    if (std::string group = common_prefix(key, query); !group.empty()) {
      from = end_of(bucket + group);
      page.entries.push_back({std::move(group)});
    } else {
      page.entries.push_back({std::move(key), std::move(version), true});
    }
  }
  return page;
}

std::shared_ptr<const OpenVersion> IndexedReader::open_if_small(const Bucket& bucket,
                                                                std::string_view key,
                                                                VersionId id) {
  const std::string& name = bucket.metadata.info.name;
  if (!covers(name) || keys_.pending_keys().find(object_path(name, key)).change) return nullptr;
  const Result<Row> row = index_.find(concat(name, '/', key), PageFiles::Reach::kMemoryOnly);
  const auto current = row && *row ? version_in(**row) : std::nullopt;
  if (!current || current->id != id || current->patch || current->size_bytes == 0 ||
      current->size_bytes > kBlockBytes)
    return nullptr;
  return opener_.open_small(bucket, key, [&](const StoredVersion& found) {
    return is_visible(found) && row_of(view_of(found)) == *row;
  });
}

void IndexedReader::note_read(std::string_view bucket, std::string_view key, const Found& found) {
  if (bucket == keys::kSystemBucket) return;
  const std::string path = concat(bucket, '/', key);
  if (found || found.is(ErrorCode::kNotFound)) {
    const bool is_live = found && !(*found)->delete_marker;
    index_.cross_check(path, is_live ? std::optional((*found)->stamp) : std::nullopt);
  } else if (is_beyond_repair(found.error())) {
    index_.correct(path, "");
  }
}

Result<ListPage> IndexedReader::list(const ListQuery& query) {
  if (covers(query.bucket) && !query.all_versions) {
    if (auto page = list_in_index(query)) return page;
  }
  return list_keys(keys_, query);
}

}  // namespace xlfs

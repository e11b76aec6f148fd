#include "fusefs/history/tree_diff.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "fusefs/mapping/attributes.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

using Entry = TreeState::Entry;

// The recorded inode number, or 0.
uint64_t recorded_inode(const std::optional<Entry>& entry) {
  return entry && entry->version
             ? parse_integer<uint64_t>(value_of(entry->version->system, keys::kInode)).value_or(0)
             : 0;
}

// Whether two versions are known to have the same bytes.
bool has_same_bytes(const ObjectVersion& a, const ObjectVersion& b) {
  const std::string_view etag = value_of(a.user, keys::kEtag);
  // Only an ETag without a dash is a digest of the bytes.
  return a.size_bytes == b.size_bytes &&
         (content_of(a) == content_of(b) ||
          (etag.size() == 32 && etag == value_of(b.user, keys::kEtag)));
}

Difference compare_entries(const std::string& path, const Entry& before, const Entry& after) {
  const bool is_directory = path.ends_with('/');
  const auto attributes_of = [is_directory](const Entry& entry) {
    Attributes attributes = read_attributes(entry.get(), is_directory, {});
    attributes.atime = attributes.ctime = {};
    if (is_directory) attributes.mtime = {};
    return attributes;
  };
  return {.kind = Difference::Kind::kChanged,
          .path = path,
          .has_new_bytes = !is_directory && !has_same_bytes(*before.version, *after.version),
          .has_new_attributes = attributes_of(before) != attributes_of(after),
          .before = before.version,
          .after = after.version};
}

// Compares the paths that may differ. It reads each twice, so as to hold no more than their names.
class Comparison {
 public:
  Comparison(const TreeState& from, const TreeState& to, std::vector<std::string> paths)
      : from_(from), to_(to), paths_(std::move(paths)) {}

  // Finds the paths whose file or directory came from another path.
  Result<void> find_renames(const std::function<Result<void>()>& go_on) {
    std::multimap<uint64_t, size_t> left;
    std::vector<std::pair<uint64_t, size_t>> arrived;
    for (size_t i = 0; i < paths_.size(); ++i) {
      XLFS_TRY(go_on());
      const TreeState::Found before = from_.find(paths_[i]);
      const TreeState::Found after = to_.find(paths_[i]);
      if (!before || !after || recorded_inode(*before) == recorded_inode(*after)) continue;
      if (const uint64_t inode = recorded_inode(*before); inode != 0) left.emplace(inode, i);
      if (const uint64_t inode = recorded_inode(*after); inode != 0) arrived.emplace_back(inode, i);
    }
    for (const auto& [inode, i] : arrived) {
      const auto source = left.find(inode);
      if (source == left.end() || paths_[source->second].ends_with('/') != paths_[i].ends_with('/'))
        continue;
      came_from_[paths_[i]] = paths_[source->second];
      has_left_.insert(paths_[source->second]);
      left.erase(source);
    }
    return {};
  }

  Result<void> report(const TreeDiff::Visitor& visit,
                      const std::function<Result<void>()>& go_on) const {
    for (const std::string& path : paths_) {
      XLFS_TRY(go_on());
      const auto found = differences_at(path);
      if (found.is(ErrorCode::kStale)) return found.error();
      if (!found)
        XLFS_TRY(visit(
            {.kind = Difference::Kind::kUnknown, .path = path, .cause = found.error().message}));
      for (size_t i = 0; found && i < found->size(); ++i) XLFS_TRY(visit((*found)[i]));
    }
    return {};
  }

 private:
  Result<std::vector<Difference>> differences_at(const std::string& path) const {
    std::optional<Entry> before = XLFS_TRY(from_.find(path));
    const std::optional<Entry> after = XLFS_TRY(to_.find(path));
    if (has_left_.contains(path)) before.reset();
    const auto source = came_from_.find(path);
    std::vector<Difference> found;
    if (before && (!after || source != came_from_.end()))
      found.push_back(
          {.kind = Difference::Kind::kRemoved, .path = path, .before = before->version});
    if (!after) return found;
    if (source != came_from_.end()) before = XLFS_TRY(from_.find(std::string(source->second)));
    if (!before)
      return std::vector<Difference>{
          {.kind = Difference::Kind::kAdded, .path = path, .after = after->version}};

    Difference changed = compare_entries(path, *before, *after);
    if (source != came_from_.end()) {
      changed.kind = Difference::Kind::kRenamed;
      changed.old_path = source->second;
    }
    if (changed.has_new_bytes || changed.has_new_attributes ||
        (source != came_from_.end() && !moved_with_parent(path, source->second)))
      found.push_back(std::move(changed));
    return found;
  }

  bool moved_with_parent(std::string_view path, std::string_view old_path) const {
    const auto parent = came_from_.find(directory_above(path));
    return parent != came_from_.end() && parent->second == directory_above(old_path) &&
           last_segment_of(path) == last_segment_of(old_path);
  }

  const TreeState& from_;
  const TreeState& to_;
  const std::vector<std::string> paths_;
  std::unordered_map<std::string_view, std::string_view> came_from_;
  std::unordered_set<std::string_view> has_left_;
};

}  // namespace

Result<void> TreeDiff::run(const std::string& place, const HistoryView& from,
                           const std::optional<HistoryView>& to, const Visitor& visit,
                           const std::function<Result<void>()>& go_on) const {
  const TreeState before(store_, from);
  const TreeState after(store_, to);
  // The place may have been a file and a directory in turn.
  const std::string file = place.substr(0, place.size() - (place.ends_with('/') ? 1 : 0));
  const std::string directory = file.empty() ? "" : file + '/';
  auto paths = index_.changed(changes_between(store_.deployment_id(), from, to), file);
  if (!paths) {
    paths.emplace();
    if (!file.empty()) *paths = {file, directory};
    const auto note = [&](const std::string& path, const Result<Entry>&) {
      paths->push_back(path);
      return go_on();
    };
    for (const TreeState* state : {&before, &after}) {
      const TreeState::Found top = file.empty() ? std::optional(Entry()) : state->find(directory);
      if (top && *top) XLFS_TRY(state->walk(directory, note));
    }
  }
  // A view may lack a path that has not changed since, as a whole bucket beyond its history.
  for (const BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
    for (const TreeState* state : {&before, &after}) {
      for (const Gap& gap :
           state->view() ? XLFS_TRY(state->view()->gaps_in(store_, bucket.name)) : Gaps()) {
        const std::string path = concat(bucket.name, '/', gap.path);
        paths->push_back(Gap{path}.covers(place) ? place : path);
      }
    }
  }
  std::erase_if(*paths, [&](const std::string& path) {
    return path.find('/') == path.npos || (path != file && !path.starts_with(directory));
  });
  Comparison comparison(before, after, with_directories_above(std::move(*paths), directory));
  XLFS_TRY(comparison.find_renames(go_on));
  return comparison.report(visit, go_on);
}

}  // namespace xlfs

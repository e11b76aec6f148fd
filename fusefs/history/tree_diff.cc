#include "fusefs/history/tree_diff.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "engine/api/shared_store.h"
#include "fusefs/mapping/attributes.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

using Entry = TreeReader::Entry;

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

// Compares the paths that may differ. It reads each twice, so as to hold no more than their names.
class Comparison {
 public:
  Comparison(const TreeReader& from, const TreeReader& to, std::vector<std::string> paths)
      : from_(from), to_(to), paths_(std::move(paths)) {}

  // Finds the paths whose file or directory came from another path.
  Result<void> find_renames(const std::function<Result<void>()>& go_on) {
    std::multimap<uint64_t, size_t> left;
    std::vector<std::pair<uint64_t, size_t>> arrived;
    for (size_t i = 0; i < paths_.size(); ++i) {
      XLFS_TRY(go_on());
      const TreeReader::Found before = from_.find(paths_[i]);
      const TreeReader::Found after = to_.find(paths_[i]);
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
      if (found.is(ErrorCode::kStale) || (!found && is_outage(found.error()))) return found.error();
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

  const TreeReader& from_;
  const TreeReader& to_;
  const std::vector<std::string> paths_;
  std::unordered_map<std::string_view, std::string_view> came_from_;
  std::unordered_set<std::string_view> has_left_;
};

// The paths that are at or below the place, and the directories between.
std::vector<std::string> confine(std::vector<std::string> paths, const std::string& place) {
  const PlacePaths top = paths_of_place(place);
  std::erase_if(paths, [&](const std::string& path) {
    return path.find('/') == path.npos || (path != top.file && !path.starts_with(top.directory));
  });
  return with_directories_above(std::move(paths), top.directory);
}

}  // namespace

Difference compare_entries(const std::string& path, const Entry& before, const Entry& after) {
  const bool is_directory = path.ends_with('/');
  const auto attributes_of = [is_directory](const Entry& entry) {
    Attributes attributes = read_attributes(entry.get(), is_directory, {});
    attributes.atime = attributes.ctime = {};
    if (is_directory) attributes.mtime = {};
    return attributes;
  };
  const auto is_known = [](const Entry& entry) {
    return !entry.version || !entry.version->system.contains(kStandIn);
  };
  return {.kind = Difference::Kind::kChanged,
          .path = path,
          .has_new_bytes = !is_directory && !has_same_bytes(*before.version, *after.version),
          .has_new_attributes =
              is_known(before) && is_known(after) && attributes_of(before) != attributes_of(after),
          .before = before.version,
          .after = after.version};
}

Result<std::vector<std::string>> paths_in_either(const TreeReader& one, const TreeReader& other,
                                                 const std::string& place,
                                                 const std::function<Result<void>()>& go_on) {
  const auto [file, directory] = paths_of_place(place);
  std::vector<std::string> paths{file, directory};
  const auto note = [&](const std::string& path, const Result<Entry>&) {
    paths.push_back(path);
    return go_on();
  };
  for (const TreeReader* state : {&one, &other}) {
    const TreeReader::Found top = file.empty() ? std::optional(Entry()) : state->find(directory);
    if (!top && is_outage(top.error())) return top.error();
    if (top && *top) XLFS_TRY(state->walk(directory, note));
  }
  return confine(std::move(paths), place);
}

Result<void> compare_paths(const TreeReader& before, const TreeReader& after,
                           std::vector<std::string> paths, const TreeDiff::Visitor& visit,
                           const std::function<Result<void>()>& go_on) {
  Comparison comparison(before, after, std::move(paths));
  XLFS_TRY(comparison.find_renames(go_on));
  return comparison.report(visit, go_on);
}

Result<void> TreeDiff::run(const std::string& place, const HistoryView& from,
                           const std::optional<HistoryView>& to, const Visitor& visit,
                           const std::function<Result<void>()>& go_on) const {
  const TreeState before(store_, from);
  const TreeState after(store_, to);
  auto paths =
      index_.changed(changes_between(store_.deployment_id(), from, to), paths_of_place(place).file);
  if (!paths) paths = XLFS_TRY(paths_in_either(before, after, place, go_on));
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
  return compare_paths(before, after, confine(std::move(*paths), place), visit, go_on);
}

}  // namespace xlfs

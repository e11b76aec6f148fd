#include "engine/read/listing.h"

#include <algorithm>
#include <set>

#include "engine/meta/key_name.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/version_view.h"

namespace xlfs {
namespace {

constexpr size_t kMaxNamesWarmed = 512;

std::string directory_path(std::string_view bucket, std::string_view prefix) {
  return prefix.empty() ? std::string(bucket)
                        : concat(bucket, "/", prefix.substr(0, prefix.size() - 1));
}

// The names directly below `prefix`: sorted, and once each.
Result<DirectoryCache::Items> names_in(KeyReader& reader, std::string_view bucket,
                                       std::string_view prefix) {
  DirectoryCache::Items names;
  if (!is_valid_directory(prefix)) return names;
  const std::string path = directory_path(bucket, prefix);
  for (std::string& name : XLFS_TRY(reader.subdirectories(path))) {
    const bool is_marker = name.ends_with(kMarkerSuffix);
    if (is_marker) name.resize(name.size() - kMarkerSuffix.size());
    if (is_valid_segment(name) && !(prefix.empty() && is_scratch_path(concat(path, "/", name)))) {
      names.push_back({std::move(name), is_marker});
    }
  }
  const auto markers_first = [](const auto& a, const auto& b) {
    return std::tie(a.text, b.may_have_marker) < std::tie(b.text, a.may_have_marker);
  };
  if (!std::is_sorted(names.begin(), names.end(), markers_first)) {
    std::ranges::sort(names, markers_first);
  }
  const auto same = [](const auto& a, const auto& b) { return a.text == b.text; };
  names.erase(std::unique(names.begin(), names.end(), same), names.end());
  return names;
}

// The states of a directory marker up to `at`, newest first, as far as the newest live one.
Result<std::vector<ObjectVersion>> marker_states(const XlMeta& meta,
                                                 const std::optional<Moment>& at) {
  std::vector<ObjectVersion> states;
  const auto marker = XLFS_TRY(current_version(meta));
  if (!marker) return states;
  const auto ends_search = [&](ObjectVersion state) {
    if (at && !at->includes(state.stamp, state.system)) return false;
    states.push_back(std::move(state));
    return !states.back().delete_marker;
  };
  if (ends_search(view_of(*marker))) return states;
  for (ObjectVersion& state : earlier_states(*marker)) {
    if (ends_search(std::move(state))) break;
  }
  return states;
}

Result<bool> is_live(const KeyReader::Name& name, const std::optional<Moment>& at) {
  const auto object = XLFS_TRY(current_version(name.object, at));
  if (object && !object->delete_marker) return true;
  const auto states = XLFS_TRY(marker_states(name.marker, at));
  return !states.empty() && !states.front().delete_marker;
}

Result<bool> has_live_descendant(KeyReader& reader, std::string_view bucket, std::string prefix,
                                 const std::optional<Moment>& at) {
  for (std::vector<std::string> unsearched{std::move(prefix)}; !unsearched.empty();) {
    const std::string directory = std::move(unsearched.back());
    unsearched.pop_back();
    for (const auto& [child, may_have_marker] : XLFS_TRY(names_in(reader, bucket, directory))) {
      const auto name = reader.read_name(concat(bucket, "/", directory, child));
      // A damaged key is still a key, and its directory must not look empty.
      if (!name && is_beyond_repair(name.error())) return true;
      if (!name) return name.error();
      if (XLFS_TRY(is_live(*name, at))) return true;
      if (name->may_have_children) unsearched.push_back(concat(directory, child, "/"));
    }
  }
  return false;
}

Result<DirectoryCache::Items> items_in(KeyReader& reader, std::string_view bucket,
                                       std::string_view directory) {
  DirectoryCache::Items items;
  for (DirectoryCache::Item& name : XLFS_TRY(names_in(reader, bucket, directory))) {
    items.push_back(name);
    name.text += '/';
    items.push_back(std::move(name));
  }
  if (!std::is_sorted(items.begin(), items.end())) std::sort(items.begin(), items.end());
  return items;
}

// What a listing shows of one key.
Result<std::vector<ListEntry>> entries_of(const std::string& key, const XlMeta& meta,
                                          bool all_versions) {
  std::vector<ListEntry> entries;
  if (!all_versions) {
    auto current = XLFS_TRY(current_version(meta));
    if (current && !current->delete_marker)
      entries.push_back({key, view_of(std::move(*current)), true});
    return entries;
  }
  for (StoredVersion& version : XLFS_TRY(meta.versions())) {
    if (is_visible(version)) entries.push_back({key, view_of(std::move(version)), entries.empty()});
  }
  return entries;
}

Result<std::vector<ListEntry>> rest_of_first_key(KeyReader& reader, const ListQuery& query) {
  const std::string& key = query.after_key;
  if (!query.all_versions || !query.after_version || !key.starts_with(query.prefix) ||
      !common_prefix(key, query).empty() || !check_key(key)) {
    return std::vector<ListEntry>();
  }
  const XlMeta meta = XLFS_TRY(reader.read(object_path(query.bucket, key))).meta;
  std::vector<ListEntry> entries = XLFS_TRY(entries_of(key, meta, true));
  const auto last_seen = std::ranges::find_if(
      entries, [&](const ListEntry& entry) { return entry.version->id == *query.after_version; });
  // If that version is gone, all are listed: repeating some is better than leaving some out.
  if (last_seen != entries.end()) entries.erase(entries.begin(), last_seen + 1);
  return entries;
}

}  // namespace

std::string common_prefix(const std::string& key, const ListQuery& query) {
  if (query.delimiter.empty() || !key.starts_with(query.prefix)) return {};
  const size_t found = key.find(query.delimiter, query.prefix.size());
  return found == std::string::npos ? "" : key.substr(0, found + query.delimiter.size());
}

bool is_scratch_path(std::string_view path) {
  return path == ".minio.sys/tmp" || path == ".minio.sys/tmp-old";
}

Result<std::optional<StoredVersion>> current_version(const XlMeta& meta,
                                                     const std::optional<Moment>& at) {
  for (size_t i = 0; i < meta.size(); ++i) {
    if (at && !at->origin && !at->snapshot && at->term == TermId{} &&
        meta.header(i).stamp > at->time)
      continue;
    StoredVersion version = XLFS_TRY(meta.version(i));
    if (at && !at->includes(version.stamp, version.system)) continue;
    if (is_visible(version)) return std::optional(std::move(version));
  }
  return std::optional<StoredVersion>();
}

bool is_valid_directory(std::string_view prefix) {
  return prefix.empty() || (prefix.ends_with('/') && check_key(concat(prefix, "x")).ok());
}

Result<std::vector<std::string>> names_on_drives(KeyReader& reader, std::string_view bucket,
                                                 std::string_view prefix) {
  std::vector<std::string> names;
  for (DirectoryCache::Item& name : XLFS_TRY(names_in(reader, bucket, prefix)))
    names.push_back(std::move(name.text));
  return names;
}

Result<std::optional<ObjectVersion>> last_live_marker(KeyReader& reader, std::string_view bucket,
                                                      std::string_view key) {
  const XlMeta meta = XLFS_TRY(reader.read(object_path(bucket, key))).meta;
  std::vector<ObjectVersion> states = XLFS_TRY(marker_states(meta, {}));
  if (states.empty() || states.back().delete_marker) return std::nullopt;
  return std::move(states.back());
}

Result<Child> child_on_drives(KeyReader& reader, std::string_view bucket, std::string_view prefix,
                              std::string_view name, const std::optional<Moment>& at) {
  Child child;
  if (!is_valid_segment(name) || !is_valid_directory(prefix)) return child;
  const std::string key = concat(prefix, name);
  const KeyReader::Name found = XLFS_TRY(reader.read_name(concat(bucket, '/', key)));
  auto object = XLFS_TRY(current_version(found.object, at));
  if (object && !object->delete_marker) child.object = view_of(std::move(*object));

  std::vector<ObjectVersion> states = XLFS_TRY(marker_states(found.marker, at));
  child.is_directory = !states.empty() && !states.front().delete_marker;
  if (!child.is_directory && found.may_have_children) {
    child.is_directory = XLFS_TRY(has_live_descendant(reader, bucket, concat(key, "/"), at));
  }
  if (child.is_directory && !states.empty() && !states.back().delete_marker) {
    child.marker = std::move(states.back());
  }
  return child;
}

// One directory on the way down.
struct KeyWalk::Level {
  std::string directory;
  // The items still to visit, in reverse order. Each name is there as a key and as a prefix.
  DirectoryCache::Items items;
  // Where to go on when `items` are used up, relative to the directory. Absent at the end.
  std::optional<std::string> more_from;
  // The names that have been visited as a key, but not yet as a prefix.
  std::map<std::string, KeyReader::Name> half_done;
  // Those of them whose object or marker is beyond repair.
  std::set<std::string> damaged;
  // The last item that was warmed.
  std::string warmed_to;
};

bool KeyWalk::is_wanted(const std::string& key_or_prefix) const {
  if (!skipped_.empty() && key_or_prefix.starts_with(skipped_)) return false;
  return key_or_prefix > after_ ||
         (key_or_prefix.ends_with('/') && after_.starts_with(key_or_prefix));
}

Result<KeyWalk::Level> KeyWalk::open_level(const std::string& directory) {
  Level level{directory};
  // A walk that starts inside a directory is a later page, and more are likely to follow.
  if (after_.starts_with(directory) && after_.size() > directory.size()) {
    const std::string_view rest = std::string_view(after_).substr(directory.size());
    level.more_from = rest.substr(0, rest.find('/'));
    if (prefix_.size() > directory.size()) {
      level.more_from = std::max(*level.more_from, prefix_.substr(directory.size()));
    }
    return level;
  }
  set_items(level, XLFS_TRY(items_in(reader_, bucket_, directory)));
  return level;
}

void KeyWalk::set_items(Level& level, const DirectoryCache::Items& items) const {
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    std::string whole = level.directory + item->text;
    if (whole.starts_with(prefix_) && is_wanted(whole)) {
      level.items.push_back({std::move(whole), item->may_have_marker});
    }
  }
}

Result<void> KeyWalk::refill(Level& level) {
  auto window = XLFS_TRY(reader_.pending_keys().directories().next(
      concat(bucket_, "/", level.directory), *level.more_from,
      [&] { return items_in(reader_, bucket_, level.directory); }));
  set_items(level, window.items);
  level.more_from = std::move(window.more_from);
  // Once an item sorts after the prefix, no later item can start with the prefix.
  if (level.more_from &&
      (level.directory + *level.more_from).compare(0, prefix_.size(), prefix_) > 0) {
    level.more_from.reset();
  }
  return {};
}

void KeyWalk::warm_next(Level& level) {
  if (level.items.empty() || level.items.back().text <= level.warmed_to) return;
  std::vector<std::string> paths;
  for (auto item = level.items.rbegin(); item != level.items.rend() && paths.size() < warming_;
       ++item) {
    level.warmed_to = item->text;
    if (item->text.ends_with('/') || !is_wanted(item->text)) continue;
    paths.push_back(concat(bucket_, "/", item->text));
    if (item->may_have_marker) paths.push_back(concat(paths.back(), kMarkerSuffix));
  }
  warming_ = std::min(2 * warming_, kMaxNamesWarmed);
  reader_.warm(std::move(paths));
}

Result<void> KeyWalk::run(
    const Visitor& visit,
    const std::function<Result<bool>(const std::string& key)>& visit_damaged) {
  const auto show = [&](const std::string& key, const XlMeta& meta) -> Result<bool> {
    if (meta.size() == 0 || key <= after_) return true;
    Result<bool> go_on = visit(key, meta);
    return !go_on && is_beyond_repair(go_on.error()) ? true : go_on;
  };
  const std::string top = prefix_.substr(0, prefix_.rfind('/') + 1);
  if (top == prefix_ && check_key(top)) {
    const auto marker = reader_.read(object_path(bucket_, top));
    if (!marker && !is_beyond_repair(marker.error())) return marker.error();
    if (marker && !XLFS_TRY(show(top, marker->meta))) return {};
  }

  std::vector<Level> levels;
  levels.push_back(XLFS_TRY(open_level(top)));
  while (!levels.empty()) {
    Level& level = levels.back();
    while (level.items.empty() && level.more_from) XLFS_TRY(refill(level));
    if (level.items.empty()) {
      levels.pop_back();
      continue;
    }
    const auto [item, may_have_marker] = std::move(level.items.back());
    level.items.pop_back();
    if (!is_wanted(item)) continue;
    const bool is_prefix = item.ends_with('/');
    const std::string key = item.substr(0, item.size() - (is_prefix ? 1 : 0));

    KeyReader::Name name{{}, {}, true};
    if (auto known = level.half_done.extract(key)) {
      name = std::move(known.mapped());
    } else if (auto read = reader_.read_name(concat(bucket_, "/", key), may_have_marker)) {
      name = read.take();
      if (name.was_cold) warm_next(level);
    } else if (is_beyond_repair(read.error())) {
      passed_over_damage_ = true;
      if (includes_damage_) level.damaged.insert(key);
      const bool is_file = !is_prefix && visit_damaged && !reader_.read(object_path(bucket_, key));
      if (is_file && !XLFS_TRY(visit_damaged(key))) return {};
    } else {
      return read.error();
    }
    if (level.damaged.contains(key) && item > after_ && !XLFS_TRY(visit(item, XlMeta()))) return {};
    if (!XLFS_TRY(show(item, is_prefix ? name.marker : name.object))) return {};
    if (!is_prefix) {
      name.object = {};
      level.half_done.emplace(key, std::move(name));
    } else if (name.may_have_children && is_wanted(item)) {
      levels.push_back(XLFS_TRY(open_level(item)));
    }
  }
  return {};
}

Result<ListPage> list_keys(KeyReader& reader, const ListQuery& query) {
  ListPage page;
  const auto add = [&](std::vector<ListEntry> entries) {
    for (ListEntry& entry : entries) {
      page.truncated = page.entries.size() >= query.limit;
      if (page.truncated) return false;
      page.entries.push_back(std::move(entry));
    }
    return true;
  };
  if (!add(XLFS_TRY(rest_of_first_key(reader, query)))) return page;

  KeyWalk walk(reader, query.bucket, query.prefix, query.after_key);
  if (common_prefix(query.after_key, query) == query.after_key) walk.skip(query.after_key);
  const auto show = [&](const std::string& key, std::vector<ListEntry> entries) {
    const std::string group = common_prefix(key, query);
    if (entries.empty() || group.empty()) return add(std::move(entries));
    walk.skip(group);
    return add({ListEntry{group}});
  };
  XLFS_TRY(walk.run(
      [&](const std::string& key, const XlMeta& meta) -> Result<bool> {
        return show(key, XLFS_TRY(entries_of(key, meta, query.all_versions)));
      },
      // A damaged key is listed, or a tool that mirrors the bucket would take it for deleted.
      [&](const std::string& key) {
        return query.all_versions || show(key, {{key, ObjectVersion(), true}});
      }));
  return page;
}

}  // namespace xlfs

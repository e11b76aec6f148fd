#pragma once

#include "engine/api/site_store.h"
#include "engine/read/key_reader.h"

// The namespace of a bucket as S3 and the file system see it. The bucket must exist.
namespace xlfs {

// The newest entry that is neither hidden nor free, and was made by `at`.
Result<std::optional<StoredVersion>> current_version(const XlMeta& meta,
                                                     const std::optional<Moment>& at = {});

// Visits, in S3's order, the keys that start with `prefix` and come after `after`.
class KeyWalk {
 public:
  // False ends the walk.
  using Visitor = std::function<Result<bool>(const std::string& key, const XlMeta& meta)>;

  KeyWalk(KeyReader& reader, std::string_view bucket, std::string_view prefix,
          std::string_view after)
      : reader_(reader), bucket_(bucket), prefix_(prefix), after_(after) {}

  // Keys whose metadata is beyond repair are passed over, so that they hide no others.
  Result<void> run(const Visitor& visit,
                   const std::function<Result<bool>(const std::string& key)>& visit_damaged = {});
  // Makes run() show its visitor the damaged keys too, markers included, as having no entries. It
  // may then be shown a name that has neither.
  void include_damage() { includes_damage_ = true; }
  // The visitor may call this to skip the remaining keys that start with `prefix`.
  void skip(std::string prefix) { skipped_ = std::move(prefix); }
  bool passed_over_damage() const { return passed_over_damage_; }

 private:
  struct Level;

  Result<Level> open_level(const std::string& directory);
  void set_items(Level& level, const DirectoryCache::Items& items) const;
  Result<void> refill(Level& level);
  void warm_next(Level& level);
  bool is_wanted(const std::string& key_or_prefix) const;

  KeyReader& reader_;
  const std::string bucket_;
  const std::string prefix_;
  const std::string after_;
  std::string skipped_;
  bool passed_over_damage_ = false;
  bool includes_damage_ = false;
  // How many names to warm at once. This starts small and grows, since many walks end early.
  size_t warming_ = 8;
};

// The common prefix that stands for `key` in the listing, or "" if the key is listed itself.
std::string common_prefix(const std::string& key, const ListQuery& query);
// Answers StoreHistory::list from the drives.
Result<ListPage> list_keys(KeyReader& reader, const ListQuery& query);

// Whether keys can start with `prefix`, which is empty or ends in '/'.
bool is_valid_directory(std::string_view prefix);
// These two answer StoreHistory::child_names and child from the drives.
Result<std::vector<std::string>> names_on_drives(KeyReader& reader, std::string_view bucket,
                                                 std::string_view prefix);
Result<Child> child_on_drives(KeyReader& reader, std::string_view bucket, std::string_view prefix,
                              std::string_view name, const std::optional<Moment>& at);
// The newest state of the directory marker at `key` that is no tombstone.
Result<std::optional<ObjectVersion>> last_live_marker(KeyReader& reader, std::string_view bucket,
                                                      std::string_view key);

// Whether a read failed because of the key's own metadata, so that other keys may still be read.
inline bool is_beyond_repair(const Error& error) {
  return error.is(ErrorCode::kCorrupt, ErrorCode::kUnsupported);
}
// Whether `path` is in a part of the system bucket that holds no objects.
bool is_scratch_path(std::string_view path);

}  // namespace xlfs

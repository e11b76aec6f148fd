#pragma once

#include <unordered_set>

#include "engine/base/clock.h"
#include "engine/index/index_root.h"
#include "engine/index/row.h"

namespace xlfs {

// The attributes of every live key, sorted by "BUCKET/KEY", so that a directory is read in bulk
// rather than from an xl.meta for each name. It is derived from those files, and leaves out the
// system bucket. Each other bucket has the empty row at "BUCKET/", which shows that the index knows
// of it. Thread-safe.
//
// Each batch adds its rows in memory. When the drives are flushed, those rows are merged into a
// tree of pages (page_tree.h), whose root names the last batch that it has. A start accepts only
// the root of the very batch that the drives are known to hold, and the commit log supplies the
// rest. Without that root, or if a page is lost, the index is built again (heal/index_upkeep.h).
// Until it is whole it answers nothing, and callers read the drives.
class AttributeIndex {
 public:
  struct Entry {
    std::string path;
    std::string row;
  };
  // What a flush is to save.
  struct Frozen {
    IndexRoot root;
    std::shared_ptr<const TreeChanges> changes;
    uint64_t generation = 0;
    DriveMask drives;
    bool is_saved = false;
  };

  // Opens the index as of `batch`. Its roots are in `directory` on `drives`.
  AttributeIndex(DriveSet& drives, std::string directory, BatchId batch, const Clock& clock,
                 const Logger& logger);

  bool is_whole() const { return is_whole_; }
  // The first entry from `from` on and before `end`, which must be in one bucket. It fails if the
  // index cannot say.
  Result<std::optional<Entry>> first_between(std::string_view from, std::string_view end);
  Result<Row> find(std::string_view path, PageFiles::Reach reach = PageFiles::Reach::kDrives);

  // Call these for each batch, in order, after its keys have become pending.
  void remove_bucket(std::string_view bucket);
  void make_bucket(std::string_view bucket);
  void add(std::span<const std::shared_ptr<KeyChange>> keys);

  // The next four are for what the drives show, which may differ if they were damaged or tampered
  // with. This one is also true if the index has not got as far as that key.
  bool agrees(std::string_view path, const Row& row);
  // The key must be locked, unless `row` is the empty one.
  void correct(const std::string& path, Row row);
  // For a key that was read without a lock, and has a live version of that stamp or none. If its
  // saved row is in memory and says otherwise, the key gets the empty row.
  void cross_check(const std::string& path, std::optional<Timestamp> stamp);
  // Forgets everything, on the drives too, so that the index is built again. Not during a flush.
  void discard();

  // A step of a build reads some keys from the drives, and then gives their entries and its new
  // place. Keys that have changed since the step began keep their rows. For one caller at a time,
  // who begins each step between two batches.
  BuildPlace begin_step();
  void end_step(std::vector<Entry> entries, BuildPlace place);
  // Whether a build must have the index saved before it goes on.
  bool is_due_for_saving() const;

  // A flush calls these in turn, for one caller at a time: freeze() between two batches, save()
  // before the drives are flushed, and prune() once they record that they hold `last`. After a
  // failure to save, the next flush tries again.
  bool has_news() const;
  Frozen freeze(BatchId last);
  void save(Frozen& frozen);
  void prune(const Frozen& frozen);

  // Removes the pages that a crash, or a drive's absence, may have left behind.
  void sweep_if_due();

 private:
  Result<std::optional<Entry>> seek(std::string_view from, std::string_view end,
                                    PageFiles::Reach reach);
  // These need mutex_.
  void set_row(std::string path, Row row);
  void discard_because(const Error& cause);
  void forget_all();

  DriveSet& drives_;
  const std::string directory_;
  const Logger& logger_;
  PageFiles files_{drives_};
  std::atomic<bool> is_whole_ = false;

  mutable std::mutex mutex_;
  // The rows are those of `top_`, as changed by `saving_` and then by `recent_`. `saving_` is null
  // unless a save is under way or has failed.
  TreeTop top_;
  std::shared_ptr<TreeChanges> saving_;
  int failed_saves_ = 0;
  TreeChanges recent_;
  BuildPlace place_;
  bool has_new_place_ = false;
  // Counts the times that the index was discarded.
  uint64_t generation_ = 0;
  // During a step of a build: the keys that have changed. Absent if the step has become void.
  std::optional<std::unordered_set<std::string>> changed_in_step_;
  // The root that a start would find, or an empty one, and its generation.
  IndexRoot durable_;
  uint64_t durable_generation_ = 0;
  bool has_stray_pages_ = true;
  DriveSet::Admissions admissions_at_sweep_{};

  // Only a flush uses these two.
  uint64_t next_file_ = 0;
  PageFiles::Places dead_files_;
};

// "BUCKET/KEY" for the key at an object path, or "" if the index leaves it out.
std::string indexed_path(std::string_view object_path);

}  // namespace xlfs

#pragma once

#include <set>
#include <unordered_map>

#include "engine/commit/commit_record.h"

namespace xlfs {

// What the later records of the commit log do, so that redoing an earlier one undoes none of it.
class RedoIndex {
 public:
  // Records must be added in the log's order.
  void add(const CommitRecord& record);

  bool is_removed_later(std::string_view bucket, BatchId batch) const;
  bool is_last_change(SetId set, const std::string& path, BatchId batch) const;
  bool is_retired(const Uuid& data_directory) const { return retired_.contains(data_directory); }

 private:
  std::map<std::string, BatchId, std::less<>> last_removals_;
  BySet<std::unordered_map<std::string, BatchId>> last_changes_;
  std::set<Uuid> retired_;
};

// Applies a logged batch to one drive, without flushing it. `redo` is null for a new batch. In a
// redo, the drive may already have any part of this batch and of later ones. Gives false if the
// drive lacks something that should have been prepared on it, and so needs a heal.
Result<bool> apply_record(Drive& drive, SetId set, int position, const CommitRecord& record,
                          const RedoIndex* redo);

}  // namespace xlfs

#pragma once

#include "engine/drive/space_meter.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

// Appends all of `part`, and finishes the writer.
Result<PartPtr> write_copy(const Part& part, PartWriter& writer);

// The parts on one erasure set that belong to no version yet. See StoreWriter and JournalStore for
// the calls. Thread-safe.
class Staging {
 public:
  // `reclaim_space` frees deleted data at once.
  Staging(SetId set, DriveSet& drives, SpaceMeter& space, ShardReader& reader, Pins& pins,
          std::function<void()> reclaim_space);

  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options);
  static PartPtr hold(std::string bytes, std::optional<PartId> id);
  Result<PartPtr> restage(const PartPtr& part);
  Result<void> flush(std::span<const PartPtr> parts);
  Result<PartPtr> recover(const PartReference& found, bool flushed, std::string_view directory);
  void discard_unrecovered() { keep_earlier_runs_ = false; }
  void preserve_all() { keep_all_ = true; }

  // Whether nothing needs the staged file of this name.
  bool is_garbage(const std::string& name) const;
  // Whether any staged file may still be needed.
  bool is_in_use() const { return in_use_.use_count() > 1 || keep_earlier_runs_ || keep_all_; }
  // Null unless `part` is in files on these drives.
  const FilePart* as_file_part(const Part* part) const;

 private:
  class Writer;

  std::shared_ptr<StagedFile> pin_file(std::string_view directory, std::string name,
                                       const Layout& layout);
  std::shared_ptr<StagedFile> new_file(const Layout& layout);
  Result<void> check_room(uint64_t bytes, bool settling);
  // Copies `part` to a new staged file.
  Result<PartPtr> rewrite(const PartPtr& part);
  // Rewrites the shards of `part` that a crash tore.
  Result<void> repair(const StagedPart& part);

  const SetId set_;
  const std::shared_ptr<const void> in_use_ = std::make_shared<bool>();
  DriveSet& drives_;
  SpaceMeter& space_;
  ShardReader& reader_;
  Pins& pins_;
  const std::function<void()> reclaim_space_;
  // The random prefix of the files that this run of the daemon stages.
  const std::string run_;
  std::atomic<uint64_t> files_made_ = 0;
  std::atomic<uint64_t> bytes_staged_ = 0;
  std::atomic<bool> keep_earlier_runs_ = true;
  std::atomic<bool> keep_all_ = false;
};

}  // namespace xlfs

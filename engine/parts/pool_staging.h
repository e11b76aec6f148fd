#pragma once

#include "engine/parts/data_directory_builder.h"
#include "engine/roster/pools.h"

namespace xlfs {

// Called with the set and the path of an object that some drive lacks, or has a damaged copy of.
using SetDamageReport = std::function<void(SetId, const std::string& object_path)>;

// All that writes and reads the parts of one erasure set.
struct SetParts {
  SetParts(Roster& roster, Pins& pins, const SetDamageReport& report_damage,
           const std::function<void()>& reclaim_space, const Logger& logger)
      : drives(roster.drives()),
        space(drives, logger),
        shards(drives, std::bind_front(report_damage, roster.id())),
        staging(roster.id(), drives, space, shards, pins, reclaim_space),
        builder(drives, staging, pins) {}

  // Whether a write quorum of the drives has that much room. Logs nothing.
  bool has_room(SpaceMeter::Need need, SpaceMeter::UseReserve use_reserve) const {
    return space.with_room(need, use_reserve).count() >= drives.write_quorum();
  }

  DriveSet& drives;
  SpaceMeter space;
  ShardReader shards;
  Staging staging;
  DataDirectoryBuilder builder;
};

// Staging for a whole site: it knows which pool has room, and hands each call to the right set.
// Thread-safe.
class PoolStaging {
 public:
  // `reclaim_space` frees deleted data at once. The references must outlive this object.
  PoolStaging(const Pools& pools, Pins& pins, const SetDamageReport& report_damage,
              const std::function<void()>& reclaim_space, const Logger& logger);

  SetParts& of(SetId id) { return sets_.at(id); }
  const SetParts& of(SetId id) const { return sets_.at(id); }
  // The set on which `part` is in files, if it is.
  std::optional<SetId> set_of(const Part& part) const;
  // As DataDirectoryBuilder's, for the first set that has any of the parts.
  std::optional<Layout> prevailing_layout(std::span<const PartPtr> parts) const;

  // As Staging's. A new part goes to the set of StageOptions::like if that has room, and otherwise
  // to the roomiest pool. A pool that is being drained gets none.
  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options);
  Result<PartPtr> restage(const PartPtr& part);
  Result<void> flush(std::span<const PartPtr> parts);
  Result<PartPtr> recover(std::string_view reference, bool flushed, std::string_view directory);
  void discard_unrecovered();
  void preserve_all();

  void measure();
  // The pool for new files. The choice is kept until another has clearly more room, so that the
  // parts of one file tend to stay together.
  const Pools::Pool& roomiest() const;
  // Fails unless some pool that takes new keys has room for these files on each of its sets.
  Result<void> check_room(uint64_t bytes, uint64_t files) const;
  Capacity capacity_of(const Pools::Pool& pool) const;
  // Of the pools that take new keys.
  Capacity capacity() const;

 private:
  // Runs `make` on the set for a new part, given the set that is wished for.
  template <typename Make>
  auto on_open_set(std::optional<SetId> wish, const Make& make);

  const Pools& pools_;
  BySet<SetParts> sets_;
  mutable std::atomic<const Pools::Pool*> roomiest_;
};

}  // namespace xlfs

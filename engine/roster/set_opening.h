#pragma once

#include "engine/roster/roster.h"

namespace xlfs {

// The parity of a set of that many drives, or why there can be no such set.
Result<int> choose_parity(size_t drive_count, std::optional<int> wanted);

// Makes the Roster of one erasure set. First come the checks, which write nothing, so that all sets
// of a site can pass them before any is touched. Then format(), take_over() or resume() brings the
// drives online. None is current yet.
class SetOpening {
 public:
  // `format` is what the set is known to be. Without it, the set is the one that most of the drives
  // belong to.
  static Result<std::unique_ptr<SetOpening>> check(SetId id,
                                                   std::vector<std::shared_ptr<Drive>> drives,
                                                   std::optional<DriveFormat> format, int parity,
                                                   const LocalStoreOptions& options,
                                                   const Logger& logger);

  Roster& roster() { return *roster_; }
  std::unique_ptr<Roster> take_roster() { return std::move(roster_); }
  // Whether no drive is formatted, and all are empty.
  bool is_new() const { return recognised_.empty(); }
  DriveMask recognised() const { return recognised_; }
  bool minio_has_run() const;
  // The highest revision of the list of pools that a drive has.
  uint64_t pools_revision() const;
  bool was_recovered() const;

  // Makes the recognised drives readable, as voters, and writes nothing.
  void look_only();
  // These take the epoch, batch and journal mark that the site starts from. They are for empty
  // drives, for drives that MinIO has run on, and for drives that xlfs had last.
  Result<void> format(const DriveState& start);
  void take_over(const DriveState& start);
  void resume(const DriveState& start);

 private:
  SetOpening(std::unique_ptr<Roster> roster, const LocalStoreOptions& options);

  const std::string& name(int position) const { return drives_.drive(position).name(); }
  Result<void> check_names() const;
  Result<void> inspect(bool create);
  bool choose_format();
  Result<void> check_all_empty(bool may_be_missing) const;
  Result<void> arrange();
  Result<void> choose_start();
  void start_from(const DriveState& start);
  void begin_epoch(DriveMask drives);

  std::unique_ptr<Roster> roster_;
  DriveSet& drives_;
  const LocalStoreOptions& options_;
  // By position. Empty for a drive that cannot be read.
  std::vector<std::optional<Inspection>> found_;
  std::vector<std::pair<int, Error>> failures_;
  DriveMask recognised_;
};

}  // namespace xlfs

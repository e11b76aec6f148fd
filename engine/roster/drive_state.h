#pragma once

#include <optional>

#include "engine/roster/pool_record.h"

namespace xlfs {

// How far the heal of a drive has got, so that it can go on after a restart.
struct HealPlace {
  // If this is set, the drive lacks only what was changed after this batch, and so needs only to
  // *catch up*. Otherwise it is being *rebuilt*, and the other fields say how far that has got.
  std::optional<uint64_t> whole_at;
  // A rebuild goes over the keys twice, and does the least protected data first.
  bool is_second_round = false;
  // In this round, the keys before this object path are done.
  std::string next_path;
  uint64_t keys_done = 0;
  uint64_t bytes_done = 0;

  friend bool operator==(const HealPlace&, const HealPlace&) = default;
};

// What xlfs records on each drive about that drive.
struct DriveState {
  Uuid deployment;
  Uuid drive;
  // Counts the times that xlfs has taken the drives over. The logs belong to one epoch.
  uint64_t epoch = 0;
  // The drive holds every batch up to this one durably, unless it is healing.
  uint64_t applied = 0;
  uint64_t journal_mark = 0;
  // The logs have one mirror more than this.
  uint64_t parity = 0;
  bool healing = false;
  // Whether all current drives agree on every key. After MinIO has run, that needs a heal first.
  bool verified = false;
  // The revision of the list of pools, so that the loss of that list is noticed.
  uint64_t pools_revision = 0;
  // Only for a drive that is healing.
  HealPlace heal;

  std::string encode() const;
  static Result<DriveState> decode(std::string_view bytes);
  Result<void> write(Drive& drive) const;
  // The state in which the drive was when that epoch's logs were set aside.
  static Result<DriveState> read_last_of(Drive& drive, uint64_t epoch);
};

// What a drive is found to hold. Inspecting it writes nothing.
struct Inspection {
  std::optional<DriveFormat> format;
  // Why there is no format, though there is a format.json.
  std::optional<Error> format_error;
  std::optional<DriveState> state;
  std::optional<PoolRecord> pools;
  // Whether the drive's .minio.sys was once lost, and its format.json worked out anew.
  bool was_recovered = false;
  // Whether the sentinel of the state's epoch is there, and so MinIO has not run since.
  bool has_sentinel = false;
  // The name of an entry in the root that an empty drive would not have, or "".
  std::string other_entry;

  static Result<Inspection> of(Drive& drive);
  bool is_empty() const { return !format && !format_error && other_entry.empty(); }
};

// Makes xlfs's directories and the sentinel, and moves what earlier epochs left out of the way.
Result<void> prepare_drive(Drive& drive, uint64_t epoch, const Inspection& found);
Result<void> write_format(Drive& drive, DriveFormat format, int position);
// Fails if the drive has been unmounted, replaced or wiped.
Result<void> check_present(Drive& drive);

}  // namespace xlfs

#include "engine/roster/roster.h"

#include <algorithm>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {

Roster::Roster(SetId id, std::vector<std::shared_ptr<Drive>> drives, int parity,
               const LocalStoreOptions& options, const Logger& logger)
    : id_(id),
      logger_(logger),
      check_may_format_(options.check_may_format),
      drives_(std::move(drives), parity,
              options.background ? std::optional(options.drive_timeout) : std::nullopt, logger) {}

Roster::RecordedState Roster::recorded_state(int position) const {
  const std::lock_guard lock(mutex_);
  return recorded_states_[position];
}

DriveState Roster::state_for(int position) const {
  DriveState state = start_;
  state.deployment = format_.deployment;
  state.drive = format_.drives[position];
  state.parity = drives_.parity();
  state.heal = {};
  const std::lock_guard lock(mutex_);
  if (pools_) state.pools_revision = pools_->revision;
  return state;
}

Result<std::optional<int>> Roster::position_of(const std::string& name,
                                               const Inspection& found) const {
  if (found.format_error && found.format_error->code == ErrorCode::kUnsupported) {
    return Error(ErrorCode::kUnsupported, "cannot use ", name, ": ", found.format_error->message);
  }
  if (found.format) {
    if (found.format->deployment != format_.deployment) {
      return invalid(name, " is a drive of another site; leave it out, or empty it to reuse it");
    }
    if (found.format->drives == format_.drives) return std::optional(found.format->position);
    return invalid(name,
                   " is a drive of another erasure set of this site; put it back, or restart");
  }
  // The state names the drive too, so format.json can be written again.
  if (found.state && found.state->deployment == format_.deployment) {
    const auto own = std::ranges::find(format_.drives, found.state->drive);
    if (own != format_.drives.end())
      return std::optional(static_cast<int>(own - format_.drives.begin()));
  }
  if (found.is_empty()) return std::optional<int>();
  if (found.format_error) {
    return Error(ErrorCode::kCorrupt, name, " cannot be recognised, since its format.json is ",
                 "damaged; empty it and run xlfs heal");
  }
  return invalid(name, " holds files that are not xlfs's, such as \"", found.other_entry,
                 "\"; give an empty directory");
}

Result<void> Roster::check_may_format(int position) const {
  return check_may_format_ ? check_may_format_(drives_.drive(position).name()) : Result<void>();
}

void Roster::leave_empty(int position) {
  unformatted_ |= DriveMask::only(position).bits();
  const Result<void> allowed = check_may_format(position);
  const Error empty{
      ErrorCode::kNotFound,
      drives_.drive(position).name() + " is empty; mount its disk, or run xlfs heal to fill it"};
  drives_.set_unreachable(position, allowed ? empty : allowed.error());
}

Result<void> Roster::prepare(int position, const Inspection& found) {
  DriveState state = state_for(position);
  const bool same_epoch = found.state && found.state->epoch == state.epoch;
  const bool intact = same_epoch && found.has_sentinel && found.format;
  state.applied = same_epoch ? found.state->applied : 0;
  state.journal_mark = same_epoch ? found.state->journal_mark : 0;
  state.healing = !intact || found.state->healing;
  if (intact) state.heal = state.healing ? found.state->heal : HealPlace{state.applied};
  std::shared_ptr<const PoolRecord> pools;
  {
    const std::lock_guard lock(mutex_);
    recorded_states_[position] = {state.applied, state.healing, state.heal};
    heal_places_[position] = state.heal;
    scratch_times_[position] = 0;
    if (pools_ && found.pools != *pools_) pools = pools_;
  }
  const auto job = [found, state, pools, format = format_, position, intact, same_epoch](
                       Drive& drive, int) -> Result<void> {
    // Record that the drive is healing before the signs that it was tampered with are repaired.
    if (!intact && same_epoch) XLFS_TRY(state.write(drive));
    XLFS_TRY(prepare_drive(drive, state.epoch, found));
    if (pools) XLFS_TRY(pools->write(drive));
    if (!same_epoch) XLFS_TRY(state.write(drive));
    return found.format ? Result<void>() : write_format(drive, format, position);
  };
  const Outcomes outcomes = drives_.run(DriveMask::only(position), job);
  if (!outcomes.failures.empty()) return outcomes.failures.front().second;
  unformatted_ &= ~DriveMask::only(position).bits();
  return {};
}

Roster::HealPlaces Roster::heal_places() const {
  const std::lock_guard lock(mutex_);
  return heal_places_;
}

void Roster::set_heal_place(DriveMask drives, const DriveSet::Admissions& admissions,
                            const HealPlace& place) {
  const std::lock_guard lock(mutex_);
  for (const int position : drives& drives_.online_since(admissions))
    heal_places_[position] = place;
}

// A catch-up goes on from its place, since the keys that it must heal are listed. A rebuild starts
// over, since the missed batch may have changed keys that it has passed.
void Roster::note_missed(int position) {
  drives_.set_current(position, false);
  const std::lock_guard lock(mutex_);
  heal_places_[position] = {heal_places_[position].whole_at};
}

Result<void> Roster::write_pools(const PoolRecord& record) {
  const auto shared = std::make_shared<const PoolRecord>(record);
  const DriveMask written =
      drives_.write(drives_.online(), [shared](Drive& drive, int) { return shared->write(drive); });
  const std::lock_guard lock(mutex_);
  pools_ = shared;
  return drives_.check_write_quorum(written);
}

DriveMask Roster::write_states(DriveMask drives, DriveMask current, const HealPlaces& places,
                               uint64_t applied, uint64_t journal_mark, bool verified) {
  std::array<DriveState, kMaxDrives> states;
  for (const int position : drives) {
    DriveState& state = states[position] = state_for(position);
    state.applied = applied;
    state.journal_mark = journal_mark;
    state.healing = !current.has(position);
    state.verified = verified;
    if (state.healing) state.heal = places[position];
  }
  const DriveMask written = drives_.write(
      drives, [states](Drive& drive, int position) { return states[position].write(drive); });
  const std::lock_guard lock(mutex_);
  for (const int position : written) {
    recorded_states_[position] = {applied, states[position].healing, states[position].heal};
    if (!states[position].healing) heal_places_[position] = {applied};
  }
  return written;
}

void Roster::check_online_drives() {
  std::unique_lock lock(mutex_);
  const auto check = [expected = recorded_states_, times = scratch_times_](
                         Drive& drive, int position) -> Result<int64_t> {
    XLFS_TRY(check_present(drive));
    const Inspection found = XLFS_TRY(Inspection::of(drive));
    if (!found.format || !found.has_sentinel || found.state->applied < expected[position].applied) {
      return Error(ErrorCode::kStale, drive.name() + " was changed by something other than xlfs");
    }
    // A MinIO that was already running does not remove the sentinel. But each of its writes goes
    // through this directory, and so does its probe every 15 seconds.
    const int64_t time =
        XLFS_TRY(drive.stat(paths::kMinioScratch, Drive::Wait::kAllowed)).modified_ns;
    if (times[position] == 0 || time == times[position]) return time;
    XLFS_TRY(allow_absent(drive.remove_file(paths::kSentinel)));
    return Error(ErrorCode::kStale, "MinIO is writing to ", drive.name(),
                 "; stop it and restart xlfs");
  };
  lock.unlock();
  const auto checked = drives_.gather<int64_t>(drives_.online(), check);
  for (const auto& [position, error] : checked.failures) drives_.set_unreachable(position, error);
  lock.lock();
  for (const int position : checked.succeeded) scratch_times_[position] = *checked.values[position];
}

std::optional<int> Roster::examine(int position, AdoptEmpty adopt_empty) {
  if (drives_.is_stuck(position)) return std::nullopt;
  const auto refuse = [&](const Error& why) {
    unformatted_ &= ~DriveMask::only(position).bits();
    drives_.set_unreachable(position, why);
    return std::nullopt;
  };
  const auto look = [](Drive& drive, int) -> Result<std::pair<Inspection, bool>> {
    XLFS_TRY(drive.attach(false));
    XLFS_TRY(drive.lock({}));
    return std::pair(XLFS_TRY(Inspection::of(drive)), drive.is_mountpoint());
  };
  const auto seen = drives_.gather<std::pair<Inspection, bool>>(DriveMask::only(position), look);
  if (!seen.failures.empty()) return refuse(seen.failures.front().second);
  const auto& [found, is_mountpoint] = *seen.values[position];
  const std::string name = drives_.drive(position).name();
  const auto place = position_of(name, found);
  if (!place) {
    drives_.drive(position).unlock();
    return refuse(place.error());
  }

  if (!place->has_value()) {
    const bool adopt =
        adopt_empty == AdoptEmpty::kYes || (adopt_empty != AdoptEmpty::kNo && is_mountpoint);
    // With too few other drives, there is nothing to fill an empty one from.
    if (!adopt || !check_may_format(position) ||
        (drives_.reachable() - DriveMask::only(position)).count() < drives_.data_shards()) {
      leave_empty(position);
      return std::nullopt;
    }
    logger_.info("taking the empty drive ", name, " into the site");
  } else if (const int own = **place; own != position) {
    if (drives_.reachable().has(own) || drives_.is_stuck(own)) {
      return refuse({ErrorCode::kExists, name, " is a copy of ", drives_.drive(own).name(),
                     "; empty it and run xlfs heal"});
    }
    refuse({ErrorCode::kStale, name + " has moved"});
    drives_.swap_positions(position, own);
    position = own;
  }
  if (found.state && found.state->epoch > start_.epoch) {
    return refuse({ErrorCode::kStale, name + " is ahead of the other drives; restart xlfs"});
  }
  if (found.state && !found.has_sentinel &&
      (drives_.current() - DriveMask::only(position)).empty()) {
    return refuse(
        {ErrorCode::kStale, "MinIO seems to be running on ", name, "; stop it and restart xlfs"});
  }
  // The drive's metadata must not be believed until it has caught up.
  if (!found.has_sentinel || !found.format ||
      found.state->applied < recorded_state(position).applied) {
    drives_.set_current(position, false);
  }
  if (const Result<void> prepared = prepare(position, found); !prepared) {
    drives_.set_offline(position, prepared.error());
    return std::nullopt;
  }
  return position;
}

}  // namespace xlfs

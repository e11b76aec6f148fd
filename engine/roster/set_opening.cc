#include "engine/roster/set_opening.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

Error given_twice(const std::string& first, const std::string& second) {
  return invalid(first, " and ", second, " are the same drive; give each drive once");
}

}  // namespace

Result<int> choose_parity(size_t drive_count, std::optional<int> wanted) {
  if (drive_count < 1 || drive_count > kMaxDrives) {
    return invalid("an erasure set has 1 to ", kMaxDrives, " drives, not ", drive_count);
  }
  const auto drives = static_cast<int>(drive_count);
  const int parity = wanted.value_or(std::min(drives / 2, 4));
  if (parity >= 0 && parity <= drives / 2) return parity;
  return invalid("parity ", parity, " is impossible with ", drives,
                 drives == 1 ? " drive; use parity=0" : concat(" drives; use 0 to ", drives / 2));
}

SetOpening::SetOpening(std::unique_ptr<Roster> roster, const LocalStoreOptions& options)
    : roster_(std::move(roster)),
      drives_(roster_->drives_),
      options_(options),
      found_(drives_.size()) {}

Result<std::unique_ptr<SetOpening>> SetOpening::check(SetId id,
                                                      std::vector<std::shared_ptr<Drive>> drives,
                                                      std::optional<DriveFormat> format, int parity,
                                                      const LocalStoreOptions& options,
                                                      const Logger& logger) {
  std::unique_ptr<Roster> roster(new Roster(id, std::move(drives), parity, options, logger));
  std::unique_ptr<SetOpening> opening(new SetOpening(std::move(roster), options));
  XLFS_TRY(opening->check_names());
  XLFS_TRY(opening->inspect(false));
  const bool has_format = opening->choose_format();
  if (format) opening->roster_->format_ = std::move(*format);
  if (has_format) {
    XLFS_TRY(opening->arrange());
    XLFS_TRY(opening->choose_start());
    return opening;
  }
  XLFS_TRY(opening->check_all_empty(true));
  // The logs of a site that was once on these drives must not pass for this one's.
  uint64_t& epoch = opening->roster_->start_.epoch;
  for (const auto& found : opening->found_) {
    if (found && found->state) epoch = std::max(epoch, found->state->epoch);
  }
  return opening;
}

Result<void> SetOpening::check_names() const {
  std::map<std::filesystem::path, int> seen;
  for (const int position : drives_.all()) {
    const auto path = std::filesystem::path(name(position) + "/").lexically_normal();
    const auto [first, is_new] = seen.emplace(path, position);
    if (!is_new) return given_twice(name(first->second), name(position));
  }
  return {};
}

Result<void> SetOpening::inspect(bool create) {
  const auto attached = drives_.gather<std::string>(
      drives_.all(), [create](Drive& drive, int) { return drive.attach(create); });
  failures_ = attached.failures;
  std::map<std::string, int> seen;
  for (const int position : attached.succeeded) {
    const auto [first, is_new] = seen.emplace(*attached.values[position], position);
    if (!is_new) return given_twice(name(first->second), name(position));
  }
  for (const int position : attached.succeeded) {
    XLFS_TRY(drives_.drive(position).lock(options_.lock_patience));
  }
  auto inspected = drives_.gather<Inspection>(
      attached.succeeded, [](Drive& drive, int) { return Inspection::of(drive); });
  found_ = std::move(inspected.values);
  failures_.insert(failures_.end(), inspected.failures.begin(), inspected.failures.end());
  for (const auto& [position, error] : failures_) drives_.set_unreachable(position, error);
  return {};
}

// The set is the one that most drives belong to.
bool SetOpening::choose_format() {
  std::map<std::vector<Uuid>, int> votes;
  int most = 0;
  for (const auto& found : found_) {
    if (!found || !found->format || ++votes[found->format->drives] <= most) continue;
    most = votes[found->format->drives];
    roster_->format_ = *found->format;
  }
  return most > 0;
}

Result<void> SetOpening::check_all_empty(bool may_be_missing) const {
  for (const int position : drives_.all()) {
    if (found_[position]) XLFS_TRY(roster_->position_of(name(position), *found_[position]));
  }
  for (const auto& [position, error] : failures_) {
    if (!may_be_missing || error.code != ErrorCode::kNotFound) return error;
  }
  return {};
}

// Puts each drive at its position.
Result<void> SetOpening::arrange() {
  std::vector<std::optional<int>> places(found_.size());
  for (const int given : drives_.all()) {
    if (!found_[given]) continue;
    auto place = roster_->position_of(name(given), *found_[given]);
    if (place.is(ErrorCode::kCorrupt)) {
      drives_.set_unreachable(given, place.error());
      found_[given].reset();
      continue;
    }
    places[given] = XLFS_TRY(place);
    const auto first = static_cast<int>(std::ranges::find(places, places[given]) - places.begin());
    if (places[given] && first != given) {
      return invalid(name(given), " and ", name(first), " are copies of one drive; ",
                     "leave one out, or empty it and run xlfs heal");
    }
  }
  if (roster_->format_.drives.size() != found_.size()) {
    return invalid("this site has ", roster_->format_.drives.size(), " drives, but ", found_.size(),
                   " were given; name them all, even those that are missing");
  }
  for (const int position : drives_.all()) {
    while (places[position] && *places[position] != position) {
      const int own = *places[position];
      drives_.swap_positions(position, own);
      std::swap(found_[position], found_[own]);
      std::swap(places[position], places[own]);
    }
  }
  for (const int position : drives_.all()) {
    if (places[position]) {
      recognised_.add(position);
    } else if (found_[position]) {
      roster_->leave_empty(position);
    }
  }
  return {};
}

Result<void> SetOpening::choose_start() {
  DriveState& start = roster_->start_;
  for (const int position : recognised_) {
    const auto& state = found_[position]->state;
    if (state && std::tuple(state->epoch, state->applied, !state->verified) >
                     std::tuple(start.epoch, start.applied, !start.verified)) {
      start = *state;
    }
  }
  // With fewer drives than this, all mirrors of a log might be among the missing ones.
  const int mirrors_spare = start.epoch == 0 ? drives_.parity() : static_cast<int>(start.parity);
  const int needed = drives_.size() - std::min(drives_.parity(), mirrors_spare);
  if (recognised_.count() >= needed) return {};
  return Error(ErrorCode::kNoQuorum, "only ", recognised_.count(), " of the set's ", drives_.size(),
               " drives are usable, and it needs ", needed, ": ",
               drives_.reason((drives_.all() - recognised_).first()));
}

// MinIO empties the sentinel's directory on each drive, and writes only with a majority.
bool SetOpening::minio_has_run() const {
  const DriveMask untouched =
      recognised_.where([this](int position) { return found_[position]->has_sentinel; });
  return untouched != recognised_ && drives_.size() - untouched.count() > drives_.size() / 2;
}

uint64_t SetOpening::pools_revision() const {
  uint64_t revision = 0;
  for (const int position : recognised_) {
    if (const auto& pools = found_[position]->pools) revision = std::max(revision, pools->revision);
  }
  return revision;
}

bool SetOpening::was_recovered() const {
  return !recognised_.where([this](int position) { return found_[position]->was_recovered; })
              .empty();
}

void SetOpening::look_only() {
  for (const int position : recognised_) {
    drives_.set_reachable(position);
    drives_.set_current(position, true);
  }
}

void SetOpening::start_from(const DriveState& start) {
  roster_->start_.epoch = start.epoch;
  roster_->start_.applied = start.applied;
  roster_->start_.journal_mark = start.journal_mark;
}

void SetOpening::begin_epoch(DriveMask drives) {
  roster_->start_.healing = false;
  std::array<DriveState, kMaxDrives> states;
  for (const int position : drives) {
    states[position] = roster_->state_for(position);
    roster_->recorded_states_[position] = {roster_->start_.applied, false};
    roster_->heal_places_[position] = {roster_->start_.applied};
    drives_.set_online(position);
  }
  drives_.write(drives, [states, found = found_](Drive& drive, int position) -> Result<void> {
    XLFS_TRY(prepare_drive(drive, states[position].epoch, *found[position]));
    return states[position].write(drive);
  });
}

Result<void> SetOpening::format(const DriveState& start) {
  XLFS_TRY(inspect(true));
  XLFS_TRY(check_all_empty(false));
  DriveFormat& format = roster_->format_;
  if (format.drives.empty()) {
    format.deployment = Uuid::random();
    for (int i = 0; i < drives_.size(); ++i) format.drives.push_back(Uuid::random());
    format.sets = {format.drives};
  }
  start_from(start);
  roster_->start_.verified = true;
  // Once all drives have their state, any one format.json lets the next start finish the job.
  begin_epoch(drives_.all());
  const auto write = [format](Drive& drive, int position) -> Result<void> {
    // What a site that was once on this drive has left says nothing of this one.
    for (const char* path : {paths::kPools, paths::kRecovered})
      XLFS_TRY(allow_absent(drive.remove_file(path)));
    return write_format(drive, format, position);
  };
  if (drives_.online() == drives_.all()) drives_.write(drives_.all(), write);
  for (const int position : drives_.all() - drives_.online()) {
    return Error(ErrorCode::kIo, drives_.reason(position));
  }
  return {};
}

void SetOpening::take_over(const DriveState& start) {
  start_from(start);
  roster_->start_.verified = false;
  const DriveMask formatted =
      recognised_.where([this](int position) { return found_[position]->format.has_value(); });
  begin_epoch(formatted);
  recognised_ = recognised_ - formatted;
  resume(start);
}

void SetOpening::resume(const DriveState& start) {
  start_from(start);
  for (const int position : recognised_) {
    drives_.set_online(position);
    const Result<void> prepared = roster_->prepare(position, *found_[position]);
    if (!prepared) drives_.set_offline(position, prepared.error());
  }
  for (const int position : drives_.all() - drives_.reachable()) {
    roster_->logger_.warn("drive ", name(position), " is offline: ", drives_.reason(position));
  }
}

}  // namespace xlfs

// Roster::open: the checks before anything is written, then formatting or taking over.

#include <algorithm>
#include <filesystem>
#include <map>

#include "engine/roster/pool_list.h"
#include "engine/roster/roster.h"

namespace xlfs {
namespace {

// Peers may have seen batches that no drive's state counts, so a new epoch starts well past them.
constexpr uint64_t kBatchesSkippedPerEpoch = 1'000'000;

Result<int> choose_parity(size_t drive_count, std::optional<int> wanted) {
  if (drive_count < 1 || drive_count > kMaxDrives) {
    return invalid("a site has 1 to ", kMaxDrives, " drives, not ", drive_count);
  }
  const auto drives = static_cast<int>(drive_count);
  const int parity = wanted.value_or(std::min(drives / 2, 4));
  if (parity >= 0 && parity <= drives / 2) return parity;
  return invalid("parity ", parity, " is impossible with ", drives,
                 drives == 1 ? " drive; use parity=0" : concat(" drives; use 0 to ", drives / 2));
}

Error given_twice(const std::string& first, const std::string& second) {
  return invalid(first, " and ", second, " are the same drive; give each drive once");
}

}  // namespace

class Roster::Opening {
 public:
  Opening(Roster& roster, const LocalStoreOptions& options)
      : roster_(roster), drives_(roster.drives_), options_(options), found_(drives_.size()) {}

  Result<void> run() {
    XLFS_TRY(check_names());
    XLFS_TRY(inspect(false));
    if (!choose_format()) return format_new_site();
    XLFS_TRY(arrange());
    XLFS_TRY(choose_start());
    const Result<void> is_whole = check_only_pool(drives_, recognised_);
    if (minio_has_run()) return is_whole ? take_over() : is_whole;
    // These drives have been a site since MinIO last ran, and may hold changes that it lacks.
    if (!is_whole) roster_.other_pools_ = is_whole.error();
    return resume();
  }

 private:
  const std::string& name(int position) const { return drives_.drive(position).name(); }

  Result<void> check_names() const {
    std::map<std::filesystem::path, int> seen;
    for (const int position : drives_.all()) {
      const auto path = std::filesystem::path(name(position) + "/").lexically_normal();
      const auto [first, is_new] = seen.emplace(path, position);
      if (!is_new) return given_twice(name(first->second), name(position));
    }
    return {};
  }

  Result<void> inspect(bool create) {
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

  // The site is the one that most drives belong to.
  bool choose_format() {
    std::map<std::vector<Uuid>, int> votes;
    int most = 0;
    for (const auto& found : found_) {
      if (!found || !found->format || ++votes[found->format->drives] <= most) continue;
      most = votes[found->format->drives];
      roster_.format_ = *found->format;
    }
    return most > 0;
  }

  Result<void> check_all_empty(bool may_be_missing) const {
    for (const int position : drives_.all()) {
      if (found_[position]) XLFS_TRY(roster_.position_of(name(position), *found_[position]));
    }
    for (const auto& [position, error] : failures_) {
      if (!may_be_missing || error.code != ErrorCode::kNotFound) return error;
    }
    return {};
  }

  Result<void> format_new_site() {
    XLFS_TRY(check_all_empty(true));
    XLFS_TRY(inspect(true));
    XLFS_TRY(check_all_empty(false));
    roster_.format_.deployment = Uuid::random();
    for (int i = 0; i < drives_.size(); ++i) roster_.format_.drives.push_back(Uuid::random());
    roster_.start_.verified = true;
    for (const auto& found : found_) {
      if (found->state) roster_.start_.epoch = std::max(roster_.start_.epoch, found->state->epoch);
    }
    // Once all drives have their state, any one format.json lets the next start finish the job.
    begin_epoch(drives_.all());
    const auto write = [format = roster_.format_](Drive& drive, int position) {
      return write_format(drive, format, position);
    };
    if (drives_.online() == drives_.all()) drives_.write(drives_.all(), write);
    for (const int position : drives_.all() - drives_.online()) {
      return Error(ErrorCode::kIo, drives_.reason(position));
    }
    return {};
  }

  // Puts each drive at its position.
  Result<void> arrange() {
    std::vector<std::optional<int>> places(found_.size());
    for (const int given : drives_.all()) {
      if (!found_[given]) continue;
      auto place = roster_.position_of(name(given), *found_[given]);
      if (place.is(ErrorCode::kCorrupt)) {
        drives_.set_unreachable(given, place.error());
        found_[given].reset();
        continue;
      }
      places[given] = XLFS_TRY(place);
      const auto first =
          static_cast<int>(std::ranges::find(places, places[given]) - places.begin());
      if (places[given] && first != given) {
        return invalid(name(given), " and ", name(first), " are copies of one drive; ",
                       "leave one out, or empty it and run xlfs heal");
      }
    }
    if (roster_.format_.drives.size() != found_.size()) {
      return invalid("this site has ", roster_.format_.drives.size(), " drives, but ",
                     found_.size(), " were given; name them all, even those that are missing");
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
        roster_.leave_empty(position);
      }
    }
    return {};
  }

  Result<void> choose_start() {
    DriveState& start = roster_.start_;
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
    return Error(ErrorCode::kNoQuorum, "only ", recognised_.count(), " of the site's ",
                 drives_.size(), " drives are usable, and it needs ", needed, ": ",
                 drives_.reason((drives_.all() - recognised_).first()));
  }

  // MinIO empties the sentinel's directory on each drive, and writes only with a majority.
  bool minio_has_run() const {
    const DriveMask untouched =
        recognised_.where([this](int position) { return found_[position]->has_sentinel; });
    return untouched != recognised_ && drives_.size() - untouched.count() > drives_.size() / 2;
  }

  void begin_epoch(DriveMask drives) {
    ++roster_.start_.epoch;
    roster_.start_.journal_mark = 0;
    roster_.start_.healing = false;
    std::array<DriveState, kMaxDrives> states;
    for (const int position : drives) {
      states[position] = roster_.state_for(position);
      roster_.recorded_states_[position] = {roster_.start_.applied, false};
      drives_.set_online(position);
    }
    drives_.write(drives, [states, found = found_](Drive& drive, int position) -> Result<void> {
      XLFS_TRY(prepare_drive(drive, states[position].epoch, *found[position]));
      return states[position].write(drive);
    });
  }

  Result<void> take_over() {
    DriveState& start = roster_.start_;
    if (start.epoch != 0) {
      roster_.logger_.warn(
          "MinIO has run on these drives since xlfs did, so they will be rescanned");
      start.applied += kBatchesSkippedPerEpoch;
    }
    start.verified = false;
    const DriveMask formatted =
        recognised_.where([this](int position) { return found_[position]->format.has_value(); });
    begin_epoch(formatted);
    recognised_ = recognised_ - formatted;
    return resume();
  }

  Result<void> resume() {
    for (const int position : recognised_) {
      drives_.set_online(position);
      const Result<void> prepared = roster_.prepare(position, *found_[position]);
      if (!prepared) drives_.set_offline(position, prepared.error());
    }
    for (const int position : drives_.all() - drives_.reachable()) {
      roster_.logger_.warn("drive ", name(position), " is offline: ", drives_.reason(position));
    }
    return {};
  }

  Roster& roster_;
  DriveSet& drives_;
  const LocalStoreOptions& options_;
  // By position. Empty for a drive that cannot be read.
  std::vector<std::optional<Inspection>> found_;
  std::vector<std::pair<int, Error>> failures_;
  DriveMask recognised_;
};

Result<std::unique_ptr<Roster>> Roster::open(std::vector<std::shared_ptr<Drive>> drives,
                                             const LocalStoreOptions& options,
                                             const Logger& logger) {
  const int parity = XLFS_TRY(choose_parity(drives.size(), options.parity));
  std::unique_ptr<Roster> roster(new Roster(std::move(drives), parity, options, logger));
  XLFS_TRY(Opening(*roster, options).run());
  return roster;
}

}  // namespace xlfs

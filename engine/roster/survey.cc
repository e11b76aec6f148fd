#include "engine/roster/survey.h"

#include <algorithm>
#include <set>

#include "engine/drive/posix_drive.h"
#include "engine/roster/format_recovery.h"

namespace xlfs {
namespace {

std::vector<Sighting> look_at(const std::vector<std::shared_ptr<Drive>>& drives,
                              const LocalStoreOptions& options) {
  std::vector<Sighting> seen;
  seen.reserve(drives.size());
  for (const auto& drive : drives) seen.push_back({drive});
  const auto found = std::make_shared<std::vector<Inspection>>(drives.size());
  const auto inspect = [found](Drive& drive, size_t index) -> Result<void> {
    XLFS_TRY(drive.attach(false));
    (*found)[index] = XLFS_TRY(Inspection::of(drive));
    return {};
  };
  const std::map<size_t, Error> failures = run_on_each(seen, inspect, options);
  for (size_t i = 0; i < seen.size(); ++i) {
    if (!failures.contains(i)) seen[i].found = std::move((*found)[i]);
  }
  return seen;
}

// The deployment that most of the drives belong to, or nil. A list of pools counts only beside
// objects, since it may be all that is left of a site that was deleted.
Uuid choose_deployment(std::span<const Sighting> seen) {
  std::map<Uuid, int> votes;
  Uuid chosen;
  for (const auto& [drive, found] : seen) {
    if (!found || (!found->format && (!found->pools || found->is_empty()))) continue;
    const Uuid& deployment = found->format ? found->format->deployment : found->pools->deployment;
    if (++votes[deployment] > votes[chosen]) chosen = deployment;
  }
  return chosen;
}

// Gives each position of each set a drive.
class Placement {
 public:
  // The first `given_count` drives were named by the user, and the others only by the record.
  Placement(const PoolRecord& record, std::span<const Sighting> seen, size_t given_count)
      : record_(record), seen_(seen), given_count_(given_count), slot_of_(seen.size()) {
    for (const PoolRecord::Pool& pool : record.pools) {
      for (const PoolRecord::Set& set : pool.sets) {
        for (size_t i = 0; i < set.drives.size(); ++i)
          slots_.push_back(
              {set.id, set.drives[i], set.paths[i], pool.state == PoolState::kDrained});
      }
    }
  }

  Result<BySet<std::vector<Sighting>>> run() {
    XLFS_TRY(place_recognised(0, given_count_));
    place_by_path(0, given_count_);
    for (size_t index = 0; index < given_count_; ++index) XLFS_TRY(place_by_neighbours(index));
    XLFS_TRY(place_recognised(given_count_, seen_.size()));
    place_by_path(given_count_, seen_.size());

    BySet<std::vector<Sighting>> sets;
    for (Slot& slot : slots_) {
      if (slot.is_drained) continue;
      // Its own path has another of the site's drives, so it gets a path that none of them has.
      for (size_t index = given_count_; !slot.drive && index < seen_.size(); ++index) {
        if (!slot_of_[index] && !own_slot(index)) place(index, &slot - slots_.data());
      }
      if (!slot.drive) {
        return invalid("the site has more drives than the ", given_count_,
                       " that were given; name them all, even those that are missing");
      }
      sets[slot.set].push_back(seen_[*slot.drive]);
    }
    return sets;
  }

 private:
  struct Slot {
    SetId set;
    Uuid id;
    std::string path;
    bool is_drained = false;
    std::optional<size_t> drive;
  };

  const std::string& name(size_t index) const { return seen_[index].drive->name(); }
  bool is_vacant(size_t slot) const {
    return slot < slots_.size() && !slots_[slot].drive && !slots_[slot].is_drained;
  }
  void place(size_t index, size_t slot) {
    slots_[slot].drive = index;
    slot_of_[index] = slot;
  }

  // The slot that the drive itself says is its own.
  std::optional<size_t> own_slot(size_t index) const {
    const std::optional<Inspection>& found = seen_[index].found;
    Uuid id;
    if (found && found->format && found->format->deployment == record_.deployment) {
      id = found->format->drives[found->format->position];
    } else if (found && !found->format && found->state) {
      id = found->state->drive;
    }
    const auto own = std::ranges::find(slots_, id, &Slot::id);
    return own == slots_.end() ? std::nullopt : std::optional<size_t>(own - slots_.begin());
  }

  Result<void> place_recognised(size_t first, size_t end) {
    for (size_t index = first; index < end; ++index) {
      const std::optional<size_t> own = own_slot(index);
      if (!own) continue;
      const std::optional<size_t> rival = slots_[*own].drive;
      if (!rival) place(index, *own);
      if (rival && index < given_count_) {
        return invalid(name(index), " and ", name(*rival), " are one drive, or copies of one; ",
                       "leave one out, or empty it and run xlfs heal");
      }
    }
    return {};
  }

  void place_by_path(size_t first, size_t end) {
    for (size_t index = first; index < end; ++index) {
      for (size_t slot = 0; slot < slots_.size() && !slot_of_[index] && !own_slot(index); ++slot) {
        if (!slots_[slot].drive && slots_[slot].path == name(index)) place(index, slot);
      }
    }
  }

  // MinIO's sets are runs of consecutive drives, so a drive most likely belongs beside its
  // neighbours. Failing that, it fills any gap in a set of which other drives were given.
  Result<void> place_by_neighbours(size_t index) {
    for (size_t distance = 1; distance < given_count_ && !slot_of_[index]; ++distance) {
      // An index below 0 wraps round, and is then out of range.
      for (const size_t other : {index - distance, index + distance}) {
        if (other >= given_count_ || !own_slot(other) || slot_of_[index]) continue;
        const size_t slot = *slot_of_[other] + index - other;
        if (is_vacant(slot) && is_given(slots_[slot].set)) place(index, slot);
      }
    }
    for (size_t slot = 0; slot < slots_.size() && !slot_of_[index]; ++slot) {
      if (is_vacant(slot) && is_given(slots_[slot].set)) place(index, slot);
    }
    if (slot_of_[index]) return {};
    return invalid(name(index), " is not a drive of this site; leave it out, and use ",
                   "`xlfs pool add` to give the site more drives");
  }

  bool is_given(SetId set) const {
    return std::ranges::any_of(slots_,
                               [set](const Slot& slot) { return slot.set == set && slot.drive; });
  }

  const PoolRecord& record_;
  const std::span<const Sighting> seen_;
  const size_t given_count_;
  std::vector<Slot> slots_;
  std::vector<std::optional<size_t>> slot_of_;
};

// Finds the newest list of pools. That of a drained pool is old, but leads to drives that know
// more.
void follow_records(PoolRecord& record, std::vector<Sighting>& seen,
                    const LocalStoreOptions& options) {
  for (size_t read = 0; read < seen.size();) {
    for (; read < seen.size(); ++read) {
      const std::optional<Inspection>& found = seen[read].found;
      if (found && found->pools && found->pools->deployment == record.deployment &&
          found->pools->revision > record.revision)
        record = *found->pools;
    }
    std::vector<std::shared_ptr<Drive>> unseen;
    for (const PoolRecord::Pool& pool : record.pools) {
      for (const std::string& path : pool.paths()) {
        const auto is_it = [&](const Sighting& one) { return one.drive->name() == path; };
        if (pool.state != PoolState::kDrained && std::ranges::none_of(seen, is_it))
          unseen.push_back(find_drive(options, path));
      }
    }
    for (Sighting& more : look_at(unseen, options)) seen.push_back(std::move(more));
  }
}

// Adds the pools that MinIO has made.
void add_unlisted_pools(PoolRecord& record, std::span<const Sighting> given) {
  for (const auto& [drive, found] : given) {
    if (!found || !found->format || found->format->deployment != record.deployment) continue;
    const auto has_it = [&format = *found->format](const PoolRecord::Pool& pool) {
      return pool.sets.front().drives == format.sets.front();
    };
    if (std::ranges::none_of(record.pools, has_it)) record.add_pool(*found->format);
  }
}

}  // namespace

std::shared_ptr<Drive> find_drive(const LocalStoreOptions& options, const std::string& name) {
  return options.find_drive ? options.find_drive(name) : make_posix_drive(name);
}

std::map<size_t, Error> run_on_each(std::span<const Sighting> drives,
                                    const std::function<Result<void>(Drive&, size_t index)>& job,
                                    const LocalStoreOptions& options) {
  const Logger silent(Logger::Level::kOff);
  std::map<size_t, Error> failures;
  for (size_t first = 0; first < drives.size(); first += kMaxDrives) {
    std::vector<std::shared_ptr<Drive>> some;
    for (size_t i = first; i < std::min(drives.size(), first + kMaxDrives); ++i)
      some.push_back(drives[i].drive);
    DriveSet set(std::move(some), 0,
                 options.background ? std::optional(options.drive_timeout) : std::nullopt, silent);
    const Outcomes outcomes = set.run(set.all(), [job, first](Drive& drive, int position) {
      return job(drive, first + position);
    });
    for (const auto& [position, error] : outcomes.failures) failures[first + position] = error;
  }
  return failures;
}

Result<SiteMap> survey_site(const std::vector<std::shared_ptr<Drive>>& given,
                            const LocalStoreOptions& options) {
  std::vector<Sighting> seen = look_at(given, options);
  for (const auto& [drive, found] : seen) {
    if (found && found->format_error && found->format_error->is(ErrorCode::kUnsupported)) {
      return Error(ErrorCode::kUnsupported, "cannot use ", drive->name(), ": ",
                   found->format_error->message);
    }
  }
  SiteMap map{{.deployment = choose_deployment(seen)}};
  if (map.record.deployment.is_nil()) {
    if (auto recovered = XLFS_TRY(map_by_objects(seen, options))) return std::move(*recovered);
  } else {
    follow_records(map.record, seen, options);
    add_unlisted_pools(map.record, std::span(seen).first(given.size()));
  }
  const auto& pools = map.record.pools;
  map.has_pools = map.record.revision > 0 || pools.size() > 1 ||
                  (pools.size() == 1 && pools.front().sets.size() > 1);
  if (!map.has_pools) return SiteMap{.sets = {{SetId{}, std::move(seen)}}};

  map.sets = XLFS_TRY(Placement(map.record, seen, given.size()).run());
  for (const auto& [id, drives] : map.sets) {
    const auto has_format = [](const Sighting& one) {
      return one.found && (one.found->format || one.found->format_error);
    };
    const auto has_objects = [](const Sighting& one) {
      return one.found && one.found->state && !one.found->is_empty();
    };
    if (std::ranges::none_of(drives, has_format) && std::ranges::any_of(drives, has_objects))
      map.lacking_format.push_back(id);
  }
  return map;
}

}  // namespace xlfs

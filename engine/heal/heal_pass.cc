#include "engine/heal/heal_pass.h"

#include "engine/heal/tree_healer.h"
#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

HealReport finish(const KeyHealer::Wiring& wiring, TreeHealer& tree, DriveMask healed,
                  const DriveSet::Admissions& admissions) {
  DriveSet& drives = wiring.set.drives();
  const DriveMask whole = tree.all_decided()
                              ? wiring.log.mark_healed(wiring.set.id(), healed, admissions)
                              : DriveMask();
  HealReport report = tree.take_report();
  for (const int position : drives.all() - whole - (drives.online() & drives.current()))
    report.unhealed_drives.push_back(drives.drive(position).name());
  return report;
}

}  // namespace

Result<HealReport> heal_everything(const KeyHealer::Wiring& wiring, const HealOptions& options,
                                   const HealProgress& progress) {
  const auto admissions = wiring.set.drives().admissions();
  const DriveMask online = wiring.set.drives().online();
  const Roster::HealPlaces places = wiring.set.heal_places();
  // This pass rebuilds them too, so it shows their progress, and rebuild() can go on from it.
  const DriveMask rebuilt = (online - wiring.set.drives().current()).where([&](int position) {
    return !places[position].whole_at && wiring.reader.electorate().verified;
  });
  TreeHealer tree(wiring, options);
  XLFS_TRY(tree.heal_buckets());
  XLFS_TRY(tree.heal_all("", [&](const std::string& last_key, const std::string& next) {
    if (!next.empty() && !rebuilt.empty()) {
      wiring.set.set_heal_place(rebuilt, admissions,
                                {.next_path = next,
                                 .keys_done = tree.counts().keys_checked,
                                 .bytes_done = tree.restored_bytes()});
    }
    if (!progress || last_key.empty()) return;
    const auto [bucket, key] = split_object_path(last_key);
    progress(tree.counts(), bucket, key);
  }));
  return finish(wiring, tree, online, admissions);
}

Result<HealReport> catch_up(const KeyHealer::Wiring& wiring, const HealOptions& options) {
  Roster& set = wiring.set;
  const auto admissions = set.drives().admissions();
  Roster::HealPlaces places = set.heal_places();
  DriveMask behind = (set.drives().online() - set.drives().current()).where([&](int position) {
    return places[position].whole_at.has_value();
  });
  if (behind.empty()) return HealReport();
  // The drives take every later batch themselves, and the flush lists the keys of these.
  const auto goal = static_cast<uint64_t>(wiring.log.last_batch());
  XLFS_TRY(wiring.log.flush_and_trim());
  TreeHealer tree(wiring, options);
  XLFS_TRY(tree.heal_buckets());
  for (;;) {
    uint64_t reached = goal;
    for (const int position : behind) reached = std::min(reached, *places[position].whole_at);
    if (reached == goal) return finish(wiring, tree, behind, admissions);
    const auto list = wiring.log.missed_keys(set.id()).after(reached);
    if (list) XLFS_TRY(tree.heal_listed(list->paths));
    const HealPlace next = list ? HealPlace{list->last} : HealPlace();
    const DriveMask moved = behind.where([&](int position) {
      return *places[position].whole_at < next.whole_at.value_or(reached + 1);
    });
    set.set_heal_place(moved, admissions, next);
    for (const int position : moved) places[position] = next;
    if (!list) behind = behind - moved;
  }
}

Result<HealReport> rebuild(const KeyHealer::Wiring& wiring, const HealOptions& options) {
  DriveSet& drives = wiring.set.drives();
  const auto admissions = drives.admissions();
  const DriveMask behind = drives.online() - drives.current();
  if (behind.empty()) return HealReport();
  const Roster::HealPlaces places = wiring.set.heal_places();
  HealPlace start = places[behind.first()];
  if (start.whole_at || !behind.where([&](int other) { return places[other] != start; }).empty())
    start = {};
  const bool is_resumed = start != HealPlace();

  TreeHealer tree(wiring, options);
  XLFS_TRY(tree.heal_buckets());
  HealPlace place = start;
  const auto note_step = [&](const std::string&, const std::string& next) {
    if (!next.empty()) place.next_path = next;
    if (!place.is_second_round) place.keys_done = start.keys_done + tree.counts().keys_checked;
    place.bytes_done = start.bytes_done + tree.restored_bytes();
    wiring.set.set_heal_place(behind, admissions, place);
  };
  if (!start.is_second_round) {
    tree.put_off_parts_with(drives.current().count() - drives.data_shards());
    XLFS_TRY(tree.heal_all(start.next_path, note_step));
    place.is_second_round = true;
    place.next_path.clear();
  }
  if (is_resumed || tree.has_put_off()) {
    tree.put_off_parts_with(std::nullopt);
    // The second round meets every loss again, and reports it.
    const HealCounts first_round = tree.take_report().counts;
    XLFS_TRY(tree.heal_all(std::string(place.next_path), note_step));
    HealReport report = finish(wiring, tree, behind, admissions);
    report.counts.keys_healed = std::max(report.counts.keys_healed, first_round.keys_healed);
    return report;
  }
  return finish(wiring, tree, behind, admissions);
}

}  // namespace xlfs

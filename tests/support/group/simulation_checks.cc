// The promises that a Simulation checks.

#include <algorithm>
#include <iterator>
#include <thread>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/past/shadows.h"
#include "fusefs/mapping/name_escape.h"
#include "peersync/failover/conflicts.h"
#include "peersync/replication/group_health.h"
#include "tests/support/group/simulation.h"

namespace xlfs {
namespace {

// The size and hash of a file's bytes.
std::string bytes_in(const std::string& line) {
  return line.substr(line.find(" size "));
}

// For a failure's message: how a site's tree differs from `expected`, and the versions behind that.
std::string explain(SimulatedSite& site, const TreeImage& expected, const TreeImage& shown) {
  TreeImage differing;
  std::set_symmetric_difference(expected.begin(), expected.end(), shown.begin(), shown.end(),
                                std::inserter(differing, differing.end()));
  std::string text;
  for (const auto& [path, line] : differing) {
    text +=
        concat("\n  ", path, ": expected ", expected.contains(path) ? expected.at(path) : "nothing",
               ", found ", shown.contains(path) ? shown.at(path) : "nothing");
    for (const std::string& key : {path, path + '/'}) {
      const auto versions = versions_with_shadows(site.store(), TestSite::kBucket, key);
      for (const ObjectVersion& one : versions ? *versions : std::vector<ObjectVersion>()) {
        text += concat(
            "\n    ", key_holding(key, one), ' ', format_rfc3339(one.stamp),
            one.delete_marker
                ? " deleted"
                : concat(" size ", one.size_bytes, " mode ", value_of(one.user, keys::kMode)),
            " by ", value_of(one.system, keys::kOrigin).substr(0, 4), " in term ",
            value_of(one.system, keys::kTerm), " batch ", value_of(one.system, keys::kBatch),
            " joined ", value_of(one.system, keys::kJoinedIn), " left ",
            value_of(one.system, keys::kLeftIn));
      }
    }
  }
  return text;
}

size_t distance_between(const TreeImage& a, const TreeImage& b) {
  std::vector<TreeImage::value_type> differing;
  std::set_symmetric_difference(a.begin(), a.end(), b.begin(), b.end(),
                                std::back_inserter(differing));
  return differing.size();
}

// A directory that only its files implied has no recorded mode, and the past closes it.
TreeImage with_implied_directories_closed(TreeImage tree) {
  for (auto& [path, line] : tree) {
    if (line == image_of_directory(0755)) line = image_of_directory(0700);
  }
  return tree;
}

// A peer's name is a link to its cut.
Result<TreeImage> image_of_past(TestSite& mount, std::string name) {
  const NodeId found = XLFS_TRY(mount.look_up(".at/" + name));
  if (auto target = mount.files().data.read_link(found)) name = target.take();
  Result<TreeImage> image = mount.image(".at/" + name);
  mount.files().nodes.forget(found, 1);
  return image;
}

bool has_bytes(SimulatedSite& site, const std::string& key, std::span<const ObjectVersion> versions,
               const std::string& line) {
  return std::any_of(versions.begin(), versions.end(), [&](const ObjectVersion& version) {
    const auto bytes = site.mount().store().get(TestSite::kBucket, key, version.id);
    return bytes && bytes_in(image_of_file(0, 1, *bytes)) == bytes_in(line);
  });
}

}  // namespace

Result<void> Simulation::check_restart(Reign& reign) {
  reign.has_restarted = false;
  XLFS_TRY(record(reign));
  const auto is_same = [&](const auto& state) {
    return state.second == reign.states.back().second;
  };
  const auto first = reign.states.begin() + static_cast<long>(reign.synced);
  if (!damaged_keys_.empty() || std::any_of(first, reign.states.end() - 1, is_same)) return {};
  return invalid("the restart shows a state that the programs never had since their last fsync");
}

Result<void> Simulation::check_unchanged(Reign& reign) {
  if (reign.has_restarted) return check_restart(reign);
  SimulatedSite& site = *sites_[reign.site];
  const TreeImage shown = XLFS_TRY(present_of(reign));
  // A peer may mend a damaged file, with a version from before this term.
  for (const auto& [path, line] : reign.states.back().second) {
    if (line != "damaged") continue;
    const auto versions = site.store().versions(TestSite::kBucket, path);
    if (versions && !versions->empty() && versions->front().stamp < reign.states.front().first)
      return record(reign);
  }
  const std::string change = explain(site, reign.states.back().second, shown);
  if (change.empty()) return {};
  return invalid(
      concat("the tree of ", site.name(), " changed without a write of its term: ", change));
}

Result<void> Simulation::check_past(size_t site, const std::string& name, Timestamp until) {
  const Result<TreeImage> shown = image_of_past(sites_[site]->mount(), name);
  tell(
      concat(sites_[site]->name(), " reads .at/", name, shown ? "" : ": " + shown.error().message));
  coverage_.pasts_refused += shown || shown.is(ErrorCode::kNotFound) ? 0 : 1;
  if (!shown) return {};
  ++coverage_.pasts_compared;
  // A site on which a key is damaged shows less of its present than its history holds.
  const auto without_damage = [this](TreeImage tree) {
    std::erase_if(tree, [this](const auto& entry) {
      return damaged_keys_.contains(entry.first) || entry.second == "damaged";
    });
    // A damaged key alone may keep a directory in being, and so give a file of that name a suffix.
    for (const std::string& key : damaged_keys_) {
      const std::string above = key.substr(0, key.rfind('/'));
      if (auto file = tree.extract(concat(above, kShadowSuffix))) tree[above] = file.mapped();
    }
    for (auto& [path, line] : tree) {
      if (!damaged_keys_.empty() && line.starts_with("file")) line = bytes_in(line);
    }
    return with_implied_directories_closed(std::move(tree));
  };
  const TreeImage wanted = without_damage(*shown);
  const auto* nearest = &reigns_.front().states.front();
  for (const Reign& reign : reigns_) {
    for (const auto& state : reign.states) {
      if (state.first > until) break;
      if (without_damage(state.second) == wanted) return {};
      if (distance_between(state.second, *shown) <= distance_between(nearest->second, *shown))
        nearest = &state;
    }
  }
  const HistoryView past = XLFS_TRY(sites_[site]->mount().volume().past(name));
  return invalid(concat(".at/", name, " on ", sites_[site]->name(), " (", past.describe(),
                        ", term ", static_cast<uint64_t>(past.moment().term),
                        ") is a state that no program saw. The nearest is of ",
                        format_rfc3339(nearest->first),
                        explain(*sites_[site], nearest->second, *shown)));
}

// On the site that took the writes, the past is no older than the last cut before its time.
Result<void> Simulation::check_own_past(const Reign& reign) {
  const size_t asked = pick(reign.states.size());
  const std::string time = format_rfc3339(reign.states[asked].first);
  const Result<TreeImage> shown = image_of_past(sites_[reign.site]->mount(), time);
  tell(concat(sites_[reign.site]->name(), " reads its own .at/", time,
              shown ? "" : ": " + shown.error().message));
  if (!shown || !damaged_keys_.empty()) return {};
  ++coverage_.pasts_compared;
  const TreeImage wanted = with_implied_directories_closed(*shown);
  const auto later = std::upper_bound(reign.cuts.begin(), reign.cuts.end(), asked);
  for (size_t state = later == reign.cuts.begin() ? 0 : later[-1]; state <= asked; ++state) {
    if (with_implied_directories_closed(reign.states[state].second) == wanted) return {};
  }
  return invalid(concat(".at/", time, " is no state since the cut before it:",
                        explain(*sites_[reign.site], reign.states[asked].second, *shown)));
}

Result<void> Simulation::check_snapshots(size_t site) {
  SimulatedSite& reader = *sites_[site];
  for (const Snapshots all = reader.store().snapshots(); const Snapshot& snapshot : *all) {
    if (!snapshot.is_whole()) continue;
    const Result<TreeImage> shown = reader.mount().image(".at/snapshots/" + snapshot.name);
    tell(concat(reader.name(), " reads the snapshot ", snapshot.name,
                shown ? "" : ": " + shown.error().message));
    // Damage may take versions from it, and a peer may have just deleted it.
    if (!damaged_keys_.empty() || !still_whole(reader.store(), snapshot)) continue;
    if (!shown && !snapshot.exceptions.empty()) continue;
    if (!shown)
      return invalid("the snapshot ", snapshot.name, " cannot be read on ", reader.name(), ": ",
                     shown.error().message);
    ++coverage_.snapshots_compared;
    const std::string difference = explain(reader, snapshots_.at(snapshot.name), *shown);
    if (!difference.empty())
      return invalid("the snapshot ", snapshot.name, " has changed on ", reader.name(), ":",
                     difference);
  }
  return {};
}

Result<void> Simulation::await_snapshots() {
  SimulatedSite& primary = *sites_[reigns_.back().site];
  return primary.replicator().wait_for(
      primary.store().last_batch(), std::chrono::steady_clock::now() + std::chrono::minutes(2), {});
}

Result<void> Simulation::await_convergence(bool or_alarm) {
  tell("waiting for the sites to converge");
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  for (std::string obstacle;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    obstacle.clear();
    for (const auto& site : sites_) {
      // As its timers would.
      if (site->is_up()) std::ignore = site->mount().volume().cut();
      const bool is_ok = site->says_ok();
      if (!is_ok && or_alarm) return {};
      const auto image = site->mount().image();
      const std::string difference =
          image ? explain(*site, reigns_.back().states.back().second, *image)
                : image.error().message;
      if (!difference.empty()) obstacle += concat("\n  ", site->name(), " differs: ", difference);
      const auto peers = site->replicator().statuses();
      const bool is_idle = std::all_of(peers.begin(), peers.end(),
                                       [](const PeerStatus& peer) { return peer.caught_up; });
      if (is_ok && is_idle) continue;
      const GroupHealth health = group_health(site->replicator(), peers, true, Clock().now());
      obstacle += concat("\n  ", site->name(),
                         " is not done: ", site->mount().volume().status().settle_error);
      for (const ParkedFile& file : site->mount().volume().parked(""))
        obstacle += concat(" parked: ", file.path, ". ");
      for (const auto& lines : {health.problems, health.warnings}) {
        for (const std::string& line : lines) obstacle += line + ". ";
      }
    }
    if (obstacle.empty()) return {};
    if (std::chrono::steady_clock::now() > deadline)
      return invalid("the sites do not converge:" + obstacle);
  }
}

Result<void> Simulation::check_nothing_is_gone() {
  SimulatedSite& primary = *sites_[reigns_.back().site];
  std::map<std::string, std::vector<ObjectVersion>> listed;
  XLFS_TRY(primary.service().conflicts().list([&](Conflict conflict) {
    listed[conflict.key] = std::move(conflict.losers);
    return true;
  }));
  for (const Reign& reign : reigns_) {
    for (const auto& [path, line] : reign.acknowledged) {
      // A file that shares its name with a directory is shown with a suffix.
      // A rename to that name makes the suffix part of it.
      std::string key = path.substr(0, path.find(kShadowSuffix));
      if (const size_t name_at = path.rfind('/') + 1; key != path) {
        const std::string literal =
            path.substr(0, name_at) + segment_for(path.substr(name_at), false);
        if (has_bytes(primary, literal,
                      XLFS_TRY(primary.store().versions(TestSite::kBucket, literal)), line) ||
            listed.contains(literal))
          key = literal;
      }
      if (!line.starts_with("file") || damaged_keys_.contains(key)) continue;
      if (has_bytes(primary, key, XLFS_TRY(primary.store().versions(TestSite::kBucket, key)), line))
        continue;
      ++coverage_.stranded_writes;
      if (has_bytes(primary, key, listed[key], line)) continue;
      return invalid(concat("what ", sites_[reign.site]->name(), " acknowledged of ", key,
                            " is gone and not listed:", explain(primary, {{key, line}}, {})));
    }
  }
  return {};
}

}  // namespace xlfs

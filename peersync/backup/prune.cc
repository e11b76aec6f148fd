#include "peersync/backup/prune.h"

#include <algorithm>
#include <set>

#include "engine/base/time_format.h"
#include "peersync/remote/waiting.h"

namespace xlfs::backup {
namespace {

constexpr size_t kRemovalsAtOnce = 16;
// A page that no manifest names may belong to a run or a prune that is under way, until it is this
// old.
constexpr auto kOrphanAge = 24h;

Error cannot_prune(const std::string& what, const std::string& cause) {
  return Error(ErrorCode::kCorrupt, "the prune has stopped, because of ", what, ": ", cause,
               "; see `xlfs backup verify`");
}

Result<bool> is_under_lock(Destination& destination, const StoredObject& object, Timestamp now) {
  const auto headers = XLFS_TRY(destination.head(object));
  return headers && (parse_rfc3339(headers->get(keys::kLockUntil)) > now ||
                     headers->get(keys::kLegalHold) == "ON");
}

class Pruner {
 public:
  Pruner(Destination& destination, const BackupCatalog& catalog, const PrunePlan& plan,
         Timestamp now)
      : destination_(destination),
        catalog_(catalog),
        kept_(plan.kept.begin(), plan.kept.end()),
        now_(now) {}

  Result<PruneReport> run() {
    std::map<Uuid, Chain> chains;
    for (const FoundManifest* found : catalog_.snapshots())
      chains[found->position.chain][found->position.number] = found;
    for (const auto& [id, chain] : chains) {
      if (!XLFS_TRY(must_be_left(chain))) XLFS_TRY(merge_chain(chain));
    }
    // The newest go first, so that none is left without its base.
    for (auto found = catalog_.all().rbegin(); found != catalog_.all().rend(); ++found) {
      if (left_.contains(found->position.chain) || unchanged_.contains(found->object) ||
          found->object.version.empty() || rewritten_.contains(found->object.key))
        continue;
      if (!XLFS_TRY(remove_manifest(found->object.key))) continue;
      for (const Manifest::Page& page : found->manifest.pages) released_.insert(page.object);
    }
    XLFS_TRY(sweep(chains));
    return PruneReport{removed_, locked_, damage_};
  }

 private:
  // A chain's manifests by their numbers.
  using Chain = std::map<uint64_t, const FoundManifest*>;

  // A damaged chain is not pruned if any of its snapshots is to stay.
  Result<bool> must_be_left(const Chain& chain) {
    if (std::ranges::none_of(chain,
                             [this](const auto& link) { return kept_.contains(link.second); }))
      return false;
    const Uuid& id = chain.begin()->second->position.chain;
    const auto note = [&](const std::string& what, const std::string& cause) {
      damage_ = concat(what, ": ", cause);
      left_.insert(id);
    };
    for (const auto& [number, found] : chain) {
      XLFS_TRY(catalog_.read_records(
          *found, [](const Record&) {}, note));
      if (found->previous != nullptr && !found->previous->failure.empty())
        note(found->previous->object.key, found->previous->failure);
    }
    return left_.contains(id);
  }

  // Folds the changes of each dropped snapshot into the manifest of the next that stays.
  Result<void> merge_chain(const Chain& chain) {
    Records tree;
    // What each id was in the last snapshot that stays, if it has changed since.
    Records before;
    const auto take = [&](Record record) {
      for (auto next = tree.lower_bound(record.id);
           record.removes_bucket() && next != tree.end() && next->first.starts_with(record.id);
           ++next)
        before.insert(*next);
      const auto old = tree.find(record.id);
      before.try_emplace(record.id, old == tree.end() ? Record{record.id} : old->second);
      if (!record.object.key.empty()) released_.insert(record.object);
      backup::apply(std::move(record), tree);
    };
    const FoundManifest* last_read = nullptr;
    uint64_t base = 0;
    problem_ = {};
    for (const auto& [number, found] : chain) {
      // After an interrupted prune, a manifest may build on an earlier one than the last.
      if (found->previous != last_read) {
        Records earlier = found->previous != nullptr
                              ? XLFS_TRY(catalog_.tree_of(*found->previous, note_problem_))
                              : Records();
        for (const auto& [id, record] : Records(tree)) {
          if (!earlier.contains(id)) take({id});
        }
        for (auto& [id, record] : earlier) take(std::move(record));
      }
      XLFS_TRY(catalog_.read_records(*found, take, note_problem_));
      last_read = found;
      if (!kept_.contains(found)) continue;
      XLFS_TRY(problem_);
      XLFS_TRY(keep(*found, std::exchange(base, number), tree, std::exchange(before, {})));
    }
    return {};
  }

  Result<void> keep(const FoundManifest& found, uint64_t base, const Records& tree,
                    const Records& before) {
    const bool is_as_it_was = found.position.base == base;
    const Position position{found.position.chain, found.position.number, base};
    Manifest merged = found.manifest;
    merged.first_stored_at = found.stored_at;
    merged.pages.clear();
    ManifestWriter writer(destination_, position, std::move(merged));
    for (const auto& [id, old] : before) {
      const auto now = tree.find(id);
      const Record record = now == tree.end() ? Record{id} : now->second;
      if (!is_as_it_was && record != old) XLFS_TRY(writer.add(record));
    }
    if (is_as_it_was) {
      unchanged_.insert(found.object);
      return {};
    }
    // Only a key's oldest version counts, so whatever has this key already must go first.
    const std::string key = concat(kMergedManifests, position.name());
    if (!XLFS_TRY(remove_manifest(key)))
      return cannot_prune(key, "object lock holds this remnant of an earlier prune");
    rewritten_.insert(key);
    return writer.finish(kMergedManifests);
  }

  // Gives false if object lock holds the version.
  Result<bool> remove(const StoredObject& object) {
    const Result<void> removed = destination_.remove(object);
    if (!removed && !XLFS_TRY(is_under_lock(destination_, object, now_)))
      return Error(removed.error().code, removed.error().message,
                   "; a prune needs a key that may delete versions");
    ++(removed ? removed_ : locked_);
    return removed.ok();
  }

  // The oldest version goes last, or a later one would take its place.
  Result<bool> remove_manifest(const std::string& key) {
    std::vector<StoredObject> versions;
    XLFS_TRY(destination_.list(key, [&](const ListedVersion& listed) {
      if (listed.object.key == key) versions.push_back(listed.object);
    }));
    for (const StoredObject& version : versions) {
      if (!XLFS_TRY(remove(version))) return false;
    }
    return true;
  }

  Result<void> sweep(const std::map<Uuid, Chain>& chains) {
    // What is needed is read again after the listing. It then includes the merged manifests, and
    // that of any run which used a version that the listing shows as replaced.
    std::vector<ListedVersion> versions;
    XLFS_TRY(
        destination_.list("", [&](const ListedVersion& listed) { versions.push_back(listed); }));

    const auto after = XLFS_TRY(BackupCatalog::read(destination_));
    std::set<StoredObject> needed;
    for (const FoundManifest& found : after->all()) {
      const bool is_left = left_.contains(found.position.chain);
      if (!is_left &&
          (!contains(after->snapshots(), &found) || (!found.is_whole && !is_kept(found.position))))
        continue;
      for (const Manifest::Page& page : found.manifest.pages) needed.insert(page.object);
      problem_ = {};
      XLFS_TRY(after->read_records(
          found, [&](const Record& record) { needed.insert(record.object); }, note_problem_));
      if (!is_left) XLFS_TRY(problem_);
    }
    const auto may_go = [&](const ListedVersion& listed) {
      const std::string& key = listed.object.key;
      const bool is_old = left_.empty() && listed.stored_at + kOrphanAge < now_;
      if (needed.contains(listed.object)) return false;
      if (key.starts_with(kPages)) {
        const auto position = Position::parse(std::string_view(key).substr(kPages.size()));
        const auto chain = position ? chains.find(position->chain) : chains.end();
        return released_.contains(listed.object) ||
               (is_old && chain != chains.end() &&
                position->number <= chain->second.rbegin()->first);
      }

      // A later run may take the latest version of a key as it is.
      return is_ours(key) && !listed.is_latest &&
             (left_.empty() || listed.is_delete_marker || released_.contains(listed.object));
    };
    std::vector<StoredObject> unneeded;
    // The delete markers with nothing behind them once those are gone.
    std::vector<StoredObject> markers;
    for (const ListedVersion& listed : versions) {
      if (may_go(listed)) {
        unneeded.push_back(listed.object);
      } else if (listed.is_latest && listed.is_delete_marker && is_ours(listed.object.key)) {
        markers.push_back(listed.object);
      } else if (!markers.empty() && markers.back().key == listed.object.key) {
        markers.pop_back();
      }
    }
    XLFS_TRY(remove_all(unneeded));
    return locked_ == 0 ? remove_all(markers) : Result<void>();
  }

  // Whether this backup has used any version of the key.
  bool is_ours(const std::string& key) const {
    const auto named = released_.lower_bound({key});
    return named != released_.end() && named->key == key;
  }

  bool is_kept(const Position& position) const {
    return std::ranges::any_of(kept_, [&](const FoundManifest* one) {
      return one->position.chain == position.chain && one->position.number == position.number;
    });
  }

  Result<void> remove_all(const std::vector<StoredObject>& objects) {
    return remote::run_in_parallel(objects.size(), kRemovalsAtOnce, [&](size_t i) -> Result<void> {
      XLFS_TRY(remove(objects[i]));
      return {};
    });
  }

  Destination& destination_;
  const BackupCatalog& catalog_;
  const std::set<const FoundManifest*> kept_;
  const Timestamp now_;
  // The manifests that stay as they are.
  std::set<StoredObject> unchanged_;
  // The versions that were in use before this prune.
  std::set<StoredObject> released_;
  // The keys of the merged manifests that this prune has written.
  std::set<std::string> rewritten_;
  // The chains that are left as they are, and why the last is.
  std::set<Uuid> left_;
  std::string damage_;
  Result<void> problem_;
  const ProblemSink note_problem_ = [this](const std::string& what, const std::string& cause) {
    problem_ = cannot_prune(what, cause);
  };
  std::atomic<uint64_t> removed_ = 0;
  std::atomic<uint64_t> locked_ = 0;
};

}  // namespace

Result<PrunePlan> plan_prune(Destination& destination, const BackupCatalog& catalog,
                             const Schedule& schedule, Timestamp now) {
  std::map<Uuid, std::vector<const FoundManifest*>> by_site;
  // A manifest that cannot be read is taken for one of the site that stored the next.
  Uuid next_site;
  for (auto found = catalog.snapshots().rbegin(); found != catalog.snapshots().rend(); ++found) {
    if ((*found)->failure.empty()) next_site = (*found)->manifest.site;
    by_site[next_site].insert(by_site[next_site].begin(), *found);
  }
  PrunePlan plan;
  for (const auto& [site, snapshots] : by_site) {
    std::vector<Timestamp> times;
    for (const FoundManifest* found : snapshots)
      times.push_back(found->failure.empty() ? found->manifest.taken_at : found->stored_at);
    const std::vector<bool> stays = schedule.keeps(times, now);
    for (size_t i = 0; i < snapshots.size(); ++i) {
      const bool is_locked =
          !stays[i] && XLFS_TRY(is_under_lock(destination, snapshots[i]->object, now));
      plan.locked += is_locked ? 1 : 0;
      (stays[i] || is_locked ? plan.kept : plan.dropped).push_back(snapshots[i]);
    }
  }
  return plan;
}

Result<PruneReport> prune(Destination& destination, const BackupCatalog& catalog,
                          const PrunePlan& plan, Timestamp now) {
  return Pruner(destination, catalog, plan, now).run();
}

}  // namespace xlfs::backup

// The steps of a Simulation.

#include "tests/support/group/simulation.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/scan/purge.h"
#include "peersync/admin/administration.h"

namespace xlfs {

using namespace std::chrono_literals;
using End = SimulatedSite::End;

Simulation::Simulation(uint64_t seed) : random_(seed), fsync_waits_(seed % 4 >= 2) {
  for (size_t i = 0; i < 2 + seed % 2; ++i) {
    const auto is_reachable = [this, i](const Uuid& caller) {
      const size_t from = std::find(ids_.begin(), ids_.end(), caller) - ids_.begin();
      return from == kMaxSites || is_linked(from, i);
    };
    sites_.push_back(std::make_unique<SimulatedSite>(std::string(1, static_cast<char>('A' + i)),
                                                     seed, is_reachable));
    ids_[i] = sites_[i]->id();
    tell(concat(sites_[i]->name(), " is ", ids_[i].str()));
  }
  for (size_t i = 1; i < sites_.size(); ++i) sites_[0]->add_peer(*sites_[i]);
  for (size_t i = 1; i < sites_.size(); ++i) sites_[i]->replicator().step_down().take();
  for (const auto& site : sites_)
    site->replicator().wait_for(site->store().last_batch(), {}, {}).take();
  for (const auto& site : sites_) {
    for (const auto& peer : sites_) {
      if (fsync_waits_ && peer != site)
        site->service().administration().edit_peer(peer->id(), {.mode = PeerMode::kSync}).take();
    }
  }
  reigns_.push_back({0, sites_[0]->replicator().standing().term});
  record(reigns_.back()).take();
}

void Simulation::tell(std::string_view line) {
  story_ += concat(format_rfc3339(Clock().now()), ' ', line, '\n');
}

Simulation::Reign* Simulation::reign_of(size_t site) {
  if (!sites_[site]->is_active()) return nullptr;
  const TermId term = sites_[site]->replicator().standing().term;
  std::set<size_t> near{site};
  for (size_t round = 0; round < sites_.size(); ++round) {
    for (size_t other = 0; other < sites_.size(); ++other) {
      const auto reaches = [&](size_t known) { return is_linked(known, other); };
      if (sites_[other]->is_up() && std::any_of(near.begin(), near.end(), reaches))
        near.insert(other);
    }
  }
  for (const size_t other : near) {
    if (sites_[other]->replicator().standing().term > term) return nullptr;
  }
  const auto own = std::find_if(reigns_.rbegin(), reigns_.rend(),
                                [&](const Reign& reign) { return reign.site == site; });
  return own != reigns_.rend() && own->term == term && sites_[site]->is_active() ? &*own : nullptr;
}

// A peer may mend a damaged key between the listing of its directory and its lookup.
Result<TreeImage> Simulation::present_of(const Reign& reign) {
  TestSite& mount = sites_[reign.site]->mount();
  Result<TreeImage> image = mount.image();
  return image.is(ErrorCode::kNotFound) && !damaged_keys_.empty() ? mount.image() : image;
}

Result<void> Simulation::record(Reign& reign) {
  TreeImage image = XLFS_TRY(present_of(reign));
  std::erase_if(reign.acknowledged, [&](const auto& file) {
    return !image.contains(file.first) || image[file.first] != file.second;
  });
  reign.states.emplace_back(Clock().now(), std::move(image));
  return {};
}

Step Simulation::random_call(const TreeImage& tree) {
  using Kind = Step::Kind;
  const auto known = [&] {
    return tree.empty() ? "a"
                        : std::next(tree.begin(), static_cast<long>(pick(tree.size())))->first;
  };
  const auto fresh = [&] {
    const std::string above = known();
    const bool is_below =
        tree.contains(above) && tree.at(above).starts_with("directory") && above.size() < 4;
    return concat(is_below ? above + '/' : "", static_cast<char>('a' + pick(4)));
  };
  static constexpr std::array kKinds = {
      Kind::kCreate, Kind::kCreate, Kind::kCreate,   Kind::kMkdir,   Kind::kWrite,
      Kind::kWrite,  Kind::kWrite,  Kind::kTruncate, Kind::kChmod,   Kind::kLink,
      Kind::kRemove, Kind::kRename, Kind::kRename,   Kind::kExchange};
  Step call{.kind = kKinds.at(pick(kKinds.size()))};
  call.path = call.kind == Kind::kCreate || call.kind == Kind::kMkdir ? fresh() : known();
  call.other = call.kind == Kind::kExchange ? known() : fresh();
  // Many files are large enough for a small write to be stored as a patch.
  const size_t scale = pick(3) == 0 ? 1000 : 1;
  call.number = call.kind == Kind::kChmod ? pick(01000) : pick(100 * scale);
  if (call.kind == Kind::kWrite) {
    const size_t size = pick(40) == 0 ? 1200000 : pick(8) == 0 ? 300000 : 8 + pick(100);
    call.bytes = pattern_bytes(size, random_());
  }
  return call;
}

// A call may fail, as on full drives. What counts is the state that it leaves.
Result<void> Simulation::run_program(Reign& reign) {
  SimulatedSite& site = *sites_[reign.site];
  TestSite& mount = site.mount();
  std::vector<NodeId>& open = open_files_[reign.site];
  const Step call = random_call(reign.states.back().second);
  const auto note = [&](std::string_view what, bool is_done) {
    tell(concat(site.name(), ' ', what, is_done ? "" : " (refused)"));
  };
  const size_t choice = pick(20);
  if (choice < 11) {
    const bool is_inside =
        call.other.starts_with(call.path + '/') || call.path.starts_with(call.other + '/');
    // The kernel refuses those.
    if (!is_inside || call.kind < Step::Kind::kLink) note(call.str(), mount.apply(call).ok());
  } else if (choice < 12) {
    const auto file = mount.look_up(call.path);
    const bool opens = file && mount.files().data.open(*file, true);
    if (opens) open.push_back(*file);
    note("open " + call.path, opens);
  } else if (choice < 15 && !open.empty()) {
    note("write to an open file",
         mount.files()
             .data
             .write(open[pick(open.size())], pick(50) * (1 + pick(2) * 2000),
                    pattern_bytes(16, random_()))
             .ok());
  } else if (choice < 16 && !open.empty()) {
    mount.files().data.release(open.back(), true);
    open.pop_back();
    note("close", true);
  } else if (choice < 17) {
    note("settle " + call.path, mount.volume().fence().settle({TestSite::kBucket, call.path}).ok());
  } else if (choice < (fsync_waits_ ? 18 : 19)) {
    const bool is_cut = mount.volume().sync().ok();
    if (is_cut) reign.cuts.push_back(reign.states.size() - 1);
    note("cut", is_cut);
  } else if (mount.fsync()) {
    reign.synced = reign.states.size() - 1;
    reign.acknowledged = reign.states.back().second;
    // What the term inherited is the promise of the term that wrote it.
    std::erase_if(reign.acknowledged, [&inherited = reign.states.front().second](const auto& file) {
      return inherited.contains(file.first) && inherited.at(file.first) == file.second;
    });
    note("fsync", true);
    // A peer may have taken that cut as a proposal, ahead of its data.
    for (size_t other = 0; fsync_waits_ && other < sites_.size(); ++other) {
      if (sites_[other]->is_up()) XLFS_TRY(check_past(other, site.name(), Timestamp::max()));
    }
  }
  return record(reign);
}

// A fold may fail too, and must then change nothing.
void Simulation::fold(SimulatedSite& site) {
  const bool folds_all = pick(3) == 0;
  tell(site.name() + (folds_all ? " folds everything" : " merges and folds what is due"));
  coverage_.patched_files += site.store().status().unfolded.files;
  if (!folds_all) std::ignore = site.store().maintain();
  for (const auto& [path, line] : folds_all ? reigns_.back().states.back().second : TreeImage()) {
    std::ignore = site.store().fold_oldest(TestSite::kBucket, path);
  }
  if (folds_all) std::ignore = site.store().fold_all({});
}

void Simulation::set_link(size_t a, size_t b, bool is_up) {
  if (a == b || is_linked(a, b) == is_up) return;
  tell(concat("link ", sites_[a]->name(), sites_[b]->name(), is_up ? " up" : " down"));
  cut_off_[a][b] = cut_off_[b][a] = !is_up;
}

void Simulation::end_site(size_t site, End how) {
  constexpr std::array kWords = {" stops", " is killed", " loses power"};
  tell(sites_[site]->name() + kWords.at(static_cast<size_t>(how)));
  if (how == End::kStop) sites_[site]->set_full(false);
  for (const NodeId file : std::exchange(open_files_[site], {})) {
    if (how == End::kStop) sites_[site]->mount().files().data.release(file, true);
  }
  sites_[site]->end(how);
}

Result<void> Simulation::start_site(size_t site) {
  tell(sites_[site]->name() + " starts");
  sites_[site]->set_full(false);
  sites_[site]->start();
  for (Reign& reign : reigns_) reign.has_restarted = reign.has_restarted || reign.site == site;
  Reign* const reign = reign_of(site);
  return reign != nullptr ? check_restart(*reign) : Result<void>();
}

Result<void> Simulation::damage_a_key(size_t site) {
  const std::string key = random_call(reigns_.back().states.back().second).path;
  end_site(site, End::kStop);
  if (sites_[site]->damage(key)) {
    tell(concat(sites_[site]->name(), " has ", key, " damaged"));
    damaged_keys_.insert(key);
  }
  return start_site(site);
}

Result<void> Simulation::promote(size_t site) {
  SimulatedSite& heir = *sites_[site];
  // Beside an active site, a plain promotion would make both take writes.
  bool takes_over = pick(2) == 0;
  for (size_t other = 0; other < sites_.size(); ++other)
    takes_over = takes_over || (sites_[other]->is_active() && is_linked(site, other));
  const size_t old = reigns_.back().site;
  const bool is_planned = reign_of(old) == &reigns_.back() && is_linked(site, old);
  // The end of a rewinding needs a cut, which timers would make.
  if (heir.replicator().standing().is_rewinding && sites_[old]->is_up())
    std::ignore = sites_[old]->mount().volume().cut();
  const auto end = std::chrono::steady_clock::now() + 1s;
  const auto activation = heir.replicator().activate(
      takes_over, [end] { return std::chrono::steady_clock::now() > end; });
  tell(concat(heir.name(), takes_over ? " takes over" : " is promoted",
              activation ? "" : ": " + activation.error().message));
  if (!activation) return {};
  if (!activation->has_opened_term) return invalid("the promotion opened no term");
  ++coverage_.promotions;
  Reign reign{site, heir.replicator().standing().term};
  XLFS_TRY(record(reign));
  const std::string lost =
      first_difference(reigns_.back().states.back().second, reign.states.back().second);
  if (is_planned && damaged_keys_.empty() && !lost.empty())
    return invalid("a planned switch changed the tree: " + lost);
  reigns_.push_back(std::move(reign));
  return {};
}

// Either may fail, as on full drives. A snapshot may even appear after its failure, at a restart.
void Simulation::use_snapshots(Reign& reign) {
  SimulatedSite& site = *sites_[reign.site];
  const Snapshots all = site.store().snapshots();
  if (!all->empty() && pick(4) == 0) {
    const std::string name = (*all)[pick(all->size())].name;
    tell(concat(site.name(), " deletes the snapshot ", name,
                site.mount().snapshots().remove(name) ? "" : " (refused)"));
    return;
  }
  const std::string name = concat('s', snapshots_.size());
  snapshots_[name] = reign.states.back().second;
  const auto taken = site.mount().snapshots().create({name});
  tell(
      concat(site.name(), " takes the snapshot ", name, taken ? "" : ": " + taken.error().message));
}

Result<void> Simulation::step() {
  const size_t site = pick(sites_.size());
  const size_t other = pick(sites_.size());
  const size_t choice = pick(100);
  SimulatedSite& chosen = *sites_[site];
  Reign* reign = reign_of(site);
  if (reign == nullptr) reign = reign_of(reigns_.back().site);
  if (reign != nullptr) XLFS_TRY(check_unchanged(*reign));
  if (!chosen.is_up()) return choice < 30 ? start_site(site) : Result<void>();

  if (choice < 56 && reign != nullptr) return run_program(*reign);
  if (choice < 59 && reign != nullptr) {
    use_snapshots(*reign);
  } else if (choice < 62) {
    return check_snapshots(site);
  } else if (choice < 64) {
    fold(chosen);
  } else if (choice < 68) {
    // Gives replication a turn, whether or not it can finish.
    std::ignore = chosen.replicator().wait_for(chosen.store().last_batch(),
                                               std::chrono::steady_clock::now() + 50ms, {});
  } else if (choice < 74) {
    return check_past(site, sites_[other]->name(), Timestamp::max());
  } else if (choice < 80) {
    const Reign& then = reigns_[pick(reigns_.size())];
    const Timestamp time = then.states[pick(then.states.size())].first;
    return check_past(site, format_rfc3339(time), time);
  } else if (choice < 83 && reign != nullptr) {
    return check_own_past(*reign);
  } else if (choice < 90) {
    set_link(site, other, !is_linked(site, other));
  } else if (choice < 93) {
    end_site(site, static_cast<End>(pick(3)));
  } else if (choice < 97 && !chosen.is_active()) {
    return promote(site);
  } else if (choice == 97) {
    const bool is_full = pick(2) == 0;
    tell(chosen.name() + (is_full ? " is full" : " has room"));
    chosen.set_full(is_full);
  } else if (choice == 98 && pick(3) == 0) {
    return damage_a_key(site);
  } else if (choice == 99 && damaged_keys_.empty()) {
    return await_convergence(true);
  }
  return {};
}

// Ends the faults. Only a damaged key, and a group without an active site, need an operator.
Result<void> Simulation::mend_everything() {
  for (size_t site = 0; site < sites_.size(); ++site) {
    sites_[site]->set_full(false);
    for (size_t other = 0; other < site; ++other) set_link(site, other, true);
  }
  for (size_t site = 0; site < sites_.size(); ++site) {
    if (!sites_[site]->is_up()) XLFS_TRY(start_site(site));
  }
  SimulatedSite& primary = *sites_[reigns_.back().site];
  if (!primary.is_active()) {
    // A hand-over broke off. This undoes it.
    for (const auto& site : sites_) XLFS_TRY(site->mount().volume().cut());
    XLFS_TRY(primary.replicator().activate(false, {}));
    tell(primary.name() + " is made active again");
    reigns_.push_back({reigns_.back().site, primary.replicator().standing().term});
    XLFS_TRY(record(reigns_.back()));
  }
  for (const std::string& key : damaged_keys_) {
    tell("the damaged " + key + " is removed");
    for (const auto& site : sites_) {
      XLFS_TRY(site->mount().volume().cut());
      XLFS_TRY(site->mount().volume().discard_parked(""));
    }
    const auto lease = XLFS_TRY(primary.mount().volume().fence().lease({{TestSite::kBucket, key}}));
    XLFS_TRY(primary.mount().store().erase(TestSite::kBucket, key));
  }
  return damaged_keys_.empty() ? Result<void>() : record(reigns_.back());
}

Result<void> Simulation::run(int steps) {
  for (int i = 0; i < steps; ++i) XLFS_TRY(step());
  XLFS_TRY(mend_everything());
  XLFS_TRY(await_convergence(false));
  XLFS_TRY(check_unchanged(reigns_.back()));
  XLFS_TRY(await_snapshots());
  for (size_t site = 0; site < sites_.size(); ++site) {
    XLFS_TRY(check_snapshots(site));
    for (const auto& peer : sites_) XLFS_TRY(check_past(site, peer->name(), Timestamp::max()));
    for (const Reign& reign : reigns_) {
      const Timestamp time = reign.states[pick(reign.states.size())].first;
      XLFS_TRY(check_past(site, format_rfc3339(time), time));
    }
  }
  XLFS_TRY(check_nothing_is_gone());
  // Last of all, every site purges what it can.
  for (const auto& site : sites_)
    XLFS_TRY(purge(site->store(), Clock(), {TestSite::kBucket, "", true}, 0s));
  std::ignore = sites_[reigns_.back().site]->replicator().wait_for(
      sites_[reigns_.back().site]->store().last_batch(), std::chrono::steady_clock::now() + 2s, {});
  for (size_t site = 0; site < sites_.size(); ++site) XLFS_TRY(check_snapshots(site));
  return {};
}

}  // namespace xlfs

#include "peersync/replication/send/reconciler.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"
#include "peersync/replication/send/closed_directories.h"
#include "peersync/replication/send/round_limit.h"
#include "peersync/replication/send/transport.h"
#include "peersync/replication/wire/removed_buckets.h"

namespace xlfs {
namespace {

constexpr int kMaxLooks = 4;

class Reconciler {
 public:
  Reconciler(LinkContext& link, std::span<const Work> works, Pace pace)
      : link_(link), works_(works), pace_(pace), states_(works.size()) {}

  Reconciliation run() {
    const auto began = steady_now();
    each(true, [this](size_t i) { return send_bucket(works_[i].place.bucket); });
    send_closed_directories();
    send_versions();
    each(false, [this](size_t i) { return queue_removals(i); });
    ship();
    each(true, [this](size_t i) { return remove_bucket(i); });
    if (delivered_.count > 0 && !has_failed_) {
      link_.lag.count_round({delivered_, steady_now() - began});
    }
    for (State& state : states_) result_.verdicts.push_back(std::move(state.verdict));
    return std::move(result_);
  }

 private:
  struct State {
    Verdict verdict;
    // The key must be read again, because what was read is out of date.
    bool unread = true;
    std::vector<ObjectVersion> removals;
    std::optional<Timestamp> newest_unsent;
    // The stamps of the versions that the peer has.
    std::set<Timestamp> arrived;
  };

  void each(bool buckets, const std::function<Result<void>(size_t)>& step) {
    for (size_t i = 0; i < works_.size(); ++i) {
      if (works_[i].place.key.empty() != buckets) continue;
      const auto done = step(i);
      if (!done) fail(i, done.error());
    }
  }

  void fail(size_t i, const Error& error) {
    const Place& place = works_[i].place;
    Verdict& verdict = states_[i].verdict;
    has_failed_ = true;
    // Keep kTooSlow, so that the large version is sent. The slow lane will meet this failure too.
    if (verdict.kind != Verdict::Kind::kDone) return;
    verdict.kind = Verdict::Kind::kFailed;
    const bool is_identities = place.bucket == keys::kSystemBucket && place.key.empty();
    verdict.error =
        is_identities ? error.message : concat(place.bucket, '/', place.key, ": ", error.message);
  }

  // The gap from `from` until the next version that the peer has, or for ever if there is none.
  Gap gap_from(size_t i, Timestamp from) const {
    const Place& place = works_[i].place;
    const auto next = states_[i].arrived.upper_bound(from);
    return {concat(place.bucket, '/', place.key == keys::kBucketMarker ? "" : place.key), from,
            next == states_[i].arrived.end() ? Timestamp::max() : *next};
  }

  void note_lack(size_t i, const Gap& gap) {
    std::optional<Gap>& lacking = states_[i].verdict.lacking;
    lacking = {gap.path, std::min(gap.from, lacking.value_or(gap).from),
               std::max(gap.until, lacking.value_or(gap).until)};
  }

  Result<void> send_bucket(const std::string& name) {
    MetadataSender& sender = *link_.site.metadata_sender;
    if (name == keys::kSystemBucket) return sender.send_identities(*link_.client, is_xlfs_);
    const auto bucket = store_.bucket(name);
    if (bucket.is(ErrorCode::kNoSuchBucket)) return {};
    if (!bucket) return bucket.error();
    return sender.send_bucket(*link_.client, is_xlfs_, *bucket);
  }

  // Whether work that was set aside still needs this key's bytes, or anything in this bucket.
  bool is_needed(const Place& place) {
    const std::lock_guard lock(link_.mutex);
    return link_.progress.is_needed(place);
  }

  Result<void> remove_bucket(size_t i) {
    const Place& place = works_[i].place;
    if (!works_[i].all_removals || !store_.bucket(place.bucket).is(ErrorCode::kNoSuchBucket)) {
      return {};
    }
    bool waits = is_needed(place);
    for (size_t other = 0; other < works_.size(); ++other) {
      waits = waits || (works_[other].place.bucket == place.bucket &&
                        states_[other].verdict.kind != Verdict::Kind::kDone);
    }
    if (waits) return Error(ErrorCode::kBusy, "its removal waits for that of its versions");
    link_.lag.forget_bucket(place.bucket);
    auto removed = link_.client->remove_bucket(place.bucket);
    if (!removed.is(ErrorCode::kNotEmpty)) return removed;
    link_.site.logger.warn("the bucket ", place.bucket,
                           " was removed here but still holds data on a peer, so it stays");
    const auto made = restore_removed_bucket(store_, place.bucket, link_.site.clock.now());
    if (made || made.is(ErrorCode::kExists)) return {};
    return made.error();
  }

  // A peer shows a directory without a marker as open to all, so the marker of a closed directory
  // is sent before anything in that directory.
  void send_closed_directories() {
    for (const std::vector<Work>& level : closed_directories_above(link_, works_)) {
      std::vector<Work> ready;
      std::copy_if(level.begin(), level.end(), std::back_inserter(ready),
                   [this](const Work& work) { return unsent_above(work.place) == nullptr; });
      Reconciler markers(link_, ready, Pace::kQuick);
      markers.send_versions();
      for (size_t i = 0; i < ready.size(); ++i) {
        const Verdict& verdict = markers.states_[i].verdict;
        if (verdict.kind != Verdict::Kind::kDone)
          unsent_directories_[ready[i].place] = verdict.error;
      }
    }
  }

  // Why a directory above this place has not been sent. Null if all have.
  const std::string* unsent_above(const Place& place) const {
    if (unsent_directories_.empty()) return nullptr;
    for (const Place& above : directories_above(place)) {
      const auto found = unsent_directories_.find(above);
      if (found != unsent_directories_.end()) return &found->second;
    }
    return nullptr;
  }

  void send_versions() {
    for (int look = 0; look < kMaxLooks; ++look) {
      // MinIO keeps nothing of a removed directory, so the removal is sent after the keys in it.
      for (const bool goes_last : {false, true}) {
        each(false, [&](size_t i) {
          const Work& work = works_[i];
          const bool is_last = !is_xlfs_ && work.place.key.ends_with('/') && !work.removals.empty();
          Result<void> queued =
              states_[i].unread && is_last == goes_last ? queue_versions(i) : Result<void>();
          if (!queued) note_lack(i, {gap_from(i, {}).path});
          return queued;
        });
        ship();
      }
    }
    for (size_t i = 0; i < works_.size(); ++i) {
      if (states_[i].unread && !works_[i].place.key.empty()) {
        states_[i].removals.clear();
        fail(i, {ErrorCode::kBusy, "it changes faster than it can be sent"});
        note_lack(i, {gap_from(i, {}).path});
      }
      for (const std::string& key : states_[i].verdict.sources) {
        sources_.insert({works_[i].place.bucket, key});
      }
    }
  }

  Result<void> queue_versions(size_t i) {
    const Work& work = works_[i];
    State& state = states_[i] = {.verdict = {.given_up = std::move(states_[i].verdict.given_up)},
                                 .unread = false};
    if (!link_.site.sends(work.place)) return {};
    if (link_.site.terms.awaits_verdicts())
      return Error(ErrorCode::kBusy, "it waits for the promoted site's verdict");
    if (const std::string* why = unsent_above(work.place)) {
      return Error(ErrorCode::kBusy, "it waits for the permissions of ", *why);
    }
    auto read = store_.entries(work.place.bucket, work.place.key);
    if (!read && !read.is(ErrorCode::kNoSuchBucket)) return read.error();
    std::vector<ObjectVersion> history = read ? read.take() : std::vector<ObjectVersion>();
    const bool is_wanted = is_for_peer(link_, work.place);

    const auto current = std::ranges::find_if_not(
        history, [](const auto& entry) { return marks::is_hidden(entry); });
    for (const ObjectVersion& version : history) {
      const auto made_in = batch_at(store_.deployment_id(), version);
      if (made_in && !is_shadow(work.place.key) && !link_.site.terms.is_judged(version, *made_in)) {
        return Error(ErrorCode::kBusy, "it waits for the promoted site's verdict");
      }
    }
    // A removal that is passed on must not reach a third site before what replaced the version.
    const auto is_passed_on = [&](const ObjectVersion& entry) {
      return marks::is_replica(entry) && work.removals.contains(entry.id);
    };
    const bool resends_current = is_xlfs_ && std::any_of(current, history.end(), is_passed_on);
    std::map<VersionId, Timestamp> vanished = work.removals;
    std::set<PartId> earlier_parts;
    const auto has_content = [](const ObjectVersion& entry) { return !entry.content.is_nil(); };
    const auto known = std::ranges::any_of(history, has_content)
                           ? std::make_shared<std::vector<KnownVersion>>()
                           : nullptr;
    for (auto version = history.rbegin(); version != history.rend(); ++version) {
      vanished.erase(version->id);
      bool shares_parts = version->system.contains(keys::kSource);
      for (const PartInfo& part : version->parts) {
        shares_parts = !earlier_parts.insert(part.id).second || shares_parts;
      }
      const bool is_owed = link_.pending_marks.is_owed(work.place, *version);
      if (!marks::is_hidden(*version)) {
        const bool is_current = &*version == &*current;
        const std::string_view mark = link_.pending_marks.status(work.place, *version);
        if (!is_owed && mark != marks::kDiscarded) state.arrived.insert(version->stamp);
        const bool is_resent = work.resent.contains(version->id) ||
                               (is_current && resends_current && mark == marks::kReplica);
        if (known && mark != marks::kDiscarded && version->size_bytes > 0)
          known->push_back({version->id, version->stamp, content_of(*version)});
        if (!is_wanted || (!is_owed && !is_resent)) continue;
        XLFS_TRY(queue_earlier_states(i, *version));
        Shipment& shipment = queue(i, std::move(*version), false, shares_parts);
        shipment.is_resent = !is_owed && mark != marks::kDiscarded;
        shipment.is_current = is_current;
        if (has_content(shipment.version)) shipment.known = known;
      } else if (!is_owed) {
        continue;
      } else if (!is_wanted) {
        link_.pending_marks.record(work.place, *version, true);
      } else if (work.all_removals || work.removals.contains(version->id)) {
        state.removals.push_back(*version);
      } else {
        result_.superseded = true;
      }
    }
    // Hidden entries go with their bucket, and then only the log knows what was removed.
    const auto bucket = vanished.empty() ? BucketInfo() : store_.bucket(work.place.bucket);
    for (const auto& [id, stamp] : vanished) {
      if (is_wanted && (!bucket || bucket->created_at > stamp)) {
        ObjectVersion& removal = state.removals.emplace_back(ObjectVersion{id, stamp});
        set_time(removal.system, keys::kRemovedAt, work.since);
        set_term(removal.system, keys::kRemovedInTerm, link_.site.terms.standing().writes_in);
      }
    }
    if (shipments_.size() >= most_shipments_) ship();
    return {};
  }

  // A directory's marker is overwritten in place. To show the past, the peer needs each state in
  // which the directory appeared, went or changed its permissions, and its state at each cut and
  // snapshot.
  Result<void> queue_earlier_states(size_t i, const ObjectVersion& marker) {
    const Work& work = works_[i];
    if (!is_xlfs_ || !work.place.key.ends_with('/') || is_shadow(work.place.key)) return {};
    std::set<BatchId> cuts;
    if (const auto latest = link_.site.cuts.latest()) cuts.insert(latest->batch);
    std::unique_lock lock(link_.mutex);
    if (link_.progress.target) cuts.insert(link_.progress.target->batch);
    const bool sends_all = link_.progress.has_unnamed() || work.resent.contains(marker.id);
    // A change that was parked is behind what counts as delivered.
    const BatchId delivered =
        std::min(link_.progress.delivered(),
                 BatchId{std::max<uint64_t>(static_cast<uint64_t>(work.batch), 1) - 1});
    lock.unlock();
    const Snapshots snapshots = store_.snapshots();
    const StateCheck is_needed = needed_by(snapshots, work.place.bucket, work.place.key);

    const auto states = XLFS_TRY(store_.versions(work.place.bucket, work.place.key));
    const auto made_in = [this](const ObjectVersion& state) {
      return batch_at(store_.deployment_id(), state);
    };
    const auto essence = [](const ObjectVersion& state) {
      return std::pair(state.delete_marker, value_of(state.system, kAttributesStampKey));
    };
    // A site that has been replaced may never deliver its own states, which a snapshot may need.
    const auto last_sent = std::ranges::find_if(states, [&](const ObjectVersion& state) {
      return made_in(state).value_or(kNoBatch) <= delivered;
    });
    for (size_t n = states.size(); n-- > 1;) {
      const ObjectVersion& state = states[n];
      // The peer would take it for an ordinary state, and show it in every later snapshot.
      if (is_stranded_state(state)) continue;
      const bool is_passed_on = states.begin() + n < last_sent &&
                                term_in(state.system) < term_in(marker.system) &&
                                is_needed(states, n);
      if (state.stamp >= marker.stamp ||
          (!sends_all && !is_passed_on && made_in(state) <= delivered))
        continue;
      const auto cut = cuts.lower_bound(made_in(state).value_or(kNoBatch));
      const bool is_at_cut = cut != cuts.end() && *cut < made_in(states[n - 1]).value_or(kNoBatch);
      if (is_at_cut || is_needed(states, n) || n + 1 == states.size() ||
          essence(state) != essence(states[n + 1]))
        queue(i, state, false, false).is_resent = true;
    }
    return {};
  }

  Result<void> queue_removals(size_t i) {
    State& state = states_[i];
    if (state.removals.empty() || state.verdict.kind == Verdict::Kind::kTooSlow) return {};
    if (sources_.contains(works_[i].place) || is_needed(works_[i].place)) {
      if (pace_ == Pace::kPatient) {
        return Error(ErrorCode::kBusy, "its removal waits for the file's new name to arrive");
      }
      state.verdict.kind = Verdict::Kind::kTooSlow;
      return {};
    }
    for (const ObjectVersion& version : state.removals) {
      if (state.newest_unsent < version.stamp) queue(i, version, true, false);
    }
    if (shipments_.size() >= most_shipments_) ship();
    return {};
  }

  Shipment& queue(size_t i, ObjectVersion version, bool is_removal, bool shares_parts) {
    const Place& place = works_[i].place;
    owners_.push_back(i);
    return shipments_.emplace_back(Shipment{place.bucket, place.key, std::move(version), is_removal,
                                            shares_parts, false, false, standing_});
  }

  void ship() {
    if (shipments_.empty()) return;
    (is_xlfs_ ? ship_to_xlfs : ship_to_minio)(link_, shipments_, pace_);
    for (size_t n = 0; n < shipments_.size(); ++n) {
      const Shipment& shipment = shipments_[n];
      if (shipment.outcome == Shipment::Outcome::kDelivered && !shipment.is_removal)
        states_[owners_[n]].arrived.insert(shipment.version.stamp);
    }
    for (size_t n = 0; n < shipments_.size(); ++n) take_outcome(owners_[n], shipments_[n]);
    shipments_.clear();
    owners_.clear();
  }

  // A new version's stamp is the time of its write, so its lag includes the wait in the journal.
  // The stamp of an edited or removed version does not say when that happened.
  std::optional<Timestamp> written_at(const Work& work, const Shipment& shipment) const {
    if (work.batch == BatchId{} || work.batch == kNoBatch) return std::nullopt;
    const auto made_in = batch_at(store_.deployment_id(), shipment.version);
    if (shipment.is_removal || made_in < work.batch) return work.since;
    // A peer's fast clock may have pushed the stamp ahead.
    return made_in == work.batch ? std::min(work.since, shipment.version.stamp)
                                 : shipment.version.stamp;
  }

  // Also true if the key cannot be read.
  bool is_in_snapshot(const Shipment& shipment) {
    const auto entries = store_.entries(shipment.bucket, shipment.key);
    const auto holders = entries ? holders_of_entry(store_, store_.snapshots(), shipment.bucket,
                                                    shipment.key, *entries, shipment.version.id)
                                 : entries.error();
    return !holders || !holders->empty();
  }

  void take_outcome(size_t i, const Shipment& shipment) {
    using Outcome = Shipment::Outcome;
    State& state = states_[i];
    const bool no_bucket =
        shipment.outcome == Outcome::kFailed && shipment.error.code == ErrorCode::kNoSuchBucket;
    if (shipment.outcome == Outcome::kDelivered || (no_bucket && shipment.is_removal)) {
      link_.traffic.count_delivery();
      if (shipment.is_resent) return;
      link_.pending_marks.record(works_[i].place, shipment.version, true);
      const uint64_t size_bytes = shipment.is_removal ? 0 : bytes_to_send(shipment.version);
      link_.lag.count_arrival(shipment.bucket, size_bytes, written_at(works_[i], shipment));
      delivered_ += {1, size_bytes};
      return;
    }
    if (shipment.outcome == Outcome::kVanished || (no_bucket && revive_bucket(shipment.bucket))) {
      state.unread = true;
      return;
    }
    if (!shipment.is_removal) {
      const Metadata& system = shipment.version.system;
      Gap gap = gap_from(i, shipment.version.stamp);
      // The checkpoints that this version replaces may never have been sent.
      gap.from = std::min(gap.from, time_in(system, keys::kOpenSince).value_or(gap.from));
      if (shipment.outcome == Outcome::kFailed && shipment.error.code == ErrorCode::kTooLarge &&
          gap.until != Timestamp::max() && !is_in_snapshot(shipment)) {
        link_.site.logger.warn(
            "the peer ", link_.peer.name, " has no room for an old version of ", gap.path,
            ", which is no longer owed; `xlfs peer resync` would offer it again");
        link_.pending_marks.discard(works_[i].place, shipment.version);
        state.verdict.given_up.push_back(std::move(gap));
        return;
      }
      note_lack(i, gap);
    }
    state.newest_unsent = std::max(state.newest_unsent, std::optional(shipment.version.stamp));
    const std::string_view source = value_of(shipment.version.system, keys::kSource);
    if (!shipment.is_removal && !source.empty()) {
      state.verdict.sources.emplace(source.substr(source.find(' ') + 1));
    }
    if (shipment.outcome == Outcome::kTooSlow) {
      state.verdict.kind = Verdict::Kind::kTooSlow;
      return;
    }
    fail(i, shipment.error);
    // A version that the peer missed only by being away stays PENDING.
    if (shipment.error.code != ErrorCode::kUnavailable && !shipment.is_resent) {
      link_.pending_marks.record(works_[i].place, shipment.version, false);
    }
  }

  // Makes the bucket again on a peer that lacks it. It is dated now, so that it outranks MinIO's
  // record of its removal.
  bool revive_bucket(const std::string& bucket) {
    const auto [entry, is_new] = revived_.try_emplace(bucket);
    if (!is_new) return entry->second;
    auto found = store_.bucket(bucket);
    if (found) found->created_at = link_.site.clock.now();
    entry->second = !found || (link_.client->make_bucket(*found) && send_bucket(bucket));
    return entry->second;
  }

  LinkContext& link_;
  LocalStore& store_ = link_.site.store;
  const bool is_xlfs_ = link_.is_xlfs;
  const SiteStanding standing_ = link_.site.terms.standing();
  const std::span<const Work> works_;
  const Pace pace_;
  const size_t most_shipments_ = RoundLimit(link_).most_changes();
  // One for each work.
  std::vector<State> states_;
  std::vector<Shipment> shipments_;
  // For each shipment, the index of its work.
  std::vector<size_t> owners_;
  std::set<Place> sources_;
  std::map<Place, std::string> unsent_directories_;
  std::map<std::string, bool> revived_;
  Tally delivered_;
  bool has_failed_ = false;
  Reconciliation result_;
};

}  // namespace

Reconciliation reconcile(LinkContext& link, std::span<const Work> works, Pace pace) {
  return Reconciler(link, works, pace).run();
}

}  // namespace xlfs

#include "peersync/replication/reconciler.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/meta/replication_marks.h"
#include "engine/metadata_keys.h"

namespace xlfs {
namespace {

constexpr size_t kShipmentsAtOnce = 512;
constexpr int kMaxLooks = 4;

class Reconciler {
 public:
  Reconciler(const PeerContext& peer, std::span<const Work> works, bool is_xlfs, Pace pace)
      : peer_(peer), works_(works), is_xlfs_(is_xlfs), pace_(pace), states_(works.size()) {}

  Reconciliation run() {
    each(true, [this](size_t i) { return make_bucket(works_[i].place.bucket); });
    send_versions();
    each(false, [this](size_t i) { return queue_removals(i); });
    ship();
    each(true, [this](size_t i) { return remove_bucket(i); });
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
  };

  void each(bool buckets, const std::function<Result<void>(size_t)>& step) {
    for (size_t i = 0; i < works_.size(); ++i) {
      if (works_[i].place.key.empty() != buckets) continue;
      if (const auto done = step(i); !done) fail(i, done.error());
    }
  }

  void fail(size_t i, const Error& error) {
    const Place& place = works_[i].place;
    Verdict& verdict = states_[i].verdict;
    // The slow lane will meet the same failure, and must not lose the slow version over it.
    if (verdict.kind != Verdict::Kind::kDone) return;
    verdict.kind = Verdict::Kind::kFailed;
    verdict.error = concat(place.bucket, '/', place.key, ": ", error.message);
  }

  Result<void> make_bucket(const std::string& name) {
    const auto bucket = peer_.store.bucket(name);
    if (bucket.is(ErrorCode::kNoSuchBucket)) return {};
    if (!bucket) return bucket.error();
    return peer_.client.make_bucket(name, bucket->created_at);
  }

  Result<void> remove_bucket(size_t i) {
    const Place& place = works_[i].place;
    if (!works_[i].all_removals || !peer_.store.bucket(place.bucket).is(ErrorCode::kNoSuchBucket)) {
      return {};
    }
    bool waits = peer_.is_needed(place);
    for (size_t other = 0; other < works_.size(); ++other) {
      waits = waits || (works_[other].place.bucket == place.bucket &&
                        states_[other].verdict.kind != Verdict::Kind::kDone);
    }
    if (waits) return Error{ErrorCode::kBusy, "its removal waits for that of its versions"};
    auto removed = peer_.client.remove_bucket(place.bucket);
    if (!removed.is(ErrorCode::kNotEmpty)) return removed;
    peer_.logger.warn(concat("the bucket ", place.bucket,
                             " was removed here but still holds data on a peer, so it stays"));
    const auto made =
        peer_.store.commit({Writer::kPeer, {MakeBucket{place.bucket, peer_.clock.now()}}});
    if (made || made.is(ErrorCode::kExists)) return {};
    return made.error();
  }

  void send_versions() {
    for (int look = 0; look < kMaxLooks; ++look) {
      each(false,
           [this](size_t i) { return states_[i].unread ? queue_versions(i) : Result<void>(); });
      ship();
    }
    for (size_t i = 0; i < works_.size(); ++i) {
      if (states_[i].unread && !works_[i].place.key.empty()) {
        states_[i].removals.clear();
        fail(i, {ErrorCode::kBusy, "it changes faster than it can be sent"});
      }
      for (const std::string& key : states_[i].verdict.sources) {
        sources_.insert({works_[i].place.bucket, key});
      }
    }
  }

  Result<void> queue_versions(size_t i) {
    const Work& work = works_[i];
    State& state = states_[i] = {.unread = false};
    auto read = peer_.store.entries(work.place.bucket, work.place.key);
    if (!read && !read.is(ErrorCode::kNoSuchBucket)) return read.error();
    const std::vector<ObjectVersion> history = read ? read.take() : std::vector<ObjectVersion>();
    const bool is_for_peer = is_xlfs_ || !work.place.key.starts_with(keys::kRecordPrefix);

    std::map<VersionId, Timestamp> vanished = work.removals;
    std::set<PartId> earlier_parts;
    for (auto version = history.rbegin(); version != history.rend(); ++version) {
      vanished.erase(version->id);
      bool shares_parts = version->system.contains(keys::kSource);
      for (const PartInfo& part : version->parts) {
        shares_parts = !earlier_parts.insert(part.id).second || shares_parts;
      }
      if (!peer_.receipts.is_owed(work.place, *version)) continue;
      if (!marks::is_hidden(*version)) {
        if (is_for_peer) queue(i, *version, false, shares_parts);
      } else if (!is_for_peer) {
        peer_.receipts.record(work.place, *version, true);
      } else if (work.all_removals || work.removals.contains(version->id)) {
        state.removals.push_back(*version);
      } else {
        result_.superseded = true;
      }
    }
    // Hidden entries go with their bucket, and then only the log knows what was removed.
    const auto bucket = vanished.empty() ? BucketInfo() : peer_.store.bucket(work.place.bucket);
    for (const auto& [id, stamp] : vanished) {
      if (is_for_peer && (!bucket || bucket->created_at > stamp))
        state.removals.push_back({id, stamp});
    }
    if (shipments_.size() >= kShipmentsAtOnce) ship();
    return {};
  }

  Result<void> queue_removals(size_t i) {
    State& state = states_[i];
    if (state.removals.empty() || state.verdict.kind == Verdict::Kind::kTooSlow) return {};
    if (sources_.contains(works_[i].place) || peer_.is_needed(works_[i].place)) {
      if (pace_ == Pace::kPatient) {
        return Error{ErrorCode::kBusy, "its removal waits for the file's new name to arrive"};
      }
      state.verdict.kind = Verdict::Kind::kTooSlow;
      return {};
    }
    for (const ObjectVersion& version : state.removals) {
      if (state.newest_unsent < version.stamp) queue(i, version, true, false);
    }
    if (shipments_.size() >= kShipmentsAtOnce) ship();
    return {};
  }

  void queue(size_t i, const ObjectVersion& version, bool is_removal, bool shares_parts) {
    const Place& place = works_[i].place;
    shipments_.push_back({place.bucket, place.key, version, is_removal, shares_parts});
    owners_.push_back(i);
  }

  void ship() {
    if (shipments_.empty()) return;
    (is_xlfs_ ? ship_to_xlfs : ship_to_minio)(peer_.store, peer_.client, shipments_, pace_);
    for (size_t n = 0; n < shipments_.size(); ++n) take_fate(owners_[n], shipments_[n]);
    shipments_.clear();
    owners_.clear();
  }

  void take_fate(size_t i, const Shipment& shipment) {
    using Fate = Shipment::Fate;
    State& state = states_[i];
    const bool no_bucket =
        shipment.fate == Fate::kFailed && shipment.error.code == ErrorCode::kNoSuchBucket;
    if (shipment.fate == Fate::kDelivered || (no_bucket && shipment.is_removal)) {
      peer_.receipts.record(works_[i].place, shipment.version, true);
      ++peer_.sent_count;
      return;
    }
    if (shipment.fate == Fate::kVanished || (no_bucket && revive_bucket(shipment.bucket))) {
      state.unread = true;
      return;
    }
    state.newest_unsent = std::max(state.newest_unsent, std::optional(shipment.version.stamp));
    const std::string_view source = value_of(shipment.version.system, keys::kSource);
    if (!shipment.is_removal && !source.empty()) {
      state.verdict.sources.emplace(source.substr(source.find(' ') + 1));
    }
    if (shipment.fate == Fate::kTooSlow) {
      state.verdict.kind = Verdict::Kind::kTooSlow;
      return;
    }
    fail(i, shipment.error);
    // What a peer missed by being away stays PENDING.
    if (shipment.error.code != ErrorCode::kUnavailable) {
      peer_.receipts.record(works_[i].place, shipment.version, false);
    }
  }

  // The bucket is dated now, so that it outranks the record of its removal that MinIO keeps.
  bool revive_bucket(const std::string& bucket) {
    const auto [entry, is_new] = revived_.try_emplace(bucket);
    if (is_new) {
      entry->second =
          !peer_.store.bucket(bucket) || peer_.client.make_bucket(bucket, peer_.clock.now()).ok();
    }
    return entry->second;
  }

  const PeerContext& peer_;
  const std::span<const Work> works_;
  const bool is_xlfs_;
  const Pace pace_;
  // One for each work.
  std::vector<State> states_;
  std::vector<Shipment> shipments_;
  // For each shipment, the index of its work.
  std::vector<size_t> owners_;
  std::set<Place> sources_;
  std::map<std::string, bool> revived_;
  Reconciliation result_;
};

}  // namespace

Reconciliation reconcile(const PeerContext& peer, std::span<const Work> works, bool is_xlfs,
                         Pace pace) {
  return Reconciler(peer, works, is_xlfs, pace).run();
}

}  // namespace xlfs

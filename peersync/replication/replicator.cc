#include "peersync/replication/replicator.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/sleep.h"
#include "engine/meta/replication_marks.h"
#include "peersync/replication/receive/checkpoint_keeper.h"
#include "peersync/replication/receive/inbound_lists.h"
#include "peersync/replication/receive/receiver.h"
#include "peersync/replication/receive/rewinder.h"
#include "peersync/replication/role_changes.h"
#include "peersync/replication/send/cut_waiters.h"
#include "peersync/replication/send/owed_list.h"
#include "peersync/replication/send/peer_link.h"
#include "peersync/replication/wire/bucket_removal.h"
#include "peersync/replication/wire/pairing.h"
#include "peersync/replication/wire/settings.h"

namespace xlfs {
namespace {

constexpr auto kTidyEvery = 500ms;
constexpr auto kSnapshotPatience = 30s;
// How long a received part waits for its version after the peer last mentioned it.
constexpr auto kPartPatience = 30min;

Error still_owed(const PeerStatus& peer) {
  const char* offline = peer.online ? "" : " is offline and";
  const char* owed =
      peer.walking ? " has not had its full copy, and is still owed at least " : " is still owed ";
  const std::string end = peer.last_error.empty() ? " changes" : " changes: " + peer.last_error;
  return Error(ErrorCode::kTimedOut, "the peer ", peer.name, offline, owed, peer.owed_count, end);
}

class SiteReplicator : public Replicator, private ChangeListener {
 public:
  SiteReplicator(LocalStore& store, RoleGuard& role, std::chrono::milliseconds outage_wait,
                 const Clock& clock, const Logger& logger)
      : site_{store,
              clock,
              logger,
              {store, role, clock, logger},
              outage_wait,
              [this] { waiters_.wake(); },
              [this] { return inbound_.sources(); }},
        inbound_(store, clock, logger),
        checkpoints_(store, clock, logger) {
    store.add_listener(*this);
  }

  ~SiteReplicator() override {
    SiteReplicator::stop();
    // The mount settles for the last time after stop(), and may retire checkpoints then.
    checkpoints_.save();
    site_.store.remove_listener(*this);
  }

  Result<void> load() override {
    // The secrets cannot be read without the master key, but the files are still worth serving.
    if (const auto loaded = site_.secrets.load(); !loaded)
      site_.logger.error("replication is stopped: ", loaded.error().message);
    return site_.terms.load();
  }

  Result<void> add_settings(ServerConfig& config) override {
    return add_replication_settings(config, site_.settings);
  }
  void set_metadata_sender(MetadataSender& metadata_sender) override {
    site_.metadata_sender = &metadata_sender;
  }
  void set_filter(std::function<bool(std::string_view)> sends) override {
    site_.filter = std::move(sends);
  }
  void set_deletion_check(DeletionCheck check) override { site_.deletion_check = std::move(check); }
  void set_exemption(std::function<bool(std::string_view)> is_exempt) override {
    site_.exemption = std::move(is_exempt);
  }
  bool sends(std::string_view bucket) override { return !site_.filter || site_.filter(bucket); }

  void set_peers(std::span<const Peer> peers, const std::string& secret) override {
    const Links old = links();
    std::set<Uuid> ids;
    for (const Peer& peer : peers) ids.insert(peer.id);
    site_.store.set_peers({ids.begin(), ids.end()});
    inbound_.set_peers(peers);

    Links next;
    Links added;
    for (const Peer& peer : peers) {
      std::shared_ptr<PeerLink> link = find(peer.id);
      if (!link || !link->serves(peer, secret)) {
        if (link) link->stop();
        link = added.emplace_back(std::make_shared<PeerLink>(site_, peer, secret));
      }
      link->adjust(peer, ids);
      next.push_back(std::move(link));
    }
    for (const auto& link : old) {
      if (!ids.contains(link->id())) link->stop();
    }
    {
      const std::lock_guard lock(mutex_);
      links_ = std::move(next);
      group_secret_ = secret;
    }
    release_log();
    if (!started_ || stopped_) return;
    for (const auto& link : added) link->start();
  }

  Result<void> forget(const Uuid& peer) override {
    XLFS_TRY(site_.secrets.forget(peer));
    return PeerLink::forget(site_, peer);
  }

  Result<void> prepare_to_join() override { return site_.terms.release(); }
  Result<void> keep_secrets_of(const std::set<Uuid>& sites) override {
    return site_.secrets.forget_all_but(sites);
  }

  std::shared_ptr<PeerClient> connect(const Peer& site) override {
    const bool has_paired = !site_.secrets.secret_for(site.id).empty();
    return std::make_shared<PeerClient>(site_.caller(), http::Endpoint{.url = site.url}, site.id,
                                        group_secret(), has_paired);
  }

  bool may_have_minio_peer() override {
    return std::ranges::any_of(links(), [](auto& link) { return !link->context().is_xlfs; });
  }

  SiteStanding standing() override { return site_.terms.standing(); }
  std::string rewind_error() override { return rewinder_ ? rewinder_->error() : ""; }
  void ask_for_term() override { roles_.ask_for_term(); }
  Result<Activation> activate(bool takes_over, const Cancelled& cancelled) override {
    return roles_.activate(takes_over, cancelled);
  }

  Result<void> step_down() override {
    XLFS_TRY(site_.terms.step_down());
    for (const auto& link : links()) link->announce();
    return {};
  }

  std::vector<ParkedChange> parked() override {
    std::vector<ParkedChange> all;
    for (const auto& link : links()) std::ranges::move(link->parked(), std::back_inserter(all));
    return all;
  }

  void retry_parked(const ParkedChange& change) override {
    for (const auto& link : links()) link->sender().requeue({change.bucket, change.key}, {});
  }

  Result<void> discard_parked(const ParkedChange& change) override {
    for (const auto& link : links()) {
      if (link->context().peer.name == change.peer)
        XLFS_TRY(link->discard({change.bucket, change.key}));
    }
    return {};
  }

  void start(Gateway& gateway, Fence& fence, MountProbe mount) override {
    const auto find_link = [this](const Uuid& peer) { return find(peer); };
    receiver_.emplace(Receiver::Wiring{site_, fence, inbound_, past_, checkpoints_, find_link});
    receiver_->add_routes(gateway);
    add_pairing_routes(gateway, site_.store.deployment_id(), site_.secrets,
                       [this](const Uuid& peer) { return find(peer) ? group_secret() : ""; });
    roles_.add_routes(gateway);
    site_.cuts.start(std::move(mount));
    rewinder_.emplace(site_, fence, [this] { return links(); });
    started_ = true;
    for (const auto& link : links()) link->start();
    tidier_ = std::jthread([this](const std::stop_token& stop) { keep_tidy(stop); });
  }

  void stop() override {
    if (stopped_.exchange(true)) return;
    tidier_ = {};
    for (const auto& link : links()) link->context().client->cancel();
    rewinder_.reset();
    waiters_.stop();
    for (const auto& link : links()) link->stop();
    site_.cuts.stop();
    if (started_) inbound_.save();
    if (receiver_) receiver_->drop_waiting(0s);
  }

  std::vector<PeerStatus> statuses() override {
    std::vector<PeerStatus> all;
    const Links current = links();
    if (current.empty()) return all;
    const CutTracker::View cuts = site_.cuts.refresh();
    for (const auto& link : current) all.push_back(link->status(cuts));
    std::ranges::sort(all, {}, &PeerStatus::name);
    return all;
  }

  Result<void> wait_for(BatchId batch, Deadline deadline, const Cancelled& cancelled) override {
    const auto wait = [&](PeerLink& link, BatchId target) -> Result<void> {
      const SteadyTime end = deadline.value_or(SteadyTime::max());
      while (!link.wait_for(target, std::min(end, steady_now() + kCancelPoll))) {
        if (steady_now() >= end) return still_owed(link.status(site_.cuts.refresh()));
        if (stopped_ || find(link.id()).get() != &link || (cancelled && cancelled())) {
          return Error(ErrorCode::kUnavailable, "the wait for the peers was interrupted");
        }
      }
      return {};
    };
    for (const auto& link : links()) {
      XLFS_TRY(wait(*link, batch));
      XLFS_TRY(wait(*link, link->superseded_until()));
      // Wait for the watermark too, so that the peer's view of this site's last cut has the batch.
      const auto cut = site_.cuts.refresh().latest;
      if (cut) link->await_watermark(std::min(cut->batch, batch), deadline, cancelled);
    }
    for (const auto& link : links()) XLFS_TRY(await_snapshots(*link, deadline, cancelled));
    return {};
  }

  Result<void> confirm_write(BatchId batch, std::string_view bucket, std::string_view key,
                             const Cancelled& cancelled) override {
    const Place scope{std::string(bucket), std::string(key)};
    for (const auto& link : links()) XLFS_TRY(link->confirm_write(batch, scope, cancelled));
    return {};
  }

  bool fsync_waits() override { return std::ranges::any_of(links(), &PeerLink::is_waited_for); }

  void confirm_cut(CutWait wait) override {
    // The watermark passes over batches that hold nothing for a peer.
    wait.cut = std::min(wait.cut, site_.cuts.refresh().last_change);
    for (const auto& link : links()) link->hurry(wait.cut);
    waiters_.add(std::move(wait));
  }

  std::string_view replication_state(std::string_view bucket, std::string_view key,
                                     const ObjectVersion& version) override {
    const Place place{std::string(bucket), std::string(key)};
    std::string_view worst;
    for (const auto& link : links()) {
      const std::string_view state = link->context().pending_marks.status(place, version);
      if (state == marks::kFailed || state == marks::kDiscarded) return marks::kFailed;
      if (worst != marks::kPending) worst = state;
    }
    // A replica shows as REPLICA, even while a later edit of it is owed.
    return !worst.empty() && marks::is_replica(version) ? marks::kReplica : worst;
  }

  Result<SharpMoment> cut_of(std::string_view peer_name, std::optional<Moment> earlier) override {
    return past_.cut_of(peer_name, earlier);
  }
  Result<SharpMoment> moment_at(Timestamp time) override { return past_.moment_at(time); }
  bool has_peers() override { return !links().empty(); }
  TermId writing_term() override { return site_.terms.standing().writes_in; }

  Result<void> date_snapshot(Snapshot& snapshot,
                             const std::function<Result<void>()>& store) override {
    return site_.snapshots.date(snapshot, store);
  }

  std::vector<std::string> peers_with(const Snapshot& snapshot) override {
    std::vector<std::string> names;
    for (const auto& link : links()) {
      if (site_.snapshots.is_whole_on(link->id(), snapshot.id))
        names.push_back(link->context().peer.name);
    }
    return names;
  }

  void retire(std::vector<RetiredCheckpoint> checkpoints) override {
    checkpoints_.add(std::move(checkpoints));
  }

  void write_marks() override {
    for (const auto& link : links()) link->context().pending_marks.write_all();
  }

  void requeue(std::string_view bucket, std::string_view key) override {
    if (const auto versions = site_.store.entries(bucket, key)) visit(bucket, key, *versions);
  }

  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override {
    if (bucket == keys::kSystemBucket) return;
    for (const auto& link : links()) {
      link->sender().requeue({std::string(bucket), std::string(key)}, versions);
    }
  }

  void retry_now(const Uuid& peer) override {
    if (const auto link = find(peer)) link->retry_all_now();
  }
  Result<ResyncStatus> start_resync(const Uuid& peer) override {
    return XLFS_TRY(link_to(peer))->start_resync();
  }
  Result<ResyncStatus> cancel_resync(const Uuid& peer) override {
    return XLFS_TRY(link_to(peer))->cancel_resync();
  }

  Result<void> list_owed(const Uuid& peer, const OwedVisitor& visit) override {
    const auto link = XLFS_TRY(link_to(peer));
    return xlfs::list_owed(link->context(), visit);
  }
  std::vector<InboundSource> sources() override { return inbound_.sources(); }
  Result<void> list_inbound(const Uuid& source, const OwedVisitor& visit) override {
    return inbound_.list(source, visit);
  }
  Result<Tally> count_inbound(const Uuid& source) override { return inbound_.count(source); }
  Result<void> forget_source(const Uuid& source) override { return inbound_.forget(source); }
  Tally received() override { return receiver_ ? receiver_->received() : Tally(); }
  WriteVolume written() override { return writes_.volume(); }

  std::shared_ptr<PeerClient> client_of(const Uuid& peer) override {
    const auto link = find(peer);
    return link ? link->context().client : nullptr;
  }

  std::vector<std::shared_ptr<PeerClient>> proxy_peers() override {
    std::vector<std::shared_ptr<PeerClient>> clients;
    for (const auto& link : links()) {
      LinkContext& context = link->context();
      if (site_.settings.proxies && context.online) clients.push_back(context.client);
    }
    return clients;
  }

 private:
  std::string group_secret() {
    const std::lock_guard lock(mutex_);
    return group_secret_;
  }

  Links links() {
    const std::lock_guard lock(mutex_);
    return links_;
  }

  std::shared_ptr<PeerLink> find(const Uuid& peer) {
    for (const auto& link : links()) {
      if (link->id() == peer) return link;
    }
    return nullptr;
  }

  Result<std::shared_ptr<PeerLink>> link_to(const Uuid& peer) {
    if (auto link = find(peer)) return link;
    return Error(ErrorCode::kNotFound, "the site ", peer.str(), " is not a peer");
  }

  // The peer has all versions by now, so only a few notices are left.
  Result<void> await_snapshots(PeerLink& link, Deadline deadline, const Cancelled& cancelled) {
    const SteadyTime end =
        std::min(deadline.value_or(SteadyTime::max()), steady_now() + kSnapshotPatience);
    while (link.context().is_xlfs) {
      const std::string owed = site_.snapshots.owed_to(link.id());
      if (owed.empty()) break;
      if (steady_now() >= end || stopped_ || (cancelled && cancelled())) {
        return Error(ErrorCode::kTimedOut, "the peer ", link.context().peer.name,
                     " is not up to date on the snapshot ", owed,
                     "; see `xlfs snapshot list` there, and upgrade it if it has no such command");
      }
      link.announce();
      std::unique_lock lock(link.context().mutex);
      link.context().changed.wait_for(lock, kCancelPoll);
    }
    return {};
  }

  void tidy_snapshots() {
    std::set<Uuid> xlfs_peers;
    for (const auto& link : links()) {
      if (link->context().is_xlfs) xlfs_peers.insert(link->id());
    }
    if (const Result<void> tidied = site_.snapshots.tidy(xlfs_peers); !tidied)
      site_.logger.debug("cannot bring the snapshots up to date: ", tidied.error().message);
  }

  void on_commit(const CommittedBatch& batch) override {
    // A received batch needs no sending. The cursor passes it at the next tick.
    if (batch.writer == Writer::kPeer && batch.note != kPassedOnNote) return;
    if (batch.writer != Writer::kInternal) writes_.count(batch);
    if (batch.cut) last_cut_ = batch.id;
    const auto concerns = [&batch](const Change& change) { return concerns_peers(batch, change); };
    const bool moves_watermark = batch.cut && std::ranges::any_of(batch.changes, concerns);
    for (const auto& link : links()) {
      link->sender().wake();
      if (moves_watermark) link->hurry(batch.id);
    }
  }

  void release_log() {
    const std::lock_guard lock(release_mutex_);
    std::optional<BatchId> oldest;
    for (const auto& link : links()) {
      oldest = std::min(oldest.value_or(site_.cuts.position()), link->position());
    }
    site_.store.release_changes(oldest);
  }

  void drop_checkpoints() {
    if (checkpoints_.is_empty()) return;
    // The cut is read before the pins, since a link can then pin only this cut or a later one.
    const std::optional<Cut> latest = site_.cuts.refresh().latest;
    const Links all = links();
    const auto is_needed = [&](const RetiredCheckpoint& checkpoint) {
      if (!checkpoint.origin.is_nil()) return past_.needs(checkpoint);
      return !all.empty() &&
             (!latest || latest->batch < checkpoint.replaced_in ||
              std::ranges::any_of(all, [&](auto& link) { return link->pins(checkpoint); }));
    };
    const auto is_on_timeline = [&, sources =
                                        inbound_.sources()](const RetiredCheckpoint& checkpoint) {
      if (checkpoint.origin.is_nil())
        return std::max(last_cut_.load(), latest ? latest->batch : BatchId{}) >=
               checkpoint.replaced_in;
      return std::ranges::any_of(sources, [&](const InboundSource& source) {
        return source.id == checkpoint.origin && source.watermark &&
               source.watermark->batch >= checkpoint.replaced_in;
      });
    };
    // Otherwise each cut during an outage would leave a hidden entry in the key of every open file.
    std::vector<std::pair<Uuid, Sender::Silence>> silent;
    for (const auto& link : all) {
      if (auto silence = link->sender().keep_silent())
        silent.emplace_back(link->id(), std::move(*silence));
    }
    const auto spared_peers = [&silent](const RetiredCheckpoint& checkpoint) {
      std::vector<Uuid> spared;
      for (const auto& [peer, silence] : silent) {
        if (checkpoint.made_in > silence.offered_until) spared.push_back(peer);
      }
      return spared;
    };
    // A MinIO peer would be sent each waiting checkpoint whole.
    checkpoints_.tidy({site_.terms.standing().term, is_needed, is_on_timeline, spared_peers,
                       may_have_minio_peer()});
  }

  void keep_tidy(const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, kTidyEvery)) {
      release_log();
      drop_checkpoints();
      tidy_snapshots();
      receiver_->drop_waiting(kPartPatience);
      remove_emptied_buckets(site_.store);
    }
  }

  LinkEnvironment site_;
  WriteMeter writes_;
  InboundLists inbound_;
  PeerPast past_{site_.store, inbound_, site_.terms};
  CheckpointKeeper checkpoints_;
  RoleChanges roles_{site_, [this] { return links(); }};
  std::optional<Receiver> receiver_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopped_ = false;
  // The mount's last cut. Unlike the cut tracker's, it is known on a site without peers too.
  std::atomic<BatchId> last_cut_{};
  // Taken before `mutex_` and the links' own.
  std::mutex release_mutex_;
  std::mutex mutex_;
  Links links_;
  std::string group_secret_;
  CutWaiters waiters_{[this] { return links(); }};
  std::optional<Rewinder> rewinder_;
  std::jthread tidier_;
};

}  // namespace

std::unique_ptr<Replicator> Replicator::make(LocalStore& store, RoleGuard& role,
                                             std::chrono::milliseconds outage_wait,
                                             const Clock& clock, const Logger& logger) {
  return std::make_unique<SiteReplicator>(store, role, outage_wait, clock, logger);
}

}  // namespace xlfs

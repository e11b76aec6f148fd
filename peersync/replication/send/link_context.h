#pragma once

#include <condition_variable>

#include "engine/api/metadata_keys.h"
#include "engine/base/thread_pool.h"
#include "peersync/replication/send/cut_tracker.h"
#include "peersync/replication/send/pending_marks.h"
#include "peersync/replication/send/progress.h"
#include "peersync/replication/send/snapshot_exchange.h"
#include "peersync/replication/stats/lag_meter.h"
#include "peersync/replication/stats/traffic.h"
#include "peersync/replication/wire/settings.h"

namespace xlfs {

// How often the threads of a link look for work that nothing announces.
constexpr std::chrono::milliseconds kTick(200);
// How often a wait for a peer asks whether its caller has given up.
constexpr std::chrono::milliseconds kCancelPoll(100);
constexpr size_t kUploadHelpers = 4;

// What all the links of a site share.
struct LinkEnvironment {
  LocalStore& store;
  const Clock& clock;
  const Logger& logger;
  Terms terms;
  // How long an fsync waits for a strict peer that is away.
  std::chrono::milliseconds outage_wait;
  // Is called whenever a peer has got further. It is quick, and the caller may hold any lock.
  std::function<void()> on_progress;
  // Says what this site has of each other site.
  std::function<std::vector<InboundSource>()> sources;
  PairSecrets secrets{store, clock};
  CutTracker cuts{store, clock};
  SnapshotExchange snapshots{store, terms, clock, sources};
  // These four are set before any link starts, as Replicator describes. The functions may be empty.
  MetadataSender* metadata_sender = nullptr;
  std::function<bool(std::string_view bucket)> filter;
  std::function<bool(std::string_view bucket)> exemption;
  DeletionCheck deletion_check;
  ReplicationSettings settings;

  bool sends(const Place& place) const {
    return place.key.empty() ||
           (!place.key.starts_with(keys::kKeptPrefix) && (!filter || filter(place.bucket)));
  }
  bool is_exempt(std::string_view bucket) const { return exemption && exemption(bucket); }
  PeerClient::Caller caller() { return {store.deployment_id(), secrets, terms, clock}; }
};

// What the threads of one link share.
struct LinkContext {
  LinkContext(LinkEnvironment& shared, const Peer& to, const std::string& secret, Progress saved)
      : site(shared),
        peer(to),
        client(std::make_shared<PeerClient>(shared.caller(), http::Endpoint{.url = to.url}, to.id,
                                            secret, saved.is_xlfs)),
        pending_marks(shared.store, to.id, shared.clock, shared.logger),
        is_xlfs(saved.is_xlfs),
        progress(std::move(saved)) {}

  LinkEnvironment& site;
  // The peer as it was when the link was made. Its mode and bandwidth may have changed since.
  const Peer peer;
  const std::shared_ptr<PeerClient> client;
  PendingMarks pending_marks;
  Traffic traffic;
  LagMeter lag{site.clock};
  // They send further parts of the large files that the slow lanes are busy with.
  ThreadPool upload_helpers{kUploadHelpers};
  // Both change only under `mutex`.
  std::atomic<bool> online = false;
  std::atomic<bool> is_xlfs = false;

  // Guards the members below. No call to the store, the mount or the peer is made under it.
  std::mutex mutex;
  std::condition_variable_any changed;
  Progress progress;
  // The peer has just come back. No data is sent until the peer has the names of its backlog, so
  // that it can say what it lacks if this site dies halfway.
  bool names_first = false;

  bool may_send() const { return online && !names_first && !site.terms.awaits_verdicts(); }
  // Takes the mutex.
  wire::SnapshotNews snapshot_news(const CutTracker::View& cuts) {
    std::unique_lock lock(mutex);
    SnapshotExchange::Reach reach{cuts, progress.watermark, progress.standing,
                                  progress.is_resending()};
    // A cut that the peer took as a proposal may still lack the checkpoints that it replaced.
    if (reach.watermark && !progress.covers_but_parked(reach.watermark->batch))
      reach.watermark.reset();
    lock.unlock();
    return site.snapshots.news_for(peer.id, reach);
  }
};

// MinIO gets none of the file system's records.
inline bool is_for_peer(const LinkContext& link, const Place& place) {
  return link.site.sends(place) && (link.is_xlfs || !place.key.starts_with(keys::kRecordPrefix));
}

}  // namespace xlfs

#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/send/cut_tracker.h"
#include "peersync/replication/wire/owed.h"
#include "peersync/replication/wire/snapshot_news.h"
#include "peersync/replication/wire/terms.h"

namespace xlfs {

// Keeps this site's snapshots in step with those of its xlfs peers. Thread-safe.
//
// A snapshot's versions stay in their keys, so they reach a peer as any others do. Only the records
// are left to send. Each site tells each peer its whole list, in a notice or in the reply to one,
// whenever that list has changed. A peer first takes a snapshot as *arriving*, and as whole once
// the sender's watermark has passed it. A peer's deletion is carried out when the lock allows it.
class SnapshotExchange {
 public:
  // How far a peer has got.
  struct Reach {
    CutTracker::View cuts;
    // The last cut that has fully arrived there.
    std::optional<Cut> watermark;
    std::optional<SiteStanding> standing;
    // Versions from other sites, or of earlier terms, are still being offered to it.
    bool is_resending = false;
  };

  // `sources` gives what this site has of each other site. It and the references must outlive this.
  SnapshotExchange(LocalStore& store, Terms& terms, const Clock& clock,
                   std::function<std::vector<InboundSource>()> sources)
      : store_(store), terms_(terms), clock_(clock), sources_(std::move(sources)) {}

  // As PeerView::date_snapshot.
  Result<void> date(Snapshot& snapshot, const std::function<Result<void>()>& store);

  wire::SnapshotNews news_for(const Uuid& peer, const Reach& reach);
  // Stores what follows from a peer's news. A peer that sends none is told of no snapshot.
  Result<void> take(const Uuid& peer, std::optional<wire::SnapshotNews> news);
  // Acts on the locks that have ended, and forgets what none of these xlfs peers needs any more.
  Result<void> tidy(const std::set<Uuid>& peers);

  bool is_whole_on(const Uuid& peer, const Uuid& snapshot);
  // The name of a snapshot that the peer lacks or has not been told the latest of, or "".
  std::string owed_to(const Uuid& peer);

 private:
  struct Heard {
    // The digests of this site's list as the peer has it, and of the peer's list.
    uint64_t has = 0;
    uint64_t digest = 0;
    bool takes_snapshots = true;
    // How far the peer's clock is behind, if it is.
    std::chrono::nanoseconds behind{};
    std::map<Uuid, wire::OfferedSnapshot> list;

    const wire::OfferedSnapshot* find(const Uuid& id) const;
  };
  struct Round;

  // These need the mutex.
  wire::OfferedSnapshot offer(const Snapshot& snapshot, const Uuid& peer, const Reach& reach,
                              const Round& round);
  Result<void> apply();
  void merge(std::vector<Snapshot>& all, const Round& round) const;
  void take_offered(std::vector<Snapshot>& all, const Uuid& peer,
                    const wire::OfferedSnapshot& offered, const Round& round) const;
  bool is_unwanted(const Snapshot& snapshot, const Round& round) const;

  LocalStore& store_;
  Terms& terms_;
  const Clock& clock_;
  const std::function<std::vector<InboundSource>()> sources_;
  // Held over commits. Hold no link's mutex.
  std::mutex mutex_;
  std::map<Uuid, Heard> heard_;
  // Absent until the first tidy().
  std::optional<std::set<Uuid>> peers_;
  // OfferedSnapshot::heard_after, for each snapshot that is arriving.
  std::map<Uuid, BatchId> heard_after_;
};

}  // namespace xlfs

#pragma once

#include "engine/scan/scan_visitor.h"
#include "peersync/replication/peer_link.h"

namespace xlfs {

// The links to all peers. Thread-safe, but start(), stop() and set_peers() must not overlap.
class Replicator : public ChangeListener, public ScanVisitor {
 public:
  Replicator(LocalStore& store, const Clock& clock, const Logger& logger);
  ~Replicator() override;

  // Makes the links match `peers`.
  void set_peers(std::span<const SiteEntry> peers, const std::string& secret);
  void start();
  void stop();

  // As Service's.
  std::vector<PeerStatus> statuses();
  Result<void> wait_for(BatchId batch, std::optional<Progress::Instant> deadline,
                        const std::function<bool()>& cancelled);
  std::string_view state_of(std::string_view bucket, std::string_view key,
                            const ObjectVersion& version);

  void on_commit(const CommittedBatch& batch) override;
  void visit(std::string_view bucket, std::string_view key,
             std::span<const ObjectVersion> versions) override;

 private:
  using Links = std::vector<std::shared_ptr<PeerLink>>;

  Links links();
  void release_log();

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopped_ = false;
  // Taken before `mutex_`.
  std::mutex release_mutex_;
  std::mutex mutex_;
  Links links_;
};

}  // namespace xlfs

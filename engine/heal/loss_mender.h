#pragma once

#include <condition_variable>

#include "engine/api/site_store.h"
#include "engine/base/thread_pool.h"
#include "engine/commit/committer.h"
#include "engine/heal/key_loss.h"
#include "engine/heal/part_fetch.h"

namespace xlfs {

// Fetches from a peer or a backup what parity cannot rebuild, and stores it again. Thread-safe.
//
// The new parts are staged and verified without any lock (part_fetch.h). An internal batch then
// swaps them for the damaged ones in the same entry, as a fold does. So a repair makes no version
// and sends nothing. A key whose xl.meta is lost gets the versions of a peer, under their own ids.
class LossMender final : public StoreRepair {
 public:
  // The references must outlive the mender.
  struct Wiring {
    SiteStore& store;
    KeyReader& reader;
    Committer& committer;
    const Logger& logger;
    // Heals a key, which comes back to fetch() if the drives alone cannot mend it.
    std::function<void(std::string_view bucket, std::string_view key)> heal;
  };

  explicit LossMender(Wiring wiring) : wiring_(std::move(wiring)) {}
  ~LossMender() override { set_sources({}); }

  // As LocalStore::set_repair_sources.
  void set_sources(RepairSources sources);
  // As LossFetcher.
  uint64_t fetch(const std::string& path, const KeyLoss& loss,
                 const std::function<bool()>& cancelled);

  bool mend_key(std::string_view bucket, std::string_view key) override;
  std::shared_ptr<const OpenVersion> mend_bytes(std::string_view bucket, std::string_view key,
                                                const VersionId& id, Timestamp stamp,
                                                uint64_t offset, uint64_t size_bytes) override;

 private:
  class Turn;
  using Use = std::function<Result<void>(const OutsideCopy&)>;

  // All of these need the key's Turn.
  // Calls `use` with one copy after the other, until that succeeds.
  Result<void> with_copy(const std::string& bucket, const std::string& key,
                         const ObjectVersion& version, const Use& use);
  Result<void> mend_version(const std::shared_ptr<const OpenVersion>& open, ByteRange wanted,
                            FetchedParts& fetched);
  Result<void> mend_versions(const std::string& path, const KeyLoss& loss, uint64_t& count);
  Result<uint64_t> restore_key(const std::string& path, const KeyLoss& loss);
  Result<Operation> fetch_version(const std::string& bucket, const std::string& key,
                                  const OutsideHistory::Version& offered, FetchedParts& fetched);
  Result<void> commit(const std::string& path, const Committer::Planner& planner);

  const Wiring wiring_;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  // The object paths that are being mended. While there are any, `sources_` does not change.
  std::set<std::string> busy_;
  RepairSources sources_;
  std::atomic<bool> is_changing_sources_ = false;
  // A reader may be a listener itself, so the listeners are told on another thread.
  ThreadPool telling_{1};
};

}  // namespace xlfs

#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "engine/base/thread_pool.h"
#include "engine/commit/committer.h"
#include "engine/fold/fold_rules.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// Merges and folds patches, as fold_rules.h says and when a file has long been quiet. Thread-safe.
//
// The new parts are staged without any lock. An internal batch then swaps them for the patch's own,
// in the same entry. So a fold makes no version and sends nothing, and later patches that build on
// the entry gain from it too. A crash before that batch loses only the work.
class PatchFolder {
 public:
  // The references must outlive the folder.
  struct Wiring {
    StoreWriter& store;
    KeyReader& reader;
    VersionOpener& opener;
    BucketTable& buckets;
    Committer& committer;
    PatchLedger& ledger;
    const Clock& clock;
    const Logger& logger;
  };

  explicit PatchFolder(const Wiring& wiring) : wiring_(wiring) {}
  ~PatchFolder() { stop(); }

  // Merges on one thread and folds on another, so that a long fold lets no layers pile up.
  void start();
  void stop();
  // Does all that is due, on this thread.
  void run_once();

  // As LocalStore's functions of these names.
  Result<void> fold_oldest(const std::string& path);
  Result<void> fold_all(const FoldProgress& progress);

 private:
  using Open = std::shared_ptr<const OpenVersion>;

  // What is remembered of a key between visits.
  struct Watch {
    bool is_changed = false;
    Timestamp changed_at;
    // Visits of a long key are spaced out, and so are those that fail.
    Timestamp not_before;
    // The overheads at which to weigh a fold again: of the current version, and of the oldest.
    std::array<uint64_t, 2> next_look{};
  };

  void visit_due(bool in_background);
  // Gives whether the current version is still a patch.
  Result<bool> visit(const std::string& path, Watch& watch, bool in_background);
  Result<void> consider_fold(const std::string& path, const StoredVersion& entry, uint64_t overhead,
                             bool is_quiet, uint64_t& next_look, bool in_background);
  Result<std::vector<StoredVersion>> entries_at(const std::string& path);
  // Null if the version is gone, or is no patch.
  Result<Open> open_patch(const std::string& path, std::optional<VersionId> id);
  Result<void> merge(const Open& patched, const std::set<ContentId>& merged);
  Result<void> fold(const OpenVersion& patched, const std::function<bool()>& is_cancelled);
  Result<void> commit(const OpenVersion& patched, PutVersion put);
  ContentId being_folded();

  const Wiring wiring_;
  // Held for a round of visits.
  std::mutex visit_mutex_;
  std::map<std::string, Watch> watches_;

  std::mutex mutex_;
  // The content that the other thread is folding, or nil. No merge may swallow it meanwhile.
  ContentId being_folded_;
  // The key whose fold has failed there, for the next round to put off.
  std::string failed_path_;
  std::atomic<bool> stopping_ = false;
  ThreadPool folding_{1};
  std::jthread merging_;
};

}  // namespace xlfs

#pragma once

#include "engine/api/fence.h"
#include "engine/base/thread_pool.h"
#include "engine/commit/batch_plan.h"

namespace xlfs {

// Takes a batch from its caller to the commit log, and tells the listeners. Thread-safe.
class Committer {
 public:
  using Planner = std::function<Result<void>(BatchPlan&)>;
  using OnShown = decltype(ReadyBatch::on_shown);

  Committer(const CommitLog::Wiring& wiring, CommitLog& log, KeyLocks& locks,
            uint64_t max_unflushed_bytes);

  Result<CommittedBatch> commit(Batch batch);
  // These commit without telling the listeners. The first is for bookkeeping that is no Operation.
  Result<CommittedBatch> commit_quietly(const std::optional<std::unordered_set<std::string>>& paths,
                                        Writer writer, const Planner& planner,
                                        OnShown on_shown = {});
  Result<CommittedBatch> commit_quietly(Batch& batch, OnShown on_shown = {});
  void tell_listeners(const CommittedBatch& committed);

  void add_listener(ChangeListener& listener);
  void remove_listener(ChangeListener& listener);
  // As LocalStore::pause_clients.
  std::unique_ptr<Lease> pause_clients();
  // Waits for the batches under way, and refuses all later ones.
  void close();
  Result<void> check_writable() const;

 private:
  class ClientPause;

  Result<void> admit(SetParts& set, SpaceMeter::Need need, Writer writer);
  Result<CommittedBatch> commit_urgently(Batch batch);

  const CommitLog::Wiring& wiring_;
  CommitLog& log_;
  KeyLocks& locks_;
  const uint64_t max_unflushed_bytes_;
  KeyLoader loader_;
  std::atomic<bool> closed_ = false;

  // Not held over any other lock.
  std::mutex pauses_mutex_;
  std::condition_variable pause_ended_;
  int pauses_ = 0;

  std::mutex listeners_mutex_;
  std::condition_variable call_ended_;

  struct Listener {
    ChangeListener* target;
    int calls = 0;
    bool leaving = false;
  };
  std::list<Listener> listeners_;
  // Urgent batches are committed here, so that their callers need not wait for the end.
  ThreadPool urgent_{4};
};

}  // namespace xlfs

#pragma once

#include "engine/commit/committer.h"

namespace xlfs {

// Moves keys off one erasure set, several in a batch. For one thread.
//
// The parts are first copied without any lock. An internal batch then links the copies and removes
// the key from its old set in one step. So a move makes no version and sends peers nothing, and a
// crash before that batch loses only the work.
class KeyMover {
 public:
  // The references must outlive the mover.
  KeyMover(const CommitLog::Wiring& store, Committer& committer, SetId from,
           std::function<bool()> cancelled)
      : store_(store),
        committer_(committer),
        from_(from),
        cancelled_(std::move(cancelled)),
        importer_(store.staging, store.pins) {}

  // Takes the key, with what the set has of it, into the next batch.
  void add(const std::string& path, const XlMeta& meta);
  bool is_full() const;
  // Moves the keys that were added. Fails only if no other keys would fare better.
  Result<void> move();

  uint64_t keys_moved() const { return keys_moved_; }
  uint64_t bytes_moved() const { return bytes_moved_; }
  // Notes a key that cannot be moved.
  void note_stuck(const std::string& path, const Error& why);
  // Says which keys could not be moved, and why. Empty if there are none.
  std::string describe_stuck() const;

 private:
  struct Key {
    std::string path;
    // Its parts in files, and their layouts on the old set.
    std::vector<PartImporter::Wanted> parts;
    uint64_t size_bytes = 0;
  };

  std::vector<PartImporter::Wanted> wanted_on(SetId target, const Key& key) const;
  Result<SetId> choose_target(const Key& key);
  Result<void> move_together(std::span<const Key> keys);

  const CommitLog::Wiring& store_;
  Committer& committer_;
  const SetId from_;
  const std::function<bool()> cancelled_;
  const PartImporter importer_;
  std::vector<Key> waiting_;
  uint64_t waiting_bytes_ = 0;
  uint64_t keys_moved_ = 0;
  uint64_t bytes_moved_ = 0;
  uint64_t stuck_count_ = 0;
  std::string first_stuck_;
};

}  // namespace xlfs

#pragma once

#include <array>
#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// The marks that say which versions one peer has, including those not yet written to xl.meta. They
// are written late, so that no transfer waits. Losing a mark only causes a resend. Thread-safe.
class PendingMarks {
 public:
  PendingMarks(LocalStore& store, const Uuid& peer, const Clock& clock, const Logger& logger)
      : store_(store), peer_(peer), clock_(clock), logger_(logger) {}

  // Gives PENDING or FAILED if the version (for a hidden entry, its removal) is owed. Otherwise it
  // gives COMPLETED, DISCARDED, or REPLICA for a version that another site must send.
  std::string_view status(const Place& place, const ObjectVersion& version);
  bool is_owed(const Place& place, const ObjectVersion& version);

  void record(const Place& place, const ObjectVersion& version, bool delivered);
  // Notes that the peer lacks the version, and will not be sent it.
  void discard(const Place& place, const ObjectVersion& version);
  size_t unwritten_keys();
  // Writes one batch of marks, which are dropped if the write fails.
  void write_some();
  // Writes the marks that are unwritten now. It ends even if more keep coming.
  void write_all();
  // Writes marks until few enough are left in memory.
  void write_if_too_many();

 private:
  using Fingerprint = std::array<char, 16>;
  struct Delivery {
    // A version can change under its id, as a directory marker does. The mark is then void.
    Fingerprint fingerprint{};
    // COMPLETED, FAILED or DISCARDED.
    std::string_view mark;
    bool hidden = false;

    friend bool operator==(const Delivery&, const Delivery&) = default;
  };
  using Table = std::map<Place, std::map<VersionId, Delivery>>;

  static Fingerprint fingerprint_of(const ObjectVersion& version);
  Result<void> write(const Table& table, bool reads_first);
  // Writes the marks of some keys after `after`. Gives the last of those keys, if there was any.
  std::optional<Place> write_after(const Place& after);

  LocalStore& store_;
  const Uuid peer_;
  const Clock& clock_;
  const Logger& logger_;
  // Taken before `mutex_`.
  std::mutex write_mutex_;
  std::mutex mutex_;
  Table unwritten_;
};

}  // namespace xlfs

#pragma once

#include <array>
#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// One peer's marks, including those not yet written to xl.meta. Writing them late keeps a second
// write of every file off the path of a transfer; losing them only causes a resend. Thread-safe.
class PendingMarks {
 public:
  PendingMarks(LocalStore& store, const Uuid& peer, const Clock& clock, const Logger& logger)
      : store_(store), peer_(peer), clock_(clock), logger_(logger) {}

  // PENDING or FAILED if the version, or for a hidden entry its removal, is owed. Else COMPLETED,
  // DISCARDED, or REPLICA for what another site must send.
  std::string_view status(const Place& place, const ObjectVersion& version);
  bool is_owed(const Place& place, const ObjectVersion& version);

  void record(const Place& place, const ObjectVersion& version, bool delivered);
  // The peer lacks it, and will not be sent it.
  void discard(const Place& place, const ObjectVersion& version);
  size_t unwritten_keys();
  // Writes one batch of marks. They are given up if that fails.
  void write_some();
  // Those that are unwritten now, however many come meanwhile.
  void write_all();
  // Keeps their memory bounded.
  void write_if_too_many();

 private:
  using Fingerprint = std::array<char, 16>;
  struct Delivery {
    // A directory marker, for one, changes under the same id; the receipt is then void.
    Fingerprint fingerprint{};
    // COMPLETED, FAILED or DISCARDED.
    std::string_view mark;
    bool hidden = false;

    friend bool operator==(const Delivery&, const Delivery&) = default;
  };
  using Table = std::map<Place, std::map<VersionId, Delivery>>;

  static Fingerprint fingerprint_of(const ObjectVersion& version);
  Result<void> write(const Table& table, bool reads_first);
  // Gives the last key that it took, if there was one after `after`.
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

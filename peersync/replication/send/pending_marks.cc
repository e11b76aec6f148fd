#include "peersync/replication/send/pending_marks.h"

#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "engine/meta/replication_marks.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

constexpr size_t kKeysPerBatch = 256;
constexpr size_t kMaxUnwrittenKeys = 16384;
// MinIO's spelling of COMPLETED in a purge status.
constexpr std::string_view kPurged = "COMPLETE";
// Enough for the fields of most versions.
constexpr size_t kUsualFieldBytes = 1024;

}  // namespace

// Covers all that a peer is sent of a version but its parts, which cannot change under one stamp.
PendingMarks::Fingerprint PendingMarks::fingerprint_of(const ObjectVersion& version) {
  Encoder out;
  out.reserve(kUsualFieldBytes);
  out.flag(marks::is_hidden(version)).flag(version.delete_marker).flag(is_encrypted(version));
  out.time(version.stamp);
  for (const auto& [name, value] : version.user) {
    if (name != marks::kUserStatus) out.flag(true).bytes(name).bytes(value);
  }
  for (const auto& [name, value] : version.system) {
    if (wire::travels(name)) out.flag(false).bytes(name).bytes(value);
  }
  Fingerprint fingerprint{};
  md5(out.str()).copy(fingerprint.data(), fingerprint.size());
  return fingerprint;
}

std::string_view PendingMarks::status(const Place& place, const ObjectVersion& version) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto key = unwritten_.find(place); key != unwritten_.end()) {
      const auto delivery = key->second.find(version.id);
      if (delivery != key->second.end() &&
          delivery->second.fingerprint == fingerprint_of(version)) {
        return delivery->second.mark;
      }
    }
  }
  const std::string mark = marks::status_for(version, peer_, place.bucket);
  if (mark == marks::kCompleted || mark == kPurged) return marks::kCompleted;
  if (mark == marks::kFailed) return marks::kFailed;
  if (mark == marks::kDiscarded) return marks::kDiscarded;
  // A version with no mark is older than the peer, and owed unless it was made elsewhere.
  const bool foreign = mark.empty() && marks::is_replica(version) && !marks::is_hidden(version);
  return foreign ? marks::kReplica : marks::kPending;
}

bool PendingMarks::is_owed(const Place& place, const ObjectVersion& version) {
  const std::string_view state = status(place, version);
  return state == marks::kPending || state == marks::kFailed;
}

void PendingMarks::record(const Place& place, const ObjectVersion& version, bool delivered) {
  if (!delivered && status(place, version) == marks::kFailed) return;
  const Delivery delivery{fingerprint_of(version), delivered ? marks::kCompleted : marks::kFailed,
                          marks::is_hidden(version)};
  const std::lock_guard lock(mutex_);
  unwritten_[place][version.id] = delivery;
}

void PendingMarks::discard(const Place& place, const ObjectVersion& version) {
  if (marks::is_hidden(version)) return record(place, version, true);
  const Delivery delivery{fingerprint_of(version), marks::kDiscarded};
  const std::lock_guard lock(mutex_);
  unwritten_[place][version.id] = delivery;
}

size_t PendingMarks::unwritten_keys() {
  const std::lock_guard lock(mutex_);
  return unwritten_.size();
}

Result<void> PendingMarks::write(const Table& table, bool reads_first) {
  const std::vector<Uuid> peers = store_.peers();
  const Timestamp now = clock_.now();
  Batch updates{Writer::kInternal};
  std::mutex erasures_mutex;
  Batch erasures{Writer::kInternal};
  for (const auto& key : table) {
    const Place& place = key.first;
    // A damaged key would fail the batch for all the others.
    if (!store_.bucket(place.bucket) || (reads_first && !store_.entries(place.bucket, place.key)))
      continue;
    for (const auto& entry : key.second) {
      const Delivery& delivery = entry.second;
      const auto edit = [&](ObjectVersion& version) {
        if (fingerprint_of(version) != delivery.fingerprint) return;
        const bool is_purged = delivery.hidden && delivery.mark == marks::kCompleted;
        marks::set_status(version, peer_, place.bucket, is_purged ? kPurged : delivery.mark, now);
        // A directory's entry stays, since it could be made again under the same id meanwhile.
        if (delivery.hidden && !place.key.ends_with('/') &&
            !marks::is_owed(version, peers, place.bucket)) {
          const std::lock_guard lock(erasures_mutex);
          erasures.operations.emplace_back(RemoveVersion{.bucket = place.bucket,
                                                         .key = place.key,
                                                         .id = version.id,
                                                         .tell_peers = false,
                                                         .only_if_hidden = true});
        }
      };
      updates.operations.emplace_back(UpdateVersion{place.bucket, place.key, entry.first, edit});
    }
  }
  if (!updates.operations.empty()) XLFS_TRY(store_.commit(std::move(updates)));
  if (!erasures.operations.empty()) XLFS_TRY(store_.commit(std::move(erasures)));
  return {};
}

std::optional<Place> PendingMarks::write_after(const Place& after) {
  const std::lock_guard writing(write_mutex_);
  std::unique_lock lock(mutex_);
  Table chosen;
  for (auto next = unwritten_.upper_bound(after);
       next != unwritten_.end() && chosen.size() < kKeysPerBatch; ++next) {
    chosen.insert(*next);
  }
  if (chosen.empty()) return std::nullopt;
  lock.unlock();
  Result<void> written = write(chosen, false);
  if (!written) written = write(chosen, true);
  if (!written) {
    logger_.warn("cannot mark what a peer has: ", written.error().message);
  }
  lock.lock();
  for (const auto& [place, deliveries] : chosen) {
    // Marks are dropped one by one, since a busy key may gain a new mark during every write.
    auto& current = unwritten_.at(place);
    for (const auto& [id, delivery] : deliveries) {
      if (current.at(id) == delivery) current.erase(id);
    }
    if (current.empty()) unwritten_.erase(place);
  }
  return chosen.rbegin()->first;
}

void PendingMarks::write_some() {
  write_after({});
}

void PendingMarks::write_all() {
  std::unique_lock lock(mutex_);
  if (unwritten_.empty()) return;
  const Place last = unwritten_.rbegin()->first;
  lock.unlock();
  for (std::optional<Place> after = Place(); after && *after < last;) after = write_after(*after);
}

void PendingMarks::write_if_too_many() {
  while (unwritten_keys() > kMaxUnwrittenKeys) write_some();
}

}  // namespace xlfs

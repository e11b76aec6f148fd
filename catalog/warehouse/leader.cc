#include "catalog/warehouse/leader.h"

#include <algorithm>

#include "catalog/warehouse/errors.h"

namespace xlfs::catalog {
namespace {

// Whether a commit failed before anything was written.
bool is_refusal(ErrorCode code) {
  return code != ErrorCode::kIo && code != ErrorCode::kNoQuorum && code != ErrorCode::kTimedOut &&
         code != ErrorCode::kUnavailable && code != ErrorCode::kCorrupt;
}

}  // namespace

Result<void> Leader::resume(const ReplicaProgress& progress) {
  epoch_ = progress.epoch;
  next_sequence_ = progress.next_sequence;
  Pointers replayed;
  replayed.replace(progress.entries);
  for (const uint64_t sequence : XLFS_TRY(record_store_.sequences(epoch_, next_sequence_))) {
    // Going on without this record would take back a commit.
    const auto record = record_store_.read({epoch_, sequence});
    if (!record) return api_error(kUnreadable, record.error().message);
    replayed.apply(record->entries);
    next_sequence_ = sequence + 1;
  }
  pointers_.replace(replayed.all());
  return {};
}

Result<void> Leader::take_over() {
  // Missing records can leave two entries with one name, or an entry without its namespace. No
  // table or view is dropped for that: the displaced entry is renamed, and the namespace is made.
  std::map<Name, Entry> named;
  for (Entry& entry : pointers_.all()) {
    if (pointers_.find(entry.name)->id != entry.id) {
      if (entry.kind == Kind::kNamespace) continue;
      entry.name.leaf += concat("_displaced_", entry.id.str().substr(0, 8));
      context_.logger.warn("another took the name of a ", noun_of(entry.kind), " in ",
                           files_.bucket(), ", so it is now ", entry.name.str());
    }
    for (Name parent{entry.name.space}; !parent.space.empty(); parent.space.pop_back()) {
      if (!named.contains(parent))
        named[parent] = {Kind::kNamespace, Uuid::random(), parent, false, 1};
    }
    named[entry.name] = entry;
  }
  std::vector<Entry> entries;
  for (auto& [name, entry] : named) entries.push_back(std::move(entry));
  // The epoch is at least 2, even if the first never arrived. Neither a quota nor a passive role
  // may stop a failover, and kMount is the writer that no policy refuses.
  return open_epoch(std::move(entries), 2, Writer::kMount);
}

Result<void> Leader::open_epoch(std::vector<Entry> entries, uint64_t least_number, Writer writer) {
  Epoch next{std::max(least_number, epoch_.number + 1), context_.store.deployment_id()};
  for (const Epoch& known : XLFS_TRY(record_store_.epochs())) {
    next.number = std::max(next.number, known.number + 1);
  }
  Record opening{Record::Purpose::kRestatement, std::move(entries)};
  XLFS_TRY(write({next, 0}, opening, {}, writer));
  epoch_ = next;
  next_sequence_ = 1;
  pointers_.replace(opening.entries);
  return {};
}

Result<BatchId> Leader::write(const Position& position, Record& record,
                              std::vector<PutVersion> files, Writer writer) {
  for (Entry& entry : record.entries) entry.sequence = entry.named_at = position.sequence;
  std::vector<KeyScope> scopes;
  Batch batch{writer};
  for (PutVersion& file : files) {
    scopes.push_back({file.bucket, file.key});
    batch.operations.emplace_back(std::move(file));
  }
  batch.operations.emplace_back(
      XLFS_TRY(files_.put(record_store_.key_of(position), encode(record), context_.clock.now())));
  std::unique_ptr<Lease> lease;
  if (!scopes.empty()) lease = XLFS_TRY(context_.fence->lease(std::move(scopes)));
  const auto committed = context_.store.commit(std::move(batch));
  if (committed) return committed->id;
  if (is_refusal(committed.error().code)) return committed.error();
  return api_error(kCommitStateUnknown, committed.error().message);
}

Result<BatchId> Leader::append(Record record, std::vector<PutVersion> files) {
  if (epoch_.number == 0) XLFS_TRY(open_epoch({}, 1, Writer::kClient));
  for (Entry& entry : record.entries) {
    if (record.purpose != Record::Purpose::kRestatement) ++entry.version;
    if (record.purpose == Record::Purpose::kTransaction) ++entry.transactions;
  }
  const BatchId batch =
      XLFS_TRY(write({epoch_, next_sequence_}, record, std::move(files), Writer::kClient));
  ++next_sequence_;
  pointers_.apply(record.entries);
  return batch;
}

Result<bool> Leader::is_missing(uint64_t sequence) const {
  const auto found = files_.stat(record_store_.key_of({epoch_, sequence}));
  if (found.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) return true;
  if (!found) return found.error();
  // The opening record is not read: it may be large, and this is asked for each of its entries.
  return sequence > 0 && record_store_.read({epoch_, sequence}).is(ErrorCode::kCorrupt);
}

Result<std::vector<Entry>> Leader::restate_if_missing(const Name& name) {
  const auto entry = pointers_.find(name);
  if (!entry) return std::vector<Entry>();
  // A replica sees nothing of an epoch without its opening record.
  if (XLFS_TRY(is_missing(0))) {
    XLFS_TRY(open_epoch(pointers_.all(), 1, Writer::kClient));
    return pointers_.all();
  }
  if (!XLFS_TRY(is_missing(entry->sequence))) return std::vector<Entry>();
  XLFS_TRY(append({Record::Purpose::kRestatement, {*entry}}));
  return std::vector{*entry};
}

ReplicaProgress Leader::progress() const {
  return {.epoch = epoch_,
          .next_sequence = next_sequence_,
          .is_leading = true,
          .is_strict = true,
          .entries = pointers_.all()};
}

}  // namespace xlfs::catalog

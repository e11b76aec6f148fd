#pragma once

#include "catalog/records/pointers.h"
#include "catalog/records/record_store.h"
#include "catalog/warehouse/context.h"

namespace xlfs::catalog {

// Writes the records of one warehouse on the primary. For one thread at a time.
class Leader {
 public:
  // The references must outlive the leader. Without resume() or take_over(), the catalog is new.
  Leader(Context& context, const BucketFiles& files, const RecordStore& record_store,
         Pointers& pointers)
      : context_(context), files_(files), record_store_(record_store), pointers_(pointers) {}

  // Goes on with this site's epoch, reading the records that came after `progress`.
  Result<void> resume(const ReplicaProgress& progress);
  // Opens a new epoch that holds just what the pointers do.
  Result<void> take_over();

  // Stores the record and the files as one batch, which is the commit point, and then moves the
  // pointers. Pass each entry with its old `version` and `transactions`, which this increments.
  Result<BatchId> append(Record record, std::vector<PutVersion> files = {});
  // Writes a fresh record if this entry's own is missing. Gives the entries that got one.
  Result<std::vector<Entry>> restate_if_missing(const Name& name);

  const Epoch& epoch() const { return epoch_; }
  ReplicaProgress progress() const;

 private:
  Result<BatchId> write(const Position& position, Record& record, std::vector<PutVersion> files,
                        Writer writer);
  Result<void> open_epoch(std::vector<Entry> entries, uint64_t least_number, Writer writer);
  Result<bool> is_missing(uint64_t sequence) const;

  Context& context_;
  const BucketFiles& files_;
  const RecordStore& record_store_;
  Pointers& pointers_;
  Epoch epoch_;
  uint64_t next_sequence_ = 0;
};

}  // namespace xlfs::catalog

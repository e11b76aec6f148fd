#pragma once

#include "catalog/records/bucket_files.h"

namespace xlfs::catalog {

constexpr std::string_view kCatalogPrefix = ".xlfs.sys/catalog/";
constexpr std::string_view kMarkKey = ".xlfs.sys/catalog/warehouse";

struct Position {
  Epoch epoch;
  uint64_t sequence = 0;
};

// Finds and reads one warehouse's records, and keeps its saved ReplicaProgress. Thread-safe.
class RecordStore {
 public:
  // `files` must outlive the record store.
  RecordStore(const BucketFiles& files, const Uuid& warehouse);

  std::string key_of(const Position& position) const;
  // Empty if `key` is not that of a record.
  std::optional<Position> position_of(std::string_view key) const;

  // Every epoch that has any record here, in order.
  Result<std::vector<Epoch>> epochs() const;
  // The highest epoch whose opening record is here, if any. In a tie, the other site's epoch wins.
  Result<Epoch> newest_epoch() const;
  // The sequences of the epoch's records that are here, from `first` on, in order.
  Result<std::vector<uint64_t>> sequences(const Epoch& epoch, uint64_t first) const;
  Result<Record> read(const Position& position) const;

  // Empty if nothing was saved, or if it is damaged or belongs to another warehouse.
  Result<std::optional<ReplicaProgress>> load_progress() const;
  Result<void> save(ReplicaProgress progress) const;

 private:
  std::string prefix_of(const Epoch& epoch) const;

  const BucketFiles& files_;
  const Uuid warehouse_;
  const std::string prefix_;
};

}  // namespace xlfs::catalog

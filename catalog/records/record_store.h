#pragma once

#include "catalog/records/bucket_files.h"

namespace xlfs::catalog {

constexpr std::string_view kCatalogPrefix = ".xlfs.sys/catalog/";
constexpr std::string_view kMarkKey = ".xlfs.sys/catalog/warehouse";

struct Position {
  Epoch epoch;
  uint64_t sequence = 0;
};

// Where one warehouse's records and checkpoint are kept. Thread-safe.
class RecordStore {
 public:
  // The files must outlive the shelf.
  RecordStore(const BucketFiles& files, const Uuid& warehouse);

  std::string key_of(const Position& position) const;
  // Empty for any other key.
  std::optional<Position> position_of(std::string_view key) const;

  // Every epoch that has any record here, in order.
  Result<std::vector<Epoch>> epochs() const;
  // The highest whose opening record is here, or none. Of two with one number, the other site's.
  Result<Epoch> newest_epoch() const;
  // Those that are here, from `first` on, in order.
  Result<std::vector<uint64_t>> sequences(const Epoch& epoch, uint64_t first) const;
  Result<Record> read(const Position& position) const;

  // Empty if there is none that this warehouse can use.
  Result<std::optional<ReplicaProgress>> load_progress() const;
  Result<void> save(ReplicaProgress progress) const;

 private:
  std::string prefix_of(const Epoch& epoch) const;

  const BucketFiles& files_;
  const Uuid warehouse_;
  const std::string prefix_;
};

}  // namespace xlfs::catalog

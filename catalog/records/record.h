#pragma once

#include <compare>

#include "engine/api/object.h"

// What a warehouse keeps on the drives.
//
// Each change to the catalog is a record in the warehouse's own bucket (record_store.h), which is
// never changed, and replicates as an ordinary object. A record holds the whole new state of its
// entries, and the records of the newest epoch add up to the pointers (pointers.h) that clients
// see. The decoders fail with kCorrupt, or with kUnsupported for a later format.
namespace xlfs::catalog {

enum class Kind : uint8_t { kNamespace, kTable, kView };
// "namespace", "table" or "view".
std::string_view noun_of(Kind kind);

using Namespace = std::vector<std::string>;

struct Name {
  Namespace space;
  // Empty for the namespace itself.
  std::string leaf;

  // Joined by dots.
  std::string str() const;
  friend auto operator<=>(const Name&, const Name&) = default;
};

// All that the catalog knows of a namespace, table or view at one time.
struct Entry {
  Kind kind = Kind::kNamespace;
  // The catalog's own id, since one table's metadata may be registered twice.
  Uuid id;
  Name name;
  bool is_dropped = false;
  // The number of the entry's changes, from 1, and how many of them were transactions.
  uint64_t version = 0;
  uint64_t transactions = 0;
  // The sequence of the record that gave this version, and of the newest one, which gave the name.
  uint64_t sequence = 0;
  uint64_t named_at = 0;

  // Only for a namespace.
  Metadata properties;
  // For a table or view: Iceberg's id, the metadata file, and the location with a final '/'.
  Uuid uuid;
  std::string metadata_key;
  std::string home;
  // The other directories that its files are written to or were once, each with a final '/'.
  std::vector<std::string> other_directories;

  // The home, if there is one, and then the others.
  std::vector<std::string> directories() const;
};

// The time during which one site writes a warehouse's records.
struct Epoch {
  // 0 for none.
  uint64_t number = 0;
  Uuid site;

  friend auto operator<=>(const Epoch&, const Epoch&) = default;
};

// One change to the catalog. Record 0 opens its epoch with all that the catalog then held, so
// nothing of an earlier epoch counts once it is there.
struct Record {
  enum class Purpose : uint8_t {
    kChange,
    // A replica shows all of the record's entries or none.
    kTransaction,
    // The record stands in for all earlier records of its entries.
    kRestatement,
  };

  Purpose purpose = Purpose::kChange;
  std::vector<Entry> entries;
};

// A catalog's pointers, saved so that a start need not read every record.
struct ReplicaProgress {
  Uuid warehouse;
  Epoch epoch;
  // The records from this one on may hold something that `entries` lacks.
  uint64_t next_sequence = 0;
  // Whether this site was writing the epoch.
  bool is_leading = false;
  // Whether all the files of every entry are known to be here.
  bool is_strict = false;
  std::vector<Entry> entries;
};

// A bucket that holds this is a warehouse.
struct Mark {
  Uuid uuid;
  Timestamp created_at;
  // Whether the bucket existed before it became a warehouse.
  bool is_adopted = false;
};

std::string encode(const Record& record);
std::string encode(const ReplicaProgress& progress);
std::string encode(const Mark& mark);
Result<Record> decode_record(std::string_view bytes);
Result<ReplicaProgress> decode_progress(std::string_view bytes);
Result<Mark> decode_mark(std::string_view bytes);

}  // namespace xlfs::catalog

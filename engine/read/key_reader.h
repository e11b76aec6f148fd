#pragma once

#include "engine/parts/pool_staging.h"
#include "engine/read/key_place.h"
#include "engine/read/pending_keys.h"
#include "engine/read/set_reader.h"

namespace xlfs {

// Reads the committed state of keys, by their object paths. Thread-safe.
//
// Readers take no key lock. A read looks in PendingKeys first. Otherwise it
// asks the SetReader of each set that may have the key, and starts again if the key changed
// meanwhile. Listings (listing.h) and the opening of versions (version_opener.h) are built on this
// class.
class KeyReader {
 public:
  struct Key {
    XlMeta meta;
    PendingKeys::Lookup lookup;
    KeyPlace place;
  };
  using Name = SetReader::Name;

  // The references must outlive the reader.
  KeyReader(const Pools& pools, PendingKeys& pending_keys, const SetDamageReport& report_damage);

  SetReader& of(SetId id) { return sets_.at(id); }
  // Null if the key may be in more than one set.
  SetReader* only_set_for(std::string_view path);
  PendingKeys& pending_keys() { return pending_keys_; }

  Result<Key> read(const std::string& path);
  // The next three are as SetReader's, for all sets together.
  Result<Name> read_name(const std::string& path, bool may_have_marker = true);
  void warm(std::vector<std::string> paths);
  Result<std::vector<std::string>> subdirectories(const std::string& path);

 private:
  Result<void> read_from_drives(const std::string& path, Key& key);
  Result<Name> read_name_from_drives(const std::string& path, bool may_have_marker);

  const Pools& pools_;
  PendingKeys& pending_keys_;
  BySet<SetReader> sets_;
};

}  // namespace xlfs

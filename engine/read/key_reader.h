#pragma once

#include "engine/read/pending_keys.h"
#include "engine/roster/election.h"

namespace xlfs {

// The committed state of keys, from the overlay or the drives. Paths are object paths. Thread-safe.
class KeyReader {
 public:
  struct Key {
    XlMeta meta;
    PendingKeys::Lookup lookup;
  };

  // All that one directory name stands for.
  struct Name {
    XlMeta object;
    XlMeta marker;
    bool may_have_children = false;
    // It was not in the kernel's cache, so the names beside it may not be either.
    bool was_cold = false;
  };

  KeyReader(DriveSet& drives, PendingKeys& pending_keys, DamageReport report_damage)
      : drives_(drives), pending_keys_(pending_keys), report_damage_(std::move(report_damage)) {}

  Electorate electorate() const { return {drives_.size(), drives_.current(), verified_}; }
  // The drives whose copies count.
  DriveMask voters() const { return verified_ ? drives_.current() : drives_.reachable(); }
  void set_verified(bool verified) { verified_ = verified; }
  PendingKeys& pending_keys() { return pending_keys_; }

  Result<Key> read(const std::string& path);
  // A caller that has just listed the directory may know that there is no marker.
  Result<Name> read_name(const std::string& path, bool may_have_marker = true);
  // Brings the entries at these paths, or their absence, into the kernel's cache, many at a time.
  void warm(std::vector<std::string> paths);
  bool is_warm(const std::string& path);
  // The subdirectories of `path`, sorted. Some may be data directories.
  Result<std::vector<std::string>> subdirectories(const std::string& path);
  // Straight from the drives, so the key must be locked, or checked for change afterwards.
  // Empty if no drive has any of it inline, whatever the version's flag says.
  Result<std::optional<std::string>> inline_bytes(const std::string& path,
                                                  const StoredVersion& version);
  // Has the key healed if the copies differ.
  Result<XlMeta> decide(const std::string& path, const MetaCopies& copies);
  // Sets the copies of those of `drives` that answer.
  void read_copies(const std::string& path, DriveMask drives, MetaCopy::Extent extent,
                   MetaCopies& copies);

 private:
  struct Probe;

  // Asks on this thread where memory has the answer, and else through the drives' own.
  template <typename T, typename Question>
  std::vector<std::optional<T>> ask(DriveMask drives, const Question& question,
                                    bool* waited = nullptr);
  // Enough voters that, if they agree, no fault within the parity has misled them all.
  DriveMask witnesses() const;
  Result<XlMeta> read_from_drives(const std::string& path);
  Result<Name> read_name_from_drives(const std::string& path, bool may_have_marker);

  DriveSet& drives_;
  PendingKeys& pending_keys_;
  const DamageReport report_damage_;
  std::atomic<bool> verified_ = false;
};

}  // namespace xlfs

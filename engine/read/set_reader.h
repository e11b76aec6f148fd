#pragma once

#include "engine/parts/shard_reader.h"
#include "engine/roster/election.h"

namespace xlfs {

// Reads what the drives of one erasure set have of keys, by their object paths. Thread-safe.
//
// It reads xl.meta from enough drives that a stale one cannot decide alone, and asks the rest if
// those differ. What the kernel has cached is read on the caller's thread, and anything else on the
// drives' threads. It knows nothing of batches under way, so a key must be locked, or be checked
// for change afterwards, as KeyReader does.
class SetReader {
 public:
  // All that one directory name stands for.
  struct Name {
    XlMeta object;
    XlMeta marker;
    bool may_have_children = false;
    // The name was not in the kernel's cache, so the names beside it may not be either.
    bool was_cold = false;
  };

  SetReader(DriveSet& drives, DamageReport report_damage)
      : drives_(drives), report_damage_(std::move(report_damage)) {}

  Electorate electorate() const { return {drives_.size(), drives_.current(), verified_}; }
  // The drives whose copies count.
  DriveMask voters() const { return verified_ ? drives_.current() : drives_.reachable(); }
  void set_verified(bool verified) { verified_ = verified; }

  Result<XlMeta> read(const std::string& path);
  // A caller that has just listed the directory may know that there is no marker.
  Result<Name> read_name(const std::string& path, bool may_have_marker);
  // Brings the entries at these paths, or their absence, into the kernel's cache, many at a time.
  // The paths are of one directory.
  void warm(std::vector<std::string> paths);
  // The subdirectories of `path`, merged with `names`. Both are sorted. Some may be data
  // directories.
  Result<std::vector<std::string>> subdirectories(const std::string& path,
                                                  std::vector<std::string> names = {});

  // A version's inline bytes. Empty if no drive has an inline shard, whatever the version's flag
  // says.
  Result<std::optional<std::string>> inline_bytes(const std::string& path,
                                                  const StoredVersion& version);
  // The key's newest entry and its inline bytes, from no more drives than the bytes need. So few
  // may all be stale: the caller must know from elsewhere which entry is current. Empty if those
  // drives differ, or the entry is not inline.
  std::optional<std::pair<StoredVersion, std::string>> read_small(const std::string& path);
  // Elects the key's entries from `copies`, and asks for a heal if the copies differ.
  Result<XlMeta> decide(const std::string& path, const MetaCopies& copies);
  // Reads the key from `drives` into `copies`. A drive that does not answer leaves kUnknown.
  void read_copies(const std::string& path, DriveMask drives, MetaCopy::Extent extent,
                   MetaCopies& copies);

 private:
  struct Probe;

  // Asks on this thread if the kernel's cache has the answer, and otherwise on the drive's threads.
  template <typename T, typename Question>
  std::vector<std::optional<T>> ask(DriveMask drives, const Question& question,
                                    bool* waited = nullptr);
  // The voters to ask first about a key: enough that no fault within the parity can mislead them
  // all.
  DriveMask witnesses(std::string_view path) const;
  DriveMask some_voters(std::string_view path, int count) const;

  DriveSet& drives_;
  const DamageReport report_damage_;
  std::atomic<bool> verified_ = false;
};

}  // namespace xlfs

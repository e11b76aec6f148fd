#pragma once

#include "engine/api/heal_report.h"
#include "engine/commit/commit_log.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// Makes the online drives agree on keys, one at a time, and adds up what that took. Files are put
// in place only once they are flushed, so a power cut leaves a drive no worse off. Writers of the
// key wait only while its metadata is healed. For one thread.
class KeyHealer {
 public:
  // All references must outlive the healer.
  struct Wiring {
    DriveSet& drives;
    KeyReader& reader;
    VersionOpener& opener;
    BucketTable& buckets;
    CommitLog& log;
    KeyLocks& locks;
    Pins& pins;
  };

  KeyHealer(const Wiring& wiring, HealOptions options)
      : wiring_(wiring), drives_(wiring.drives), options_(std::move(options)) {}

  // Gives the names of the key's data directories. Fails if the key cannot be decided just now.
  Result<std::set<std::string>> heal(const std::string& path);
  // Removes the data directory `name` from the key at `path`, unless a version has it.
  Result<void> remove_if_orphaned(const std::string& path, const std::string& name);
  // Takes `path` out of the namespace of `drives`: into the trash where a current drive proves it
  // stale, and otherwise into the directory of what is set aside.
  void discard(DriveMask drives, const std::string& path);

  HealReport& report() { return report_; }
  // Whether the metadata of every key so far is now the same on all online drives.
  bool all_decided() const { return all_decided_; }

 private:
  // What a drive has of one part.
  struct PartFile {
    bool sound = false;
    FileStatus status;
  };
  using PartFiles = std::vector<PartFile>;

  // These need the key's lock. A drive that has been wiped is not heard.
  MetaCopies read_copies(const std::string& path, MetaCopy::Extent extent);
  Result<std::vector<StoredVersion>> heal_metadata(const std::string& path);
  void rewrite(const std::shared_ptr<KeyChange>& key, const MetaCopies& copies,
               uint64_t fingerprint, bool is_corrected);
  // True if it changed the version.
  bool correct_inline_flag(const std::string& path, StoredVersion& version,
                           const MetaCopies& copies);

  Result<void> heal_parts(const std::string& path, const StoredVersion& version,
                          std::span<const std::shared_ptr<const VersionPart>> parts);
  // Makes the part's file at `temporary` on `targets`, and gives the drives where that worked.
  Result<DriveMask> rebuild(const VersionPart& part, const std::string& temporary,
                            DriveMask targets, const std::string& sharing,
                            std::optional<int> witness);
  Result<void> install(const std::string& path, const StoredVersion& version, DriveMask drives,
                       const std::string& temporary, const std::string& target);
  void note_lost(const std::string& path, const VersionId& id, const Error& why);

  const Wiring wiring_;
  DriveSet& drives_;
  const HealOptions options_;
  HealReport report_;
  bool all_decided_ = true;
  bool changed_ = false;
  // For files that several parts share on a sound drive: the path of one that was rebuilt, and on
  // which drives.
  std::unordered_map<std::string, std::pair<std::string, DriveMask>> rebuilt_;
};

}  // namespace xlfs

#pragma once

#include "engine/api/heal_report.h"
#include "engine/commit/commit_log.h"
#include "engine/heal/key_loss.h"
#include "engine/heal/rebuilt_files.h"

namespace xlfs {

// Makes the online drives of one set agree on keys, one key at a time, and counts the work. For one
// thread.
//
// The healer locks a key, elects its xl.meta and rewrites the copies that differ. It then rebuilds
// missing or damaged part files without the lock, and takes the lock again only to move them into
// place. Files are flushed before they replace anything, so a power cut leaves a drive no worse
// off. What parity cannot rebuild is fetched from elsewhere (loss_mender.h), or else reported and
// left in place. TreeHealer runs healers over many keys, and Upkeep decides when.
class KeyHealer {
 public:
  // All references must outlive the healer.
  struct Wiring {
    Roster& set;
    SetReader& reader;
    KeyReader& keys;
    VersionOpener& opener;
    BucketTable& buckets;
    CommitLog& log;
    KeyLocks& locks;
    Pins& pins;
    LossFetcher fetch_lost;
    // Grows with each call that a user makes.
    std::function<uint64_t()> count_uses;
  };

  // Healers that work side by side share `rebuilt`.
  KeyHealer(const Wiring& wiring, HealOptions options,
            std::shared_ptr<RebuiltFiles> rebuilt = std::make_shared<RebuiltFiles>())
      : wiring_(wiring),
        drives_(wiring.set.drives()),
        options_(std::move(options)),
        rebuilt_(std::move(rebuilt)) {}

  // From now on, a large part is left for later if it could still lose `spare` shards or more.
  void put_off_parts_with(std::optional<int> spare) { put_off_spare_ = spare; }
  bool has_put_off() const { return has_put_off_; }
  // The size of the data that has been put on a drive that lacked it, before erasure coding.
  uint64_t restored_bytes() const { return restored_bytes_; }

  // Heals one key, and gives the names of its data directories. Fails if too few drives can say
  // what the key holds just now.
  Result<std::set<std::string>> heal(const std::string& path);
  // Removes the data directory `name` from the key at `path`, unless a version has it.
  Result<void> remove_if_orphaned(const std::string& path, const std::string& name);
  // Moves `path` out of its bucket on `drives`. It goes to the trash on a drive that is known to be
  // stale, and otherwise to the set-aside directory.
  void discard(DriveMask drives, const std::string& path);

  HealReport& report() { return report_; }
  // Whether the metadata of every key so far is now the same on all online drives.
  bool all_decided() const { return all_decided_; }

 private:
  // What a drive has of one part.
  struct PartFile {
    bool sound = false;
    FileStatus status;
    bool gives_io_error = false;
  };
  using PartFiles = std::vector<PartFile>;

  Result<std::set<std::string>> heal_from_drives(const std::string& path);
  // Whether the key still has any entry, or the metadata, that `loss_` tells of.
  bool is_still_lost(const std::string& path);

  // These need the key's lock. read_copies() takes no answer from a drive that has been wiped.
  MetaCopies read_copies(const std::string& path, MetaCopy::Extent extent);
  // For a key of which no copy is sound. Mends those of `copies` that it can, in memory, and gives
  // their drives.
  DriveMask salvage(const std::string& path, MetaCopies& copies);
  // Counts an xl.meta that is damaged against each of those drives.
  void note_damaged_meta(const std::string& path, DriveMask drives);
  Result<std::vector<StoredVersion>> heal_metadata(const std::string& path);
  // Corrects the key's row in the index, if that does not fit what this set was found to have.
  void check_index(const std::string& path, const Result<std::vector<StoredVersion>>& versions);
  void rewrite(const std::shared_ptr<KeyChange>& key, const MetaCopies& copies,
               uint64_t fingerprint, bool is_corrected, DriveMask salvaged);
  // Makes the version's inline flag say where its bytes really are. True if that changed the flag.
  bool correct_inline_flag(const std::string& path, StoredVersion& version,
                           const MetaCopies& copies);

  // A file of the right size counts as sound. But if the drive is behind, and so its files
  // `may_be_torn` by a power cut, those that it may not have flushed are read.
  static Result<PartFiles> examine_parts(Drive& drive, std::span<const ShardFiles> parts,
                                         bool may_be_torn);
  Result<void> heal_parts(const std::string& path, const StoredVersion& version,
                          std::span<const std::shared_ptr<const VersionPart>> parts);
  // Gives those of `present` whose file is sound. `statuses` are those of the files, by position.
  Result<DriveMask> verify(const ShardFiles& files, DriveMask present,
                           const std::array<FileStatus, kMaxDrives>& statuses);
  Result<void> check_not_cancelled() const;
  Result<void> note_read(uint64_t bytes);
  // Makes the part's file at `temporary` on `targets`, and gives the drives where that worked. A
  // file that several parts share is known to rebuilt_ by the name `sharing`. If it has been
  // rebuilt already, this links to it, after checking on the drive `witness` that it is still the
  // same file.
  Result<DriveMask> rebuild(const VersionPart& part, const std::string& temporary,
                            DriveMask sources, DriveMask targets, const std::string& sharing,
                            std::optional<int> witness);
  Result<void> install(const std::string& path, const StoredVersion& version, DriveMask drives,
                       const std::string& temporary, const std::string& target);
  void note_mended(DriveMask drives);
  void note_lost(const std::string& path, const VersionId& id, const Error& why);

  const Wiring wiring_;
  DriveSet& drives_;
  const HealOptions options_;
  HealReport report_;
  bool all_decided_ = true;
  std::optional<int> put_off_spare_;
  bool has_put_off_ = false;
  uint64_t restored_bytes_ = 0;
  // These four are about the present key.
  bool changed_ = false;
  KeyLoss loss_;
  uint64_t meta_bytes_read_ = 0;
  // The last part that an earlier heal has done, until this heal has passed it.
  std::optional<PartPlace> skipping_to_;
  ScrubMemory own_memory_;
  ScrubMemory& memory_ = options_.memory != nullptr ? *options_.memory : own_memory_;
  const std::shared_ptr<RebuiltFiles> rebuilt_;
};

}  // namespace xlfs

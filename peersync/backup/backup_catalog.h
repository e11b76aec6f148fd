#pragma once

#include <list>

#include "peersync/backup/manifest.h"

namespace xlfs::backup {

// Is told of each object or manifest that is missing or damaged. Calls never overlap.
using ProblemSink = std::function<void(const std::string& what, const std::string& cause)>;

// A manifest as it was found at the destination.
struct FoundManifest {
  Position position;
  // The manifest's own object. Its version is empty if only its pages were found.
  StoredObject object;
  // When the snapshot first reached the destination, by the store's clock.
  Timestamp stored_at;
  Manifest manifest;
  // Why the manifest cannot be read, or "". It then has only the pages that bear its name.
  std::string failure;
  // The manifest that it builds on or, if that is lost, the last one before it. May be null.
  const FoundManifest* previous = nullptr;
  // Whether it, and all that it builds on, are there.
  bool is_whole = false;
};

// The snapshots in a backup.
//
// Whoever has the sender's key can put new versions and delete markers over any object, but cannot
// remove a version. So only the oldest version of a manifest counts, and it names everything else
// by version.
class BackupCatalog {
 public:
  // The destination must outlive the catalog.
  static Result<std::unique_ptr<BackupCatalog>> read(Destination& destination);

  // One for each snapshot whose manifest was stored, in the order in which they were.
  const std::vector<const FoundManifest*>& snapshots() const { return snapshots_; }
  // Those, the manifests that a prune has replaced, and the remains of interrupted runs.
  const std::list<FoundManifest>& all() const { return all_; }
  // The snapshot with that name or id, or for "" the last one. A name that several have is refused.
  Result<const FoundManifest*> choose(std::string_view name) const;

  // Visits one manifest's own records, in order.
  Result<void> read_records(const FoundManifest& found, const std::function<void(Record)>& visit,
                            const ProblemSink& on_problem) const;
  // The tree of a snapshot, as far as it can be read.
  Result<Records> tree_of(const FoundManifest& found, const ProblemSink& on_problem) const;

 private:
  explicit BackupCatalog(Destination& destination) : destination_(destination) {}

  Result<void> find_manifests(std::string_view directory);
  Result<void> read_manifests();
  Result<void> find_loose_pages();
  void link();

  Destination& destination_;
  std::list<FoundManifest> all_;
  std::vector<const FoundManifest*> snapshots_;
};

}  // namespace xlfs::backup

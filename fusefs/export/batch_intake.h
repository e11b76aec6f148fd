#pragma once

#include "fusefs/export/linked_files.h"
#include "fusefs/export/site_export.h"
#include "fusefs/export/written_bytes.h"

namespace xlfs {

// Checks one batch from another host's mount, and commits it whole. A batch that is sent again,
// after its reply was lost, gets the same answer.
class BatchIntake {
 public:
  // What all batches share.
  struct Shared {
    UploadShelf uploads;
    // Held by a batch that changes hard links, from reading their records until its commit. It is
    // taken before the fence's lease.
    std::mutex links_mutex;
  };

  // The references must outlive it.
  BatchIntake(const ExportParts& parts, Shared& shared, const Call& call,
              site_wire::WriteBatch batch)
      : parts_(parts), shared_(shared), call_(call), batch_(std::move(batch)) {}

  // Gives an entry for each key that it wrote or removed, and for each other name of their files.
  Result<site_wire::Page> commit();

 private:
  Result<void> authorize();
  Result<void> check_metadata(const site_wire::Write& write) const;
  Result<void> read_current();
  const ObjectVersion* current(std::string_view key) const;
  // Leases every key that the batch concerns, and finds the hard links among them.
  Result<LinkedFiles> lease();
  Result<bool> was_committed_before();
  Result<PutVersion> put_for(const site_wire::Write& write, WrittenBytes& bytes) const;
  // Gives the versions that the batch has added.
  Result<LinkedFiles::Versions> apply(const LinkedFiles& links);
  Result<site_wire::Page> answer(const LinkedFiles::Versions& added,
                                 const std::set<std::string>& other_names);

  const ExportParts& parts_;
  Shared& shared_;
  const Call& call_;
  site_wire::WriteBatch batch_;
  LinkedFiles::Versions current_;
  std::unique_lock<std::mutex> links_lock_{shared_.links_mutex, std::defer_lock};
  std::unique_ptr<Lease> lease_;
};

// Tells the audit log and `xlfs top` of one change by another host. `new_key` is for a rename.
void report_change(const ExportParts& parts, const Call& call, const char* operation,
                   std::string_view key, std::string_view new_key = {},
                   std::string_view refusal = {});

}  // namespace xlfs

#pragma once

#include "engine/api/object.h"

// Iceberg's table and view metadata, and the REST spec's changes to it, as JSON text in and out.
//
// A commit checks the request's requirements against the old metadata, and applies its updates to a
// copy, so it succeeds or fails as a whole. Fields that xlfs does not know are kept. Nothing here
// does I/O. A bad request gives kInvalidArgument, and one that lost a race kPreconditionFailed.
namespace xlfs::iceberg {

struct Snapshot {
  int64_t id = 0;
  // Empty if the snapshot names its manifests itself, as format version 1 allows.
  std::string manifest_list;
  std::vector<std::string> manifests;
  uint64_t added_files = 0;
  // Whether a branch or a tag points at the snapshot.
  bool is_head = false;
  bool is_encrypted = false;
};

// What the catalog itself needs of a metadata file.
struct Outline {
  Uuid uuid;
  // Without a final slash.
  std::string location;
  Metadata properties;
  std::vector<Snapshot> snapshots;
  std::vector<std::string> statistics_files;
  // Earlier metadata files.
  std::vector<std::string> logged_files;
};

struct Document {
  std::string text;
  Outline outline;
};

struct CommitContext {
  // The metadata that is changed, and its location. Both are empty if there is none yet.
  std::string_view base;
  std::string_view base_location;
  // The id for a new table or view whose request gives none.
  Uuid new_uuid;
  // A new table or view whose request gives no location is put at this prefix plus its id.
  std::string location_prefix;
  int64_t now_ms = 0;
};

Result<Outline> outline_of_table(std::string_view metadata);
Result<Outline> outline_of_view(std::string_view metadata);

// From a CreateTableRequest or a CreateViewRequest.
Result<Document> create_table(std::string_view request, const CommitContext& context);
Result<Document> create_view(std::string_view request, const CommitContext& context);

// From a CommitTableRequest or a CommitViewRequest. Empty if the request changes nothing.
Result<std::optional<Document>> commit_table(std::string_view request,
                                             const CommitContext& context);
Result<std::optional<Document>> commit_view(std::string_view request, const CommitContext& context);

// Table metadata less the snapshots that no branch or tag points at.
Result<std::string> with_heads_only(std::string_view metadata);

}  // namespace xlfs::iceberg

#pragma once

#include "engine/api/object.h"

// Table and view metadata, and the REST spec's changes to it, as JSON text in and out. Nothing here
// does I/O. A bad request fails with kInvalidArgument, and one that lost a race with
// kPreconditionFailed.
namespace xlfs::iceberg {

struct Snapshot {
  int64_t id = 0;
  // Empty if it names its manifests itself, as format version 1 allows.
  std::string manifest_list;
  std::vector<std::string> manifests;
  uint64_t added_files = 0;
  // Whether a branch or a tag points at it.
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
  // For what is created without an id of its own.
  Uuid new_uuid;
  // What is created without a location goes to this plus its id.
  std::string location_prefix;
  int64_t now_ms = 0;
};

Result<Outline> outline_of_table(std::string_view metadata);
Result<Outline> outline_of_view(std::string_view metadata);

// From a CreateTableRequest or a CreateViewRequest.
Result<Document> create_table(std::string_view request, const CommitContext& context);
Result<Document> create_view(std::string_view request, const CommitContext& context);

// From a CommitTableRequest or a CommitViewRequest. Empty if it changes nothing.
Result<std::optional<Document>> commit_table(std::string_view request,
                                             const CommitContext& context);
Result<std::optional<Document>> commit_view(std::string_view request, const CommitContext& context);

// Table metadata less the snapshots that no branch or tag points at.
Result<std::string> with_heads_only(std::string_view metadata);

}  // namespace xlfs::iceberg

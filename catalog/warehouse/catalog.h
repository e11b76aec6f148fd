#pragma once

#include "catalog/warehouse/warehouse.h"

namespace xlfs::catalog {

// What an action is done to.
struct Subject {
  Kind kind = Kind::kNamespace;
  Name name;
  // Absent if the action is on the warehouse, as creating and listing are. Nil if there is no such
  // table or view.
  std::optional<Uuid> uuid;
};

// What one caller may do in one warehouse. This base class allows everything.
class Permissions {
 public:
  virtual ~Permissions() = default;
  // An action of s3tables, without that prefix.
  virtual Result<void> check(std::string_view /*action*/, const Subject& /*subject*/) const {
    return {};
  }
  virtual Result<void> check_file(std::string_view /*s3_action*/, std::string_view /*key*/) const {
    return {};
  }
};

struct Page {
  std::string after;
  size_t limit = SIZE_MAX;
};

struct Loaded {
  // Empty for a staged table.
  std::string location;
  std::string metadata;
  Entry entry;
};

struct PropertyChanges {
  std::vector<std::string> updated;
  std::vector<std::string> removed;
  std::vector<std::string> missing;
};

struct Commit {
  Name name;
  // A CommitTableRequest or a CommitViewRequest.
  std::string request;
  // Whether the request has the requirement assert-create.
  bool creates = false;
};

// The operations of the REST spec on one warehouse, for one request. Each checks the caller's
// permissions before it reveals anything, and fails with the codes of errors.h.
class Catalog {
 public:
  // The references must outlive the catalog.
  Catalog(Warehouse& warehouse, const Permissions& permissions)
      : warehouse_(warehouse), permissions_(permissions) {}

  // Gives the last part of each name.
  Result<std::vector<std::string>> list(Kind kind, const Namespace& space, const Page& page);

  // Makes the namespace's parents too. Both give its properties, which include its location.
  Result<Metadata> create_namespace(const Namespace& space, Metadata properties);
  Result<Metadata> load_namespace(const Namespace& space);
  Result<PropertyChanges> update_namespace(const Namespace& space, const Metadata& updates,
                                           const std::vector<std::string>& removals);
  Result<void> drop_namespace(const Namespace& space);

  // `action` is what the caller must be allowed.
  Result<Entry> find(Kind kind, const Name& name, std::string_view action);
  Result<Loaded> load(Kind kind, const Name& name);
  Result<Loaded> create(Kind kind, const Name& name, std::string_view request, bool is_staged);
  Result<Loaded> register_file(Kind kind, const Name& name, std::string_view uri, bool overwrite);
  // Makes all of the commits, or none.
  Result<std::vector<Loaded>> commit(Kind kind, std::span<const Commit> commits);
  Result<void> rename(Kind kind, const Name& from, const Name& to);
  Result<void> drop(Kind kind, const Name& name, bool purge);

  // The batch of the last change that was made through this object.
  std::optional<BatchId> batch() const { return batch_; }

 private:
  // A commit that is ready to be stored.
  struct Draft {
    Record record;
    std::vector<PutVersion> files;
    // Metadata files that the tables ask to have deleted afterwards.
    std::vector<std::string> obsolete;
  };

  Result<const Pointers*> shown();
  Result<void> check_free(const Name& name);
  Result<void> store(Leader& leader, Draft draft);
  iceberg::CommitContext commit_context(const Namespace& space) const;
  Result<iceberg::Document> read_document(const Entry& entry) const;
  Result<void> check_place(const Entry& entry, const std::string& directory) const;
  Result<void> place(Entry& entry, const iceberg::Outline& outline);
  Result<Loaded> add_version(Draft& draft, Entry entry, iceberg::Document document);
  Result<Loaded> add_commit(Draft& draft, Kind kind, const Commit& commit);
  Result<iceberg::Outline> check_purge(const Entry& entry) const;
  Result<void> purge_files(Entry entry, const iceberg::Outline& outline);

  Warehouse& warehouse_;
  const Permissions& permissions_;
  std::optional<BatchId> batch_;
};

// "CreateTable" from "Create", and so on.
std::string action_on(std::string_view verb, Kind kind);

}  // namespace xlfs::catalog

// The operations of a Catalog that read or write a table's or a view's files.

#include <algorithm>
#include <set>

#include "catalog/warehouse/catalog.h"
#include "catalog/warehouse/errors.h"
#include "catalog/warehouse/warehouses.h"

namespace xlfs::catalog {
namespace {

bool property_is(const iceberg::Outline& outline, std::string_view name, std::string_view value) {
  return to_lower(value_of(outline.properties, name)) == value;
}

std::string new_metadata_key(const Entry& entry) {
  return concat(entry.home, "metadata/", zero_padded(entry.version, 5), '-', Uuid::random().str(),
                ".metadata.json");
}

}  // namespace

iceberg::CommitContext Catalog::commit_context() const {
  return {.new_uuid = Uuid::random(),
          .location_prefix = warehouse_.files().uri_of(""),
          .now_ms = unix_ns(warehouse_.context().clock.now()) / 1'000'000};
}

// A bad stored file is no fault of the request, so it gives a server error.
Result<iceberg::Document> Catalog::read_document(const Entry& entry) const {
  auto document = warehouse_.files().read_document(entry.kind, entry.metadata_key);
  if (document) return document;
  return api_error(kUnreadable, concat("the metadata of ", entry.name.str(), " at ",
                                       warehouse_.files().uri_of(entry.metadata_key),
                                       " cannot be read: ", document.error().message));
}

Result<void> Catalog::store(Leader& leader, Draft draft) {
  batch_ = XLFS_TRY(leader.append(std::move(draft.record), std::move(draft.files)));
  for (const std::string& old : draft.obsolete) {
    const auto removed =
        remove_files(warehouse_, old, [&old](const std::string& key) { return key == old; });
    if (!removed) {
      warehouse_.context().logger.warn(old, " was not deleted: ", removed.error().message);
    }
  }
  return {};
}

// Whoever controls a table may write and purge the files at its location. So any location but the
// usual one takes the right to write there, and to update the tables that are there already.
Result<void> Catalog::place(Entry& entry, const iceberg::Outline& outline) {
  const BucketFiles& files = warehouse_.files();
  for (const char* name : {"write.data.path", "write.metadata.path"}) {
    if (outline.properties.contains(name))
      XLFS_TRY(files.key_of(value_of(outline.properties, name)));
  }
  const std::string home = XLFS_TRY(files.key_of(outline.location)) + '/';
  const Uuid uuid = outline.uuid.is_nil() ? entry.id : outline.uuid;
  const bool is_as_before = entry.home == home && (entry.uuid == uuid || outline.uuid.is_nil());
  entry.home = home;
  entry.uuid = uuid;
  if (is_as_before) return {};
  const std::string usual = uuid.str() + '/';
  if (home != usual) XLFS_TRY(permissions_.check_file("s3:PutObject", home));
  for (const std::string& prefix : {home, usual}) {
    for (const Entry& other : warehouse_.pointers().owners_of(prefix)) {
      if (other.id == entry.id) continue;
      XLFS_TRY(permissions_.check(action_on("Update", other.kind),
                                  {other.kind, other.name, other.uuid}));
    }
  }
  return {};
}

Result<Loaded> Catalog::add_version(Draft& draft, Entry entry, iceberg::Document document) {
  XLFS_TRY(place(entry, document.outline));
  const BucketFiles& files = warehouse_.files();
  entry.metadata_key = new_metadata_key(entry);
  draft.files.push_back(
      XLFS_TRY(files.put(entry.metadata_key, document.text, warehouse_.context().clock.now())));
  Loaded loaded{files.uri_of(entry.metadata_key), std::move(document.text)};
  draft.record.entries.push_back(std::move(entry));
  return loaded;
}

Result<Loaded> Catalog::load(Kind kind, const Name& name) {
  Entry entry = XLFS_TRY(find(kind, name, action_on("Get", kind)));
  for (;;) {
    auto document = read_document(entry);
    if (document) {
      return Loaded{warehouse_.files().uri_of(entry.metadata_key), std::move(document->text)};
    }
    // The file may have gone because the pointer moved on meanwhile.
    const std::string tried = entry.metadata_key;
    entry = XLFS_TRY(find(kind, name, action_on("Get", kind)));
    if (entry.metadata_key == tried) return document.error();
  }
}

Result<Loaded> Catalog::create(Kind kind, const Name& name, std::string_view request,
                               bool is_staged) {
  XLFS_TRY(permissions_.check(action_on("Create", kind), {kind, name}));
  Loaded loaded;
  XLFS_TRY(warehouse_.lead([&](Leader& leader) -> Result<void> {
    XLFS_TRY(check_free(name));
    auto document =
        XLFS_TRY(kind == Kind::kView ? iceberg::create_view(request, commit_context())
                                     : iceberg::create_table(request, commit_context()));
    Draft draft;
    loaded = XLFS_TRY(add_version(draft, {kind, Uuid::random(), name}, std::move(document)));
    if (!is_staged) return store(leader, std::move(draft));
    loaded.location.clear();
    return {};
  }));
  return loaded;
}

Result<Loaded> Catalog::register_file(Kind kind, const Name& name, std::string_view uri,
                                      bool overwrite) {
  XLFS_TRY(permissions_.check(action_on("Register", kind), {kind, name}));
  const BucketFiles& files = warehouse_.files();
  const std::string key = XLFS_TRY(files.key_of(uri));
  XLFS_TRY(permissions_.check_file("s3:GetObject", key));
  Loaded loaded{files.uri_of(key)};
  XLFS_TRY(warehouse_.lead([&](Leader& leader) -> Result<void> {
    Entry entry{kind, Uuid::random(), name};
    if (const auto holder = warehouse_.pointers().find(name);
        overwrite && holder && holder->kind == kind) {
      entry = XLFS_TRY(find(kind, name, action_on("Update", kind)));
    } else {
      XLFS_TRY(check_free(name));
    }
    auto document = files.read_document(kind, key);
    if (!document) {
      return invalid(uri, " cannot be registered: ", document.error().message);
    }
    XLFS_TRY(place(entry, document->outline));
    entry.metadata_key = key;
    loaded.metadata = std::move(document->text);
    return store(leader, {{.entries = {entry}}});
  }));
  return loaded;
}

Result<Loaded> Catalog::add_commit(Draft& draft, Kind kind, const Commit& commit) {
  iceberg::CommitContext context = commit_context();
  if (commit.creates && kind == Kind::kTable) {
    XLFS_TRY(permissions_.check("CreateTable", {kind, commit.name}));
    const auto is_free = check_free(commit.name);
    if (is_free.is(ErrorCode::kExists)) {
      return Error(ErrorCode::kPreconditionFailed, describe(is_free.error()).message);
    }
    XLFS_TRY(is_free);
    auto created = XLFS_TRY(iceberg::commit_table(commit.request, context));
    return add_version(draft, {kind, Uuid::random(), commit.name}, std::move(*created));
  }
  const BucketFiles& files = warehouse_.files();
  const Entry entry = XLFS_TRY(find(kind, commit.name, action_on("Update", kind)));
  const iceberg::Document base = XLFS_TRY(read_document(entry));
  const std::string base_location = files.uri_of(entry.metadata_key);
  context.base = base.text;
  context.base_location = base_location;
  auto next = XLFS_TRY(kind == Kind::kView ? iceberg::commit_view(commit.request, context)
                                           : iceberg::commit_table(commit.request, context));
  if (!next) return Loaded{base_location, base.text};

  if (property_is(next->outline, "write.metadata.delete-after-commit.enabled", "true") &&
      warehouse_.pointers().owners_of(entry.home).size() == 1) {
    const std::vector<std::string>& kept = next->outline.logged_files;
    for (const std::string& uri : base.outline.logged_files) {
      const auto key = files.key_of(uri);
      if (key && key->starts_with(entry.home) && !contains(kept, uri)) {
        draft.obsolete.push_back(*key);
      }
    }
  }
  return add_version(draft, entry, std::move(*next));
}

Result<std::vector<Loaded>> Catalog::commit(Kind kind, std::span<const Commit> commits) {
  std::set<Name> names;
  for (const Commit& commit : commits) {
    if (names.insert(commit.name).second) continue;
    return invalid("the transaction changes ", commit.name.str(), " twice");
  }
  std::vector<Loaded> results;
  XLFS_TRY(warehouse_.lead([&](Leader& leader) -> Result<void> {
    Draft draft;
    for (const Commit& commit : commits) {
      auto added = add_commit(draft, kind, commit);
      if (added.is(ErrorCode::kPreconditionFailed)) {
        return Error(added.error().code, commit.name.str(), ": ", added.error().message);
      }
      results.push_back(XLFS_TRY(added));
    }
    if (draft.record.entries.empty()) return {};
    if (draft.record.entries.size() > 1) draft.record.purpose = Record::Purpose::kTransaction;
    return store(leader, std::move(draft));
  }));
  return results;
}

Result<void> Catalog::check_purge(const Entry& entry) const {
  for (const Entry& other : warehouse_.pointers().owners_of(entry.home)) {
    if (other.id == entry.id) continue;
    return invalid(entry.name.str(), " shares its location with ", other.name.str(),
                   "; drop it without purging");
  }
  const auto document = read_document(entry);
  if (!document) {
    return api_error(kUnreadable, concat(document.error().message,
                                         ". It may forbid a purge; drop it without purging"));
  }
  if (property_is(document->outline, "gc.enabled", "false")) {
    return invalid(entry.name.str(), " has gc.enabled=false; drop it without purging");
  }
  return {};
}

// Only the usual location is known to hold nothing but the table's own files.
Result<void> Catalog::purge_files(const Entry& entry) {
  if (entry.home == entry.uuid.str() + '/') {
    return remove_files(warehouse_, entry.home, [](const std::string&) { return true; });
  }
  const BucketFiles& files = warehouse_.files();
  NamedFiles named;
  named.gather(files, entry);
  std::set<std::string> logged;
  const iceberg::Document document = XLFS_TRY(read_document(entry));
  for (const std::string& uri : document.outline.logged_files) {
    if (auto key = files.key_of(uri)) logged.insert(key.take());
  }
  return remove_files(warehouse_, entry.home, [&](const std::string& key) {
    return (named.contains(key) || logged.contains(key)) &&
           permissions_.check_file("s3:DeleteObject", key).ok();
  });
}

Result<void> Catalog::drop(Kind kind, const Name& name, bool purge) {
  // The files are removed under the same lock, so that nobody registers them meanwhile.
  return warehouse_.lead([&](Leader& leader) -> Result<void> {
    Entry entry = XLFS_TRY(find(kind, name, action_on("Delete", kind)));
    if (purge) XLFS_TRY(check_purge(entry));
    entry.is_dropped = true;
    XLFS_TRY(store(leader, {{.entries = {entry}}}));
    const auto purged = purge ? purge_files(entry) : Result<void>();
    if (purged) return {};
    return api_error(kUnreadable, concat(name.str(), " was dropped, but files are left in ",
                                         warehouse_.files().uri_of(entry.home), ": ",
                                         describe(purged.error()).message));
  });
}

}  // namespace xlfs::catalog

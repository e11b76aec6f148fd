// The operations of a Catalog that read or write a table's or a view's files.

#include <algorithm>
#include <set>

#include "catalog/warehouse/catalog.h"
#include "catalog/warehouse/errors.h"
#include "catalog/warehouse/locations.h"

namespace xlfs::catalog {
namespace {

bool property_is(const iceberg::Outline& outline, std::string_view name, std::string_view value) {
  return to_lower(value_of(outline.properties, name)) == value;
}

// A record from before directories were recorded lacks those that the properties name.
Entry with_write_directories(Entry entry, const BucketFiles& files,
                             const iceberg::Outline& outline) {
  if (const auto directories = write_directories(files, outline)) {
    for (const std::string& directory : *directories) add_directory(entry, directory);
  }
  return entry;
}

// Whether the directory is known to be set aside for this table. One in a namespace's location that
// is not its home may be a path for data, which a table that was dropped or is staged can share.
bool is_reserved_for(const Entry& entry, const std::string& directory) {
  const auto reserved = reserved_directory_of(directory);
  if (!reserved || reserved->directory != directory) return false;
  return reserved->space ? directory == entry.home : reserved->table == entry.uuid;
}

}  // namespace

iceberg::CommitContext Catalog::commit_context(const Namespace& space) const {
  const BucketFiles& files = warehouse_.files();
  const Metadata properties = warehouse_.pointers().find(Name{space}).value_or(Entry()).properties;
  const auto given = location_prefix(files, value_of(properties, kLocationProperty));
  return {.new_uuid = Uuid::random(),
          .location_prefix = given ? *given : files.uri_of(""),
          .now_ms = unix_ns(warehouse_.context().clock.now()) / 1'000'000};
}

// A bad stored file is no fault of the request, so it gives a server error.
Result<iceberg::Document> Catalog::read_document(const Entry& entry) const {
  auto document = warehouse_.files().read_document(entry.kind, entry.metadata_key);
  if (document) return document;
  return api_error(kUnreadable, "the metadata of ", entry.name.str(), " at ",
                   warehouse_.files().uri_of(entry.metadata_key),
                   " cannot be read: ", document.error().message);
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

// Whoever controls a table may write and purge the files in its directories. So any directory but
// the usual one takes the right to write there, and to update the tables that are there already.
Result<void> Catalog::check_place(const Entry& entry, const std::string& directory) const {
  if (directory != entry.uuid.str() + '/')
    XLFS_TRY(permissions_.check_file("s3:PutObject", directory));
  // Tables may share a directory for their data, as long as it is not set aside for one of them.
  const Pointers& pointers = warehouse_.pointers();
  for (const Entry& other : reserved_directory_of(directory) ? pointers.users_of(directory)
                                                             : pointers.owners_of(directory)) {
    if (other.id == entry.id) continue;
    XLFS_TRY(
        permissions_.check(action_on("Update", other.kind), {other.kind, other.name, other.uuid}));
  }
  return {};
}

Result<void> Catalog::place(Entry& entry, const iceberg::Outline& outline) {
  const BucketFiles& files = warehouse_.files();
  const std::vector<std::string> written = XLFS_TRY(write_directories(files, outline));
  const Entry before = entry;
  entry.home = XLFS_TRY(files.key_of(outline.location)) + '/';
  entry.uuid = outline.uuid.is_nil() ? entry.id : outline.uuid;
  const bool is_same_table = entry.uuid == before.uuid || outline.uuid.is_nil();
  if (entry.home != before.home || !is_same_table) {
    XLFS_TRY(check_place(entry, entry.home));
    XLFS_TRY(check_place(entry, entry.uuid.str() + '/'));
    // A table that moves leaves its files where they are.
    entry.other_directories.clear();
    for (const std::string& directory : before.directories()) {
      if (is_same_table) add_directory(entry, directory);
    }
  }
  for (const std::string& directory : written) {
    if (add_directory(entry, directory)) XLFS_TRY(check_place(entry, directory));
  }
  return {};
}

Result<Loaded> Catalog::add_version(Draft& draft, Entry entry, iceberg::Document document) {
  XLFS_TRY(place(entry, document.outline));
  const BucketFiles& files = warehouse_.files();
  entry.metadata_key = XLFS_TRY(new_metadata_key(files, entry, document.outline));
  draft.files.push_back(
      XLFS_TRY(files.put(entry.metadata_key, document.text, warehouse_.context().clock.now())));
  draft.record.entries.push_back(entry);
  return Loaded{files.uri_of(entry.metadata_key), std::move(document.text), entry};
}

Result<Loaded> Catalog::load(Kind kind, const Name& name) {
  Entry entry = XLFS_TRY(find(kind, name, action_on("Get", kind)));
  for (;;) {
    auto document = read_document(entry);
    if (document) {
      const BucketFiles& files = warehouse_.files();
      return Loaded{files.uri_of(entry.metadata_key), std::move(document->text),
                    with_write_directories(entry, files, document->outline)};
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
    const iceberg::CommitContext context = commit_context(name.space);
    auto document = XLFS_TRY(kind == Kind::kView ? iceberg::create_view(request, context)
                                                 : iceberg::create_table(request, context));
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
    loaded.entry = entry;
    return store(leader, {{.entries = {entry}}});
  }));
  return loaded;
}

Result<Loaded> Catalog::add_commit(Draft& draft, Kind kind, const Commit& commit) {
  iceberg::CommitContext context = commit_context(commit.name.space);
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
  if (!next) return Loaded{base_location, base.text, entry};

  if (property_is(next->outline, "write.metadata.delete-after-commit.enabled", "true") &&
      warehouse_.pointers().owners_of(entry.home).size() == 1) {
    const std::vector<std::string>& kept = next->outline.logged_files;
    for (const std::string& uri : base.outline.logged_files) {
      const auto key = files.key_of(uri);
      if (!key || contains(kept, uri)) continue;
      const auto holds = [&key](const std::string& directory) {
        return key->starts_with(directory);
      };
      if (holds(entry.home) || (std::ranges::any_of(entry.other_directories, holds) &&
                                permissions_.check_file("s3:DeleteObject", *key).ok())) {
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

Result<iceberg::Outline> Catalog::check_purge(const Entry& entry) const {
  std::vector<Entry> sharers = warehouse_.pointers().owners_of(entry.home);
  // A copy of the table names the same files, even after one of the two has moved.
  for (const std::string& directory : entry.directories()) {
    for (Entry& user : warehouse_.pointers().users_of(directory)) {
      if (user.uuid == entry.uuid) sharers.push_back(std::move(user));
    }
  }
  for (const Entry& other : sharers) {
    if (other.id == entry.id) continue;
    return invalid(entry.name.str(), " shares its location with ", other.name.str(),
                   "; drop it without purging");
  }
  auto document = read_document(entry);
  if (!document) {
    return api_error(kUnreadable, document.error().message,
                     ". It may forbid a purge; drop it without purging");
  }
  if (property_is(document->outline, "gc.enabled", "false")) {
    return invalid(entry.name.str(), " has gc.enabled=false; drop it without purging");
  }
  return std::move(document->outline);
}

// The entry must have been dropped. Where other files may lie, only those that it names go.
Result<void> Catalog::purge_files(Entry entry, const iceberg::Outline& outline) {
  const BucketFiles& files = warehouse_.files();
  entry = with_write_directories(std::move(entry), files, outline);
  const std::vector<std::string> directories = entry.directories();
  const auto is_own = [&](const std::string& directory) {
    return is_reserved_for(entry, directory) && warehouse_.pointers().users_of(directory).empty();
  };
  NamedFiles named;
  if (!std::ranges::all_of(directories, is_own)) named.gather(files, entry);
  std::set<std::string> logged;
  for (const std::string& uri : outline.logged_files) {
    if (auto key = files.key_of(uri)) logged.insert(key.take());
  }
  for (const std::string& directory : directories) {
    const bool takes_all = is_own(directory);
    XLFS_TRY(remove_files(warehouse_, directory, [&](const std::string& key) {
      return takes_all || ((named.contains(key) || logged.contains(key)) &&
                           permissions_.check_file("s3:DeleteObject", key).ok());
    }));
  }
  return {};
}

Result<void> Catalog::drop(Kind kind, const Name& name, bool purge) {
  // The files are removed under the same lock, so that nobody registers them meanwhile.
  return warehouse_.lead([&](Leader& leader) -> Result<void> {
    Entry entry = XLFS_TRY(find(kind, name, action_on("Delete", kind)));
    iceberg::Outline outline;
    if (purge) outline = XLFS_TRY(check_purge(entry));
    entry.is_dropped = true;
    XLFS_TRY(store(leader, {{.entries = {entry}}}));
    const auto purged = purge ? purge_files(entry, outline) : Result<void>();
    if (purged) return {};
    return api_error(kUnreadable, name.str(), " was dropped, but files are left in ",
                     warehouse_.files().uri_of(entry.home), ": ", describe(purged.error()).message);
  });
}

}  // namespace xlfs::catalog

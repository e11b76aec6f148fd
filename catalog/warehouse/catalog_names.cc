// The operations of a Catalog that deal in names alone.

#include "catalog/warehouse/catalog.h"
#include "catalog/warehouse/errors.h"
#include "catalog/warehouse/locations.h"

namespace xlfs::catalog {
namespace {

constexpr size_t kMaxNameBytes = 255;
constexpr size_t kMaxLevels = 10;
constexpr size_t kMaxPropertyBytes = 64 * kKiB;

Result<void> check_word(std::string_view word) {
  if (!word.empty() && word.size() <= kMaxNameBytes && printable(word) == word) return {};
  return invalid("a name is 1 to 255 bytes of UTF-8 without control characters");
}

Result<void> check_properties(const Metadata& properties) {
  size_t size_bytes = 0;
  for (const auto& [key, value] : properties) size_bytes += key.size() + value.size();
  if (size_bytes <= kMaxPropertyBytes) return {};
  return invalid("the properties of a namespace may take 64 KiB");
}

Result<void> check_location(const BucketFiles& files, const Metadata& properties) {
  if (properties.contains(kLocationProperty))
    XLFS_TRY(location_prefix(files, value_of(properties, kLocationProperty)));
  return {};
}

Metadata with_location(const BucketFiles& files, const Entry& space) {
  Metadata properties = space.properties;
  properties.emplace(kLocationProperty, usual_location(files, space));
  return properties;
}

}  // namespace

std::string action_on(std::string_view verb, Kind kind) {
  std::string action = concat(verb, noun_of(kind));
  action[verb.size()] += 'A' - 'a';
  return action;
}

Result<const Pointers*> Catalog::shown() {
  static const Pointers kNothing;
  if (warehouse_.context().role == Role::kRebuilding) return &kNothing;
  XLFS_TRY(warehouse_.prepare());
  return &warehouse_.pointers();
}

Result<std::vector<std::string>> Catalog::list(Kind kind, const Namespace& space,
                                               const Page& page) {
  XLFS_TRY(permissions_.check(action_on("List", kind) + 's', {Kind::kNamespace, {space}}));
  const Pointers& pointers = *XLFS_TRY(shown());
  if (!space.empty() && !pointers.has_namespace(space)) return no_such(Kind::kNamespace, {space});
  return pointers.list(space, kind, page.after, page.limit);
}

Result<Metadata> Catalog::create_namespace(const Namespace& space, Metadata properties) {
  XLFS_TRY(permissions_.check("CreateNamespace", {Kind::kNamespace, {space}}));
  if (space.empty() || space.size() > kMaxLevels) {
    return invalid("a namespace has 1 to 10 levels");
  }
  for (const std::string& level : space) XLFS_TRY(check_word(level));
  XLFS_TRY(check_properties(properties));
  XLFS_TRY(check_location(warehouse_.files(), properties));
  Metadata stored;
  XLFS_TRY(warehouse_.lead([&](Leader& leader) -> Result<void> {
    Draft draft;
    for (Name name{space}; !name.space.empty() && !warehouse_.pointers().find(name);
         name.space.pop_back()) {
      draft.record.entries.push_back({Kind::kNamespace, Uuid::random(), name});
    }
    if (draft.record.entries.empty()) return name_taken(Kind::kNamespace, {space});
    draft.record.entries.front().properties = std::move(properties);
    stored = with_location(warehouse_.files(), draft.record.entries.front());
    return store(leader, std::move(draft));
  }));
  return stored;
}

Result<Metadata> Catalog::load_namespace(const Namespace& space) {
  XLFS_TRY(permissions_.check("GetNamespace", {Kind::kNamespace, {space}}));
  const Pointers& pointers = *XLFS_TRY(shown());
  if (const auto entry = pointers.find({space})) return with_location(warehouse_.files(), *entry);
  if (pointers.has_namespace(space)) return Metadata();
  return no_such(Kind::kNamespace, {space});
}

Result<PropertyChanges> Catalog::update_namespace(const Namespace& space, const Metadata& updates,
                                                  const std::vector<std::string>& removals) {
  PropertyChanges changes;
  XLFS_TRY(warehouse_.lead([&](Leader& leader) -> Result<void> {
    Entry entry = XLFS_TRY(find(Kind::kNamespace, {space}, "UpdateNamespaceProperties"));
    for (const std::string& key : removals) {
      if (updates.contains(key)) {
        return api_error(kUnprocessable, "the property ", key, " is both set and removed");
      }
      (entry.properties.erase(key) > 0 ? changes.removed : changes.missing).push_back(key);
    }
    for (const auto& [key, value] : updates) {
      entry.properties[key] = value;
      changes.updated.push_back(key);
    }
    XLFS_TRY(check_properties(entry.properties));
    XLFS_TRY(check_location(warehouse_.files(), updates));
    return store(leader, {{.entries = {entry}}});
  }));
  return changes;
}

Result<void> Catalog::drop_namespace(const Namespace& space) {
  return warehouse_.lead([&](Leader& leader) -> Result<void> {
    Entry entry = XLFS_TRY(find(Kind::kNamespace, {space}, "DeleteNamespace"));
    if (warehouse_.pointers().has_contents(space)) {
      return api_error(kNamespaceNotEmpty, "the namespace ", entry.name.str(),
                       " is not empty; drop what is in it first");
    }
    entry.is_dropped = true;
    return store(leader, {{.entries = {entry}}});
  });
}

Result<Entry> Catalog::find(Kind kind, const Name& name, std::string_view action) {
  auto entry = XLFS_TRY(shown())->find(name);
  if (entry && entry->kind != kind) entry.reset();
  Subject subject{kind, name};
  if (kind != Kind::kNamespace) subject.uuid = entry ? entry->uuid : Uuid{};
  XLFS_TRY(permissions_.check(action, subject));
  if (!entry) return no_such(kind, name);
  return std::move(*entry);
}

Result<void> Catalog::check_free(const Name& name) {
  XLFS_TRY(check_word(name.leaf));
  const Pointers& pointers = warehouse_.pointers();
  if (!pointers.find({name.space})) return no_such(Kind::kNamespace, {name.space});
  if (const auto holder = pointers.find(name)) return name_taken(holder->kind, name);
  return {};
}

Result<void> Catalog::rename(Kind kind, const Name& from, const Name& to) {
  return warehouse_.lead([&](Leader& leader) -> Result<void> {
    const std::string action = action_on("Rename", kind);
    Entry entry = XLFS_TRY(find(kind, from, action));
    XLFS_TRY(permissions_.check(action, {kind, to, entry.uuid}));
    XLFS_TRY(check_free(to));
    entry.name = to;
    return store(leader, {{.entries = {entry}}});
  });
}

}  // namespace xlfs::catalog

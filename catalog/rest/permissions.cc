#include "catalog/rest/permissions.h"

#include <set>

#include "catalog/warehouse/locations.h"

namespace xlfs::catalog {

Access access_to(std::string_view warehouse, const Subject& subject) {
  Access access{.arn = concat("arn:aws:s3tables:::bucket/", warehouse)};
  if (subject.uuid) access.arn += concat('/', noun_of(subject.kind), '/', subject.uuid->str());
  if (!subject.name.space.empty()) {
    access.conditions["s3tables:namespace"] = {Name{subject.name.space}.str()};
  }
  if (!subject.name.leaf.empty()) {
    access.conditions[concat("s3tables:", noun_of(subject.kind), "Name")] = {subject.name.leaf};
  }
  return access;
}

std::vector<iam::TableResource> tables_at(const Warehouse& warehouse, std::string_view key) {
  const auto reserved = reserved_directory_of(key);
  // By Iceberg's id, since a table that is registered twice is still one.
  std::map<Uuid, Name> names;
  std::set<Uuid> holders;
  for (const Entry& user : warehouse.pointers().users_of(key)) {
    names[user.uuid] = user.name;
    if (reserved && contains(user.directories(), reserved->directory)) holders.insert(user.uuid);
  }
  std::optional<Uuid> owner;
  if (reserved && names.empty()) {
    // The table may be staged. It then has no name, and in a namespace's location no known id.
    owner = reserved->table.value_or(Uuid());
    const auto space = reserved->space ? warehouse.pointers().find(*reserved->space) : std::nullopt;
    names[*owner] = space ? Name{space->name.space} : Name();
  } else if (reserved && reserved->table && names.contains(*reserved->table)) {
    owner = reserved->table;
  } else if (holders.size() == 1) {
    owner = *holders.begin();
  }
  std::vector<iam::TableResource> tables;
  for (const auto& [uuid, name] : names) {
    Access access = access_to(warehouse.name(), {Kind::kTable, name, uuid});
    tables.push_back({std::move(access.arn), std::move(access.conditions), uuid == owner});
  }
  return tables;
}

Result<void> CallerPermissions::check(std::string_view action, const Subject& subject) const {
  const std::string full_action = concat("s3tables:", action);
  Access access = access_to(warehouse_, subject);
  access.action = full_action;
  return call_.authorize(access);
}

Result<void> CallerPermissions::check_file(std::string_view s3_action, std::string_view key) const {
  return call_.authorize(s3_action, warehouse_, key);
}

}  // namespace xlfs::catalog

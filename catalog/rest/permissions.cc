#include "catalog/rest/permissions.h"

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

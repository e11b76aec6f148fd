#pragma once

#include "catalog/warehouse/catalog.h"
#include "peersync/gateway/route.h"
#include "peersync/iam/table_lookup.h"

namespace xlfs::catalog {

// The resource and the conditions by which policies refer to a subject. The action is left empty.
Access access_to(std::string_view warehouse, const Subject& subject);

// The tables that policies take a key of the warehouse to belong to, as an iam::TableLookup does.
// Rights to a table extend only to a directory that is reserved for it (locations.h).
std::vector<iam::TableResource> tables_at(const Warehouse& warehouse, std::string_view key);

// What the policies allow the caller of one request.
class CallerPermissions : public Permissions {
 public:
  // The call must outlive this object.
  CallerPermissions(const Call& call, std::string warehouse)
      : call_(call), warehouse_(std::move(warehouse)) {}

  Result<void> check(std::string_view action, const Subject& subject) const override;
  Result<void> check_file(std::string_view s3_action, std::string_view key) const override;

 private:
  const Call& call_;
  const std::string warehouse_;
};

}  // namespace xlfs::catalog

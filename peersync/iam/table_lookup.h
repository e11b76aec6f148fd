#pragma once

#include <functional>

#include "peersync/auth/access.h"

namespace xlfs::iam {

// A table that an object of a warehouse belongs to.
struct TableResource {
  std::string arn;
  Conditions conditions;
  // Whether a right to the table's data is a right to the object. A denial applies in any case.
  bool implies_access = false;
};
// Finds the tables of an object or of a prefix, of which at most one implies access. Gives none
// unless the bucket is a warehouse. Thread-safe.
using TableLookup =
    std::function<std::vector<TableResource>(std::string_view bucket, std::string_view key)>;

}  // namespace xlfs::iam

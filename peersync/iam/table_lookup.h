#pragma once

#include <functional>

#include "peersync/auth/access.h"

namespace xlfs::iam {

// The table that an object of a warehouse belongs to.
struct TableResource {
  std::string arn;
  Conditions conditions;
};
// Finds an object's table. Gives nothing unless the bucket is a warehouse. Thread-safe.
using TableLookup =
    std::function<std::optional<TableResource>(std::string_view bucket, std::string_view key)>;

}  // namespace xlfs::iam

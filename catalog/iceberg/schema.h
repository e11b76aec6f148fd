#pragma once

#include "catalog/json/shape.h"

// Schemas, partition specs and sort orders. Each check gives its subject back in a canonical form,
// without its own id, so that equal ones compare equal. Only .cc files include this.
namespace xlfs::iceberg {

// Partition field ids start above this.
constexpr int64_t kNoPartitionField = 999;

struct CheckedSchema {
  Json schema;
  // The type of each field, element, key and value by id: a primitive's name, or else "struct",
  // "list" or "map".
  std::map<int64_t, std::string> types;
  // The first format version that can hold the schema.
  int64_t format_version = 1;

  int64_t highest_id() const { return types.empty() ? 0 : types.rbegin()->first; }
};
Result<CheckedSchema> check_schema(const Json& schema);

// Numbers the fields of a checked schema from 1, as in a new table. Maps old ids to new ones.
std::map<int64_t, int64_t> renumber(Json& schema);

// A field without an id gets that of the same field in `earlier_specs`, or one after `last_id`.
Result<Json> check_spec(const Json& spec, const Json& earlier_specs, int64_t last_id);
Result<Json> check_sort_order(const Json& order);
// Whether the fields of a checked spec or sort order have sources that suit their transforms.
Result<void> check_sources(const Json& spec_or_order, const CheckedSchema& schema);

// Adds `item` to `list` under the next id, which is at least `first_id`, unless the list has an
// equal item. Gives the id of the item in the list.
int64_t add_once(Json& list, const char* id_key, Json item, int64_t first_id);

}  // namespace xlfs::iceberg

#pragma once

#include "catalog/iceberg/metadata.h"
#include "catalog/json/shape.h"

// What the code for tables and for views shares. Only .cc files include this.
namespace xlfs::iceberg {

// Stands for the schema, spec, sort order or view version that the same commit added last.
constexpr int64_t kLastAdded = -1;
constexpr int64_t kMaxFormatVersion = 3;

// The names of a list in table metadata, of its items' ids, and of the field that chooses an item.
struct ChoiceList {
  const char* list;
  const char* id_key;
  const char* choice;

  const Json* chosen_in(const Json& table) const {
    return find_by_id(member_at(table, list), id_key, number_at(table, choice));
  }
};
constexpr ChoiceList kSchemas{"schemas", "schema-id", "current-schema-id"};
constexpr ChoiceList kSpecs{"partition-specs", "spec-id", "default-spec-id"};
constexpr ChoiceList kSortOrders{"sort-orders", "order-id", "default-sort-order-id"};

// Checks table metadata and fills in what old writers leave out, so that every list is there.
// Fields that are not understood are kept.
Result<Json> parse_table(std::string_view text);
Result<void> check_snapshot(const Json& snapshot);
Result<void> check_ref(const Json& ref);
// Derives the fields that repeat others, and drops those that the table's format version lacks.
Result<Document> finish_table(Json table);

Result<Uuid> uuid_at(const Json& object, const char* name);
Result<std::string> location_at(const Json& object);
// Reads a property that counts something. The result is at least 1.
size_t count_property(const Json& metadata, const char* name, size_t otherwise);
Error conflict(std::string_view why);

// Gives the id at `key` of `update`, which must be kLastAdded or the id of an item of `list`.
Result<int64_t> chosen_id(const Json& update, const char* key, std::optional<int64_t> last_added,
                          const Json& list, const char* id_key);

// Applies assign-uuid, set-location, set-properties or remove-properties, and refuses the rest.
Result<void> apply_common_update(Json& metadata, const Json& update, const char* uuid_key);

}  // namespace xlfs::iceberg

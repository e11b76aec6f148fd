#include "catalog/iceberg/documents.h"

#include <set>

#include "catalog/iceberg/schema.h"

namespace xlfs::iceberg {
namespace {

using enum Shape;

Result<void> check_table_shape(const Json& table) {
  XLFS_TRY(check_shape(table, "table metadata", {{"format-version", kInt}}));
  const int64_t version = number_at(table, "format-version");
  if (version < 1 || version > kMaxFormatVersion) {
    return invalid("the table has format version ", version, "; xlfs takes 1 to 3");
  }
  const bool modern = version > 1;
  return check_shape(table, "table metadata",
                     {{"table-uuid", kText, modern},
                      {"location", kText},
                      {"last-updated-ms", kLong},
                      {"last-column-id", kInt},
                      {"last-sequence-number", kLong, modern},
                      {"next-row-id", kLong, version > 2},
                      {"schema", kObject, !has(table, "schemas")},
                      {"schemas", kObjects, modern},
                      {"current-schema-id", kInt, has(table, "schemas")},
                      {"partition-spec", kObjects, !has(table, "partition-specs")},
                      {"partition-specs", kObjects, modern},
                      {"default-spec-id", kInt, has(table, "partition-specs")},
                      {"last-partition-id", kInt, modern},
                      {"sort-orders", kObjects, modern},
                      {"default-sort-order-id", kInt, has(table, "sort-orders")},
                      {"properties", kTextMap, kOptional},
                      {"current-snapshot-id", kLong, kOptional},
                      {"refs", kObject, kOptional},
                      {"snapshots", kObjects, kOptional},
                      {"snapshot-log", kObjects, kOptional},
                      {"metadata-log", kObjects, kOptional},
                      {"statistics", kObjects, kOptional},
                      {"partition-statistics", kObjects, kOptional},
                      {"encryption-keys", kObjects, kOptional}});
}

Result<void> modernise_version_1(Json& table) {
  if (!has(table, "schemas")) {
    Json schema = table["schema"];
    XLFS_TRY(check_shape(schema, "a schema", {{"schema-id", kInt, kOptional}}));
    schema["schema-id"] = table["current-schema-id"] = number_at(schema, "schema-id", 0);
    table["schemas"].push_back(std::move(schema));
  }
  if (!has(table, "partition-specs")) {
    Json spec = XLFS_TRY(check_spec({{"fields", table["partition-spec"]}}, {}, kNoPartitionField));
    spec["spec-id"] = table["default-spec-id"] = 0;
    table["partition-specs"].push_back(std::move(spec));
  }
  if (!has(table, "last-partition-id")) {
    int64_t last = kNoPartitionField;
    for (const Json& spec : table["partition-specs"]) {
      last = highest_id(member_at(spec, "fields"), "field-id", last);
    }
    table["last-partition-id"] = last;
  }
  if (!has(table, "sort-orders")) {
    table["sort-orders"].push_back({{"order-id", 0}, {"fields", Json::array()}});
    table["default-sort-order-id"] = 0;
  }
  table["last-sequence-number"] = 0;
  return {};
}

Result<void> check_choices(const Json& table) {
  for (const ChoiceList& names : {kSchemas, kSpecs, kSortOrders}) {
    const std::string what = concat("each of ", names.list);
    for (const Json& item : member_at(table, names.list)) {
      XLFS_TRY(check_shape(item, what, {{names.id_key, kInt}, {"fields", kObjects}}));
    }
    if (names.chosen_in(table) == nullptr) {
      return invalid("the table's ", names.choice, " names none of its ", names.list);
    }
  }
  return {};
}

std::set<int64_t> heads_of(const Json& table) {
  std::set<int64_t> heads;
  for (const Json& ref : member_at(table, "refs")) heads.insert(number_at(ref, "snapshot-id"));
  return heads;
}

Result<Outline> outline_of(const Json& table) {
  Outline outline{.location = XLFS_TRY(location_at(table))};
  if (has(table, "table-uuid")) outline.uuid = XLFS_TRY(uuid_at(table, "table-uuid"));
  outline.properties = text_map_at(table, "properties");
  std::set<int64_t> heads = heads_of(table);
  for (const Json& snapshot : member_at(table, "snapshots")) {
    const int64_t id = number_at(snapshot, "snapshot-id");
    const std::string added = text_at(member_at(snapshot, "summary"), "added-data-files");
    outline.snapshots.push_back(
        {id, text_at(snapshot, "manifest-list"), texts_at(snapshot, "manifests"),
         parse_integer<uint64_t>(added).value_or(0), heads.erase(id) > 0, has(snapshot, "key-id")});
  }
  if (!heads.empty()) {
    return invalid("a ref points at the unknown snapshot ", *heads.begin());
  }
  for (const char* list : {"statistics", "partition-statistics"}) {
    for (const Json& file : member_at(table, list)) {
      outline.statistics_files.push_back(text_at(file, "statistics-path"));
    }
  }
  for (const Json& file : member_at(table, "metadata-log")) {
    outline.logged_files.push_back(text_at(file, "metadata-file"));
  }
  return outline;
}

}  // namespace

Result<Json> parse_table(std::string_view text) {
  Json table = without_nulls(XLFS_TRY(parse_document(text)));
  XLFS_TRY(check_table_shape(table));
  if (number_at(table, "format-version") == 1) XLFS_TRY(modernise_version_1(table));
  XLFS_TRY(check_choices(table));
  for (const char* list : {"snapshots", "snapshot-log", "metadata-log", "statistics",
                           "partition-statistics", "encryption-keys"}) {
    table.emplace(list, Json::array());
  }
  for (const char* map : {"properties", "refs"}) table.emplace(map, Json::object());
  for (const Json& snapshot : table["snapshots"]) XLFS_TRY(check_snapshot(snapshot));
  for (const Json& ref : table["refs"]) XLFS_TRY(check_ref(ref));
  if (const int64_t current = number_at(table, "current-snapshot-id"); current != -1) {
    table["refs"].emplace("main", Json{{"snapshot-id", current}, {"type", "branch"}});
    if (number_at(table["refs"]["main"], "snapshot-id") != current) {
      return invalid("the table's current-snapshot-id is not the head of its main branch");
    }
  }
  return table;
}

Result<void> check_snapshot(const Json& snapshot) {
  return check_shape(snapshot, "a snapshot",
                     {{"snapshot-id", kLong},
                      {"timestamp-ms", kLong},
                      {"manifest-list", kText, !has(snapshot, "manifests")},
                      {"manifests", kTexts, kOptional},
                      {"parent-snapshot-id", kLong, kOptional},
                      {"sequence-number", kLong, kOptional},
                      {"first-row-id", kLong, kOptional},
                      {"added-rows", kLong, kOptional},
                      {"schema-id", kInt, kOptional},
                      {"summary", kTextMap, kOptional}});
}

Result<void> check_ref(const Json& ref) {
  XLFS_TRY(check_shape(ref, "a ref",
                       {{"snapshot-id", kLong},
                        {"type", kText},
                        {"max-ref-age-ms", kLong, kOptional},
                        {"max-snapshot-age-ms", kLong, kOptional},
                        {"min-snapshots-to-keep", kInt, kOptional}}));
  const std::string type = text_at(ref, "type");
  if (type == "branch" || type == "tag") return {};
  return invalid("a ref needs 'type' to be branch or tag");
}

Result<Document> finish_table(Json table) {
  XLFS_TRY(check_choices(table));
  Document document{.outline = XLFS_TRY(outline_of(table))};
  const int64_t version = number_at(table, "format-version");
  if (version == 1) {
    table["schema"] = *kSchemas.chosen_in(table);
    table["partition-spec"] = member_at(*kSpecs.chosen_in(table), "fields");
    table.erase("last-sequence-number");
  } else {
    table.erase("schema");
    table.erase("partition-spec");
  }
  if (table["encryption-keys"].empty()) table.erase("encryption-keys");
  table["current-snapshot-id"] = member_at(member_at(table["refs"], "main"), "snapshot-id");
  // Old readers need the field, and do not accept null in it.
  if (version < 3 && !has(table, "current-snapshot-id")) table["current-snapshot-id"] = -1;
  document.text = dump_json(table);
  return document;
}

Result<Outline> outline_of_table(std::string_view metadata) {
  return outline_of(XLFS_TRY(parse_table(metadata)));
}

Result<std::string> with_heads_only(std::string_view metadata) {
  Json table = XLFS_TRY(parse_table(metadata));
  erase_where(table["snapshots"], [heads = heads_of(table)](const Json& snapshot) {
    return !heads.contains(number_at(snapshot, "snapshot-id"));
  });
  return XLFS_TRY(finish_table(std::move(table))).text;
}

Result<Uuid> uuid_at(const Json& object, const char* name) {
  const auto uuid = Uuid::parse(text_at(object, name));
  if (!uuid || uuid->is_nil()) return invalid("'", name, "' must be a UUID");
  return *uuid;
}

Result<std::string> location_at(const Json& object) {
  std::string location = text_at(object, "location");
  while (location.ends_with('/')) location.pop_back();
  if (location.empty()) return invalid("'location' must be a URI");
  return location;
}

size_t count_property(const Json& metadata, const char* name, size_t otherwise) {
  const auto count = parse_integer<int32_t>(text_at(member_at(metadata, "properties"), name));
  return count ? std::max(*count, 1) : otherwise;
}

Error conflict(std::string_view why) {
  return Error(ErrorCode::kPreconditionFailed, why, "; load it again and retry");
}

Result<int64_t> chosen_id(const Json& update, const char* key, std::optional<int64_t> last_added,
                          const Json& list, const char* id_key) {
  XLFS_TRY(check_shape(update, "an update", {{key, kInt}}));
  const int64_t id = number_at(update, key);
  if (id == kLastAdded) {
    if (last_added) return *last_added;
    return invalid(key, " -1 stands for the one added last, but this commit added none");
  }
  if (find_by_id(list, id_key, id) == nullptr) return invalid("there is no ", key, ' ', id);
  return id;
}

Result<void> apply_common_update(Json& metadata, const Json& update, const char* uuid_key) {
  const std::string action = text_at(update, "action");
  if (action == "assign-uuid") {
    const Uuid uuid = XLFS_TRY(uuid_at(update, "uuid"));
    if (has(metadata, uuid_key) && XLFS_TRY(uuid_at(metadata, uuid_key)) != uuid) {
      return invalid("a UUID cannot be changed once it is assigned");
    }
    metadata[uuid_key] = uuid.str();
  } else if (action == "set-location") {
    metadata["location"] = XLFS_TRY(location_at(update));
  } else if (action == "set-properties") {
    XLFS_TRY(check_shape(update, action, {{"updates", kTextMap}}));
    metadata["properties"].update(member_at(update, "updates"));
  } else if (action == "remove-properties") {
    XLFS_TRY(check_shape(update, action, {{"removals", kTexts}}));
    for (const std::string& name : texts_at(update, "removals")) metadata["properties"].erase(name);
  } else {
    return invalid("'", action, "' is not an update that applies here");
  }
  return {};
}

}  // namespace xlfs::iceberg

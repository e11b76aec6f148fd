#include <algorithm>
#include <array>
#include <set>

#include "catalog/iceberg/documents.h"
#include "catalog/iceberg/schema.h"

namespace xlfs::iceberg {
namespace {

using enum Shape;

constexpr int64_t kDefaultFormatVersion = 2;

struct NumberRequirement {
  std::string_view type;
  const char* stated;
  const char* actual;
};

constexpr std::array<NumberRequirement, 5> kNumberRequirements = {{
    {"assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id"},
    {"assert-current-schema-id", "current-schema-id", "current-schema-id"},
    {"assert-last-assigned-partition-id", "last-assigned-partition-id", "last-partition-id"},
    {"assert-default-spec-id", "default-spec-id", "default-spec-id"},
    {"assert-default-sort-order-id", "default-sort-order-id", "default-sort-order-id"},
}};

Result<void> check_requirement(const Json& table, const Json& requirement) {
  const std::string type = text_at(requirement, "type");
  if (type == "assert-create") return conflict("the table exists already");
  if (type == "assert-table-uuid") {
    if (XLFS_TRY(uuid_at(requirement, "uuid")) == Uuid::parse(text_at(table, "table-uuid"))) {
      return {};
    }
    return conflict("the table was replaced by another of the same name");
  }
  if (type == "assert-ref-snapshot-id") {
    XLFS_TRY(check_shape(requirement, type, {{"ref", kText}, {"snapshot-id", kLong, kOptional}}));
    const std::string name = text_at(requirement, "ref");
    const Json& refs = member_at(table, "refs");
    const Json head = refs.contains(name) ? refs.at(name) : Json();
    if (has(head, "snapshot-id") == has(requirement, "snapshot-id") &&
        number_at(head, "snapshot-id") == number_at(requirement, "snapshot-id")) {
      return {};
    }
    return conflict(concat("the branch or tag '", name, "' of the table has changed"));
  }
  for (const NumberRequirement& known : kNumberRequirements) {
    if (type != known.type) continue;
    XLFS_TRY(check_shape(requirement, type, {{known.stated, kInt}}));
    const int64_t actual = number_at(table, known.actual);
    if (actual == number_at(requirement, known.stated)) return {};
    return conflict(concat("the table's ", known.stated, " has changed to ", actual));
  }
  return invalid("'", type, "' is not a requirement of a table");
}

std::set<int64_t> ids_at(const Json& update, const char* name) {
  std::set<int64_t> ids;
  for (const Json& id : member_at(update, name)) ids.insert(id.get<int64_t>());
  return ids;
}

void erase_ids(Json& list, const char* key, const std::set<int64_t>& ids) {
  erase_where(list, [&](const Json& item) { return ids.contains(number_at(item, key)); });
}

// If the commit has an upgrade, the table starts at version 1, and the upgrade sets its version.
Json empty_table(const Json& updates) {
  const auto upgrade = std::ranges::find_if(updates, [](const Json& update) {
    return text_at(update, "action") == "upgrade-format-version";
  });
  Json table = {{"format-version", upgrade == updates.end() ? kDefaultFormatVersion : 1},
                {"last-column-id", 0},
                {"last-sequence-number", 0},
                {"last-partition-id", kNoPartitionField},
                {"properties", Json::object()},
                {"refs", Json::object()}};
  for (const char* list :
       {"schemas", "partition-specs", "sort-orders", "snapshots", "snapshot-log", "metadata-log",
        "statistics", "partition-statistics", "encryption-keys"}) {
    table[list] = Json::array();
  }
  return table;
}

// Applies the updates of one commit.
class TableEditor {
 public:
  TableEditor(Json table, const CommitContext& context)
      : table_(std::move(table)), context_(context), first_head_(main_head()) {}

  Result<void> apply(const Json& update);
  const Json& table() const { return table_; }
  Result<Document> finish();

 private:
  int64_t version() const { return number_at(table_, "format-version"); }
  int64_t main_head() const {
    return number_at(member_at(member_at(table_, "refs"), "main"), "snapshot-id");
  }
  void raise(const char* key, int64_t value) {
    table_[key] = std::max(number_at(table_, key), value);
  }

  Result<void> upgrade(const Json& update);
  Result<void> add_schema(const Json& update);
  Result<void> add_spec(const Json& update);
  Result<void> add_sort_order(const Json& update);
  Result<void> choose(const Json& update, const char* key, const ChoiceList& names);
  Result<void> remove_unused(const Json& update, const char* key, const ChoiceList& names);
  Result<void> add_snapshot(const Json& update);
  Result<void> take_row_ids(const Json& snapshot);
  Result<void> set_ref(const Json& update);
  Result<void> remove_snapshots(const Json& update);
  Result<void> set_statistics(const Json& update, const char* list);
  Result<void> remove_statistics(const Json& update, const char* list);
  Result<void> add_encryption_key(const Json& update);
  Result<void> remove_named(const Json& update, bool is_ref);
  void complete_new_table();
  Result<void> check_layout();

  Json table_;
  const CommitContext& context_;
  const int64_t first_head_;
  // The id that this commit added last, by the name of the list.
  std::map<std::string, std::optional<int64_t>> last_added_;
  std::set<int64_t> added_snapshots_;
  bool layout_changed_ = false;
};

Result<void> TableEditor::apply(const Json& update) {
  const std::string action = text_at(update, "action");
  if (action == "upgrade-format-version") return upgrade(update);
  if (action == "add-schema") return add_schema(update);
  if (action == "add-spec") return add_spec(update);
  if (action == "add-sort-order") return add_sort_order(update);
  if (action == "set-current-schema") return choose(update, "schema-id", kSchemas);
  if (action == "set-default-spec") return choose(update, "spec-id", kSpecs);
  if (action == "set-default-sort-order") return choose(update, "sort-order-id", kSortOrders);
  if (action == "remove-schemas") return remove_unused(update, "schema-ids", kSchemas);
  if (action == "remove-partition-specs") return remove_unused(update, "spec-ids", kSpecs);
  if (action == "add-snapshot") return add_snapshot(update);
  if (action == "set-snapshot-ref") return set_ref(update);
  if (action == "remove-snapshots") return remove_snapshots(update);
  if (action == "remove-snapshot-ref") return remove_named(update, true);
  if (action == "add-encryption-key") return add_encryption_key(update);
  if (action == "remove-encryption-key") return remove_named(update, false);
  for (const char* list : {"statistics", "partition-statistics"}) {
    if (action == concat("set-", list)) return set_statistics(update, list);
    if (action == concat("remove-", list)) return remove_statistics(update, list);
  }
  return apply_common_update(table_, update, "table-uuid");
}

Result<void> TableEditor::upgrade(const Json& update) {
  XLFS_TRY(check_shape(update, "upgrade-format-version", {{"format-version", kInt}}));
  const int64_t wanted = number_at(update, "format-version");
  if (wanted < version() || wanted > kMaxFormatVersion) {
    return invalid("the format version must be from ", version(), " to ", kMaxFormatVersion,
                   ", not ", wanted);
  }
  table_["format-version"] = wanted;
  if (wanted >= 3) raise("next-row-id", 0);
  return {};
}

Result<void> TableEditor::add_schema(const Json& update) {
  XLFS_TRY(check_shape(update, "add-schema",
                       {{"schema", kObject}, {"last-column-id", kInt, kOptional}}));
  CheckedSchema checked = XLFS_TRY(check_schema(member_at(update, "schema")));
  raise("last-column-id", std::max(checked.highest_id(), number_at(update, "last-column-id")));
  last_added_["schemas"] = add_once(table_["schemas"], "schema-id", std::move(checked.schema), 0);
  return {};
}

Result<void> TableEditor::add_spec(const Json& update) {
  Json& specs = table_["partition-specs"];
  Json spec = XLFS_TRY(
      check_spec(member_at(update, "spec"), specs, number_at(table_, "last-partition-id")));
  raise("last-partition-id", highest_id(spec["fields"], "field-id", kNoPartitionField));
  last_added_["partition-specs"] = add_once(specs, "spec-id", std::move(spec), 0);
  return {};
}

Result<void> TableEditor::add_sort_order(const Json& update) {
  Json order = XLFS_TRY(check_sort_order(member_at(update, "sort-order")));
  Json& orders = table_["sort-orders"];
  if (!order["fields"].empty()) {
    last_added_["sort-orders"] = add_once(orders, "order-id", std::move(order), 1);
    return {};
  }
  // The id 0 is reserved for no order.
  order["order-id"] = 0;
  if (find_by_id(orders, "order-id", 0) == nullptr) orders.push_back(std::move(order));
  last_added_["sort-orders"] = 0;
  return {};
}

Result<void> TableEditor::choose(const Json& update, const char* key, const ChoiceList& names) {
  const auto& [list, id_key, choice] = names;
  table_[choice] = XLFS_TRY(chosen_id(update, key, last_added_[list], table_[list], id_key));
  layout_changed_ = true;
  return {};
}

Result<void> TableEditor::remove_unused(const Json& update, const char* key,
                                        const ChoiceList& names) {
  XLFS_TRY(check_shape(update, "an update", {{key, kLongs}}));
  const std::set<int64_t> ids = ids_at(update, key);
  if (ids.contains(number_at(table_, names.choice))) {
    return invalid("the ", names.choice, " is in use and cannot be removed");
  }
  erase_ids(table_[names.list], names.id_key, ids);
  return {};
}

Result<void> TableEditor::add_snapshot(const Json& update) {
  Json snapshot = without_nulls(member_at(update, "snapshot"));
  XLFS_TRY(check_snapshot(snapshot));
  const int64_t id = number_at(snapshot, "snapshot-id");
  if (id == -1) return invalid("the snapshot id -1 stands for no snapshot");
  if (find_by_id(table_["snapshots"], "snapshot-id", id) != nullptr) {
    return invalid("the table has the snapshot ", id, " already");
  }
  if (version() == 1) {
    snapshot.erase("sequence-number");
  } else {
    XLFS_TRY(check_shape(snapshot, "a snapshot",
                         {{"sequence-number", kLong}, {"manifest-list", kText}}));
    const int64_t sequence = number_at(snapshot, "sequence-number");
    if (sequence <= number_at(table_, "last-sequence-number") &&
        has(snapshot, "parent-snapshot-id")) {
      return conflict(concat("the table has passed the sequence number ", sequence));
    }
    raise("last-sequence-number", sequence);
  }
  if (version() >= 3) XLFS_TRY(take_row_ids(snapshot));
  table_["snapshots"].push_back(std::move(snapshot));
  added_snapshots_.insert(id);
  return {};
}

Result<void> TableEditor::take_row_ids(const Json& snapshot) {
  const int64_t first = number_at(snapshot, "first-row-id");
  const int64_t rows = number_at(snapshot, "added-rows");
  if (first < 0 || rows < 0 || rows > INT64_MAX - first) {
    return invalid("in format version 3 a snapshot needs 'first-row-id' and 'added-rows'");
  }
  if (first < number_at(table_, "next-row-id")) {
    return conflict(concat("the table has given out the row id ", first, " already"));
  }
  table_["next-row-id"] = first + rows;
  return {};
}

Result<void> TableEditor::set_ref(const Json& update) {
  XLFS_TRY(check_shape(update, "set-snapshot-ref", {{"ref-name", kText}}));
  XLFS_TRY(check_ref(update));
  const std::string name = text_at(update, "ref-name");
  const int64_t id = number_at(update, "snapshot-id");
  if (find_by_id(table_["snapshots"], "snapshot-id", id) == nullptr) {
    return invalid("'", name, "' cannot point at the unknown snapshot ", id);
  }
  const bool is_tag = text_at(update, "type") == "tag";
  if (is_tag && name == "main") return invalid("main must be a branch");
  Json ref = {{"snapshot-id", id}, {"type", text_at(update, "type")}};
  for (const std::string_view key :
       {"max-ref-age-ms", "max-snapshot-age-ms", "min-snapshots-to-keep"}) {
    if (!has(update, key.data())) continue;
    if (number_at(update, key.data()) <= 0) return invalid(key, " must be positive");
    if (is_tag && key != "max-ref-age-ms") return invalid("a tag cannot have ", key);
    ref[key.data()] = number_at(update, key.data());
  }
  table_["refs"][name] = std::move(ref);
  return {};
}

Result<void> TableEditor::remove_snapshots(const Json& update) {
  XLFS_TRY(check_shape(update, "remove-snapshots", {{"snapshot-ids", kLongs}}));
  const std::set<int64_t> ids = ids_at(update, "snapshot-ids");
  for (const char* list : {"snapshots", "statistics", "partition-statistics"}) {
    erase_ids(table_[list], "snapshot-id", ids);
  }
  std::erase_if(table_["refs"].get_ref<Json::object_t&>(), [&ids](const auto& ref) {
    return ids.contains(number_at(ref.second, "snapshot-id"));
  });
  // A log with a hole would answer "as of" with the wrong snapshot, so all before a hole is cut.
  Json& log = table_["snapshot-log"];
  const auto hole = std::find_if(log.rbegin(), log.rend(), [&ids](const Json& entry) {
    return ids.contains(number_at(entry, "snapshot-id"));
  });
  keep_last(log, hole - log.rbegin());
  return {};
}

Result<void> TableEditor::set_statistics(const Json& update, const char* list) {
  const Json& file = member_at(update, list);
  const bool is_puffin = std::string_view(list) == "statistics";
  XLFS_TRY(check_shape(file, list,
                       {{"snapshot-id", kLong},
                        {"statistics-path", kText},
                        {"file-size-in-bytes", kLong},
                        {"file-footer-size-in-bytes", kLong, is_puffin},
                        {"blob-metadata", kObjects, is_puffin}}));
  const int64_t id = number_at(file, "snapshot-id");
  if (number_at(update, "snapshot-id", id) != id) {
    return invalid("the update and its statistics name different snapshots");
  }
  erase_ids(table_[list], "snapshot-id", {id});
  table_[list].push_back(file);
  return {};
}

Result<void> TableEditor::remove_statistics(const Json& update, const char* list) {
  XLFS_TRY(check_shape(update, "an update", {{"snapshot-id", kLong}}));
  erase_ids(table_[list], "snapshot-id", {number_at(update, "snapshot-id")});
  return {};
}

Result<void> TableEditor::add_encryption_key(const Json& update) {
  const Json& key = member_at(update, "encryption-key");
  XLFS_TRY(check_shape(key, "an encryption key",
                       {{"key-id", kText},
                        {"encrypted-key-metadata", kText},
                        {"encrypted-by-id", kText, kOptional},
                        {"properties", kTextMap, kOptional}}));
  if (version() < 3) return invalid("encryption keys need format version 3");
  for (const Json& other : table_["encryption-keys"]) {
    if (text_at(other, "key-id") != text_at(key, "key-id")) continue;
    if (without_nulls(other) == without_nulls(key)) return {};
    return invalid("the table has another key with the id '", text_at(key, "key-id"), "'");
  }
  table_["encryption-keys"].push_back(without_nulls(key));
  return {};
}

Result<void> TableEditor::remove_named(const Json& update, bool is_ref) {
  const char* key = is_ref ? "ref-name" : "key-id";
  XLFS_TRY(check_shape(update, "an update", {{key, kText}}));
  const std::string name = text_at(update, key);
  if (is_ref) {
    table_["refs"].erase(name);
  } else {
    erase_where(table_["encryption-keys"],
                [&](const Json& item) { return text_at(item, key) == name; });
  }
  return {};
}

void TableEditor::complete_new_table() {
  table_.emplace("table-uuid", context_.new_uuid.str());
  table_.emplace("location", context_.location_prefix + text_at(table_, "table-uuid"));
  const Json none = {{"fields", Json::array()}};
  if (!has(table_, "default-spec-id")) {
    table_["default-spec-id"] = add_once(table_["partition-specs"], "spec-id", none, 0);
  }
  if (!has(table_, "default-sort-order-id")) {
    add_sort_order({{"sort-order", none}}).take();
    table_["default-sort-order-id"] = 0;
  }
}

// Only the end result counts, since a commit may change the schema before the spec or after it.
Result<void> TableEditor::check_layout() {
  const auto chosen = [this](const ChoiceList& names) {
    const Json* item = names.chosen_in(table_);
    return item == nullptr ? Json() : *item;
  };
  const auto schema = XLFS_TRY(check_schema(chosen(kSchemas)));
  if (schema.format_version > version()) {
    return invalid("the schema has a type or a default that needs format version 3");
  }
  XLFS_TRY(check_sources(chosen(kSpecs), schema));
  return check_sources(chosen(kSortOrders), schema);
}

Result<Document> TableEditor::finish() {
  if (context_.base.empty()) complete_new_table();
  if (layout_changed_) XLFS_TRY(check_layout());

  // Readers refuse logs that run backwards, and the clocks of clients and sites differ.
  const int64_t before_ms = number_at(table_, "last-updated-ms", 0);
  Json& log = table_["snapshot-log"];
  const int64_t logged_ms = highest_id(log, "timestamp-ms", 0);
  int64_t now_ms = std::max({context_.now_ms, before_ms, logged_ms});
  if (const int64_t head = main_head(); head != first_head_ && head != -1) {
    const Json* added = added_snapshots_.contains(head)
                            ? find_by_id(table_["snapshots"], "snapshot-id", head)
                            : nullptr;
    const int64_t at_ms =
        added == nullptr ? now_ms : std::max(logged_ms, number_at(*added, "timestamp-ms"));
    log.push_back({{"snapshot-id", head}, {"timestamp-ms", at_ms}});
    now_ms = std::max(now_ms, at_ms);
  }
  table_["last-updated-ms"] = now_ms;
  if (!context_.base.empty()) {
    table_["metadata-log"].push_back(
        {{"metadata-file", std::string(context_.base_location)}, {"timestamp-ms", before_ms}});
    keep_last(table_["metadata-log"],
              count_property(table_, "write.metadata.previous-versions-max", 100));
  }
  return finish_table(std::move(table_));
}

// A new table's columns are renumbered, so translate the client's source ids to the new ones.
Json with_new_sources(const Json& given, const std::map<int64_t, int64_t>& ids) {
  Json fields = given.is_null() ? Json::array() : member_at(given, "fields");
  const auto translate = [&ids](Json& source) {
    if (!source.is_number_integer()) return;
    const auto found = ids.find(source.get<int64_t>());
    source = found == ids.end() ? -1 : found->second;
  };
  for (Json& field : fields) {
    if (!field.is_object()) continue;
    field.erase("field-id");
    translate(field["source-id"]);
    for (Json& source : field["source-ids"]) translate(source);
  }
  return {{"fields", std::move(fields)}};
}

}  // namespace

Result<Document> create_table(std::string_view request_text, const CommitContext& context) {
  const Json request = XLFS_TRY(parse_document(request_text));
  XLFS_TRY(check_shape(request, "a new table",
                       {{"schema", kObject},
                        {"location", kText, kOptional},
                        {"partition-spec", kObject, kOptional},
                        {"write-order", kObject, kOptional},
                        {"properties", kTextMap, kOptional}}));
  Json schema = XLFS_TRY(check_schema(member_at(request, "schema"))).schema;
  const auto ids = renumber(schema);
  Json properties = has(request, "properties") ? request.at("properties") : Json::object();
  const auto version = has(properties, "format-version")
                           ? parse_integer<int64_t>(text_at(properties, "format-version"))
                           : kDefaultFormatVersion;
  if (!version) return invalid("the property format-version must be 1, 2 or 3");
  properties.erase("format-version");

  Json updates = {{{"action", "upgrade-format-version"}, {"format-version", *version}},
                  {{"action", "add-schema"}, {"schema", std::move(schema)}},
                  {{"action", "set-current-schema"}, {"schema-id", kLastAdded}},
                  {{"action", "add-spec"},
                   {"spec", with_new_sources(member_at(request, "partition-spec"), ids)}},
                  {{"action", "set-default-spec"}, {"spec-id", kLastAdded}},
                  {{"action", "add-sort-order"},
                   {"sort-order", with_new_sources(member_at(request, "write-order"), ids)}},
                  {{"action", "set-default-sort-order"}, {"sort-order-id", kLastAdded}},
                  {{"action", "set-properties"}, {"updates", std::move(properties)}}};
  if (!text_at(request, "location").empty()) {
    updates.push_back({{"action", "set-location"}, {"location", text_at(request, "location")}});
  }
  TableEditor editor(empty_table(updates), context);
  for (const Json& update : updates) XLFS_TRY(editor.apply(update));
  return editor.finish();
}

Result<std::optional<Document>> commit_table(std::string_view request_text,
                                             const CommitContext& context) {
  const Json request = XLFS_TRY(parse_document(request_text));
  XLFS_TRY(check_shape(request, "a commit", {{"requirements", kObjects}, {"updates", kObjects}}));
  const Json& updates = member_at(request, "updates");
  const bool creates = context.base.empty();
  const Json base = creates ? empty_table(updates) : XLFS_TRY(parse_table(context.base));
  for (const Json& requirement : member_at(request, "requirements")) {
    if (!creates) {
      XLFS_TRY(check_requirement(base, requirement));
    } else if (text_at(requirement, "type") != "assert-create") {
      return invalid("a commit that creates a table can have no other requirement");
    }
  }
  TableEditor editor(base, context);
  for (const Json& update : updates) XLFS_TRY(editor.apply(update));
  if (!creates && editor.table() == base) return std::optional<Document>();
  return std::optional(XLFS_TRY(editor.finish()));
}

}  // namespace xlfs::iceberg

#include <algorithm>
#include <set>

#include "catalog/iceberg/documents.h"
#include "catalog/iceberg/schema.h"

namespace xlfs::iceberg {
namespace {

using enum Shape;

Result<std::set<std::string>> dialects_of(const Json& version) {
  std::set<std::string> dialects;
  for (const Json& form : member_at(version, "representations")) {
    XLFS_TRY(check_shape(form, "a representation", {{"type", kText}}));
    if (text_at(form, "type") != "sql") continue;
    XLFS_TRY(check_shape(form, "a representation", {{"sql", kText}, {"dialect", kText}}));
    if (!dialects.insert(to_lower(text_at(form, "dialect"))).second) {
      return invalid("the view has two queries in the dialect ", text_at(form, "dialect"));
    }
  }
  return dialects;
}

Result<void> check_version(const Json& version) {
  XLFS_TRY(check_shape(version, "a view version",
                       {{"version-id", kInt},
                        {"timestamp-ms", kLong},
                        {"schema-id", kInt},
                        {"summary", kTextMap},
                        {"representations", kObjects},
                        {"default-catalog", kText, kOptional},
                        {"default-namespace", kTexts}}));
  XLFS_TRY(dialects_of(version));
  return {};
}

const Json* current_version(const Json& view) {
  return find_by_id(member_at(view, "versions"), "version-id",
                    number_at(view, "current-version-id"));
}

Result<Json> parse_view(std::string_view text) {
  Json view = without_nulls(XLFS_TRY(parse_document(text)));
  XLFS_TRY(check_shape(view, "view metadata",
                       {{"view-uuid", kText},
                        {"format-version", kInt},
                        {"location", kText},
                        {"current-version-id", kInt},
                        {"versions", kObjects},
                        {"version-log", kObjects},
                        {"schemas", kObjects},
                        {"properties", kTextMap, kOptional}}));
  if (number_at(view, "format-version") != 1) return invalid("a view's format version must be 1");
  for (const Json& version : view["versions"]) XLFS_TRY(check_version(version));
  for (const Json& schema : view["schemas"]) {
    XLFS_TRY(check_shape(schema, "a schema", {{"schema-id", kInt}}));
  }
  if (current_version(view) == nullptr) return invalid("the view lacks its current version");
  view.emplace("properties", Json::object());
  return view;
}

Result<Outline> view_outline_of(const Json& view) {
  Outline outline{XLFS_TRY(uuid_at(view, "view-uuid"))};
  outline.location = XLFS_TRY(location_at(view));
  outline.properties = text_map_at(view, "properties");
  return outline;
}

// Applies the updates of one commit.
class ViewEditor {
 public:
  ViewEditor(const Json& base, const CommitContext& context)
      : base_(base), view_(base), context_(context) {}

  Result<void> apply(const Json& update) {
    const std::string action = text_at(update, "action");
    if (action == "upgrade-format-version") {
      if (number_at(update, "format-version") == 1) return {};
      return invalid("a view's format version must be 1");
    }
    if (action == "add-schema") {
      Json schema = XLFS_TRY(check_schema(member_at(update, "schema"))).schema;
      last_schema_ = add_once(view_["schemas"], "schema-id", std::move(schema), 0);
      return {};
    }
    if (action == "add-view-version") return add_version(member_at(update, "view-version"));
    if (action != "set-current-view-version") {
      return apply_common_update(view_, update, "view-uuid");
    }
    view_["current-version-id"] = XLFS_TRY(
        chosen_id(update, "view-version-id", last_version_, view_["versions"], "version-id"));
    return {};
  }

  bool has_changed() const { return view_ != base_; }

  Result<Document> finish() {
    const int64_t id = number_at(view_, "current-version-id");
    if (id != number_at(base_, "current-version-id")) {
      XLFS_TRY(check_dialects_kept());
      const bool is_new = find_by_id(member_at(base_, "versions"), "version-id", id) == nullptr;
      view_["version-log"].push_back(
          {{"version-id", id},
           {"timestamp-ms",
            is_new ? number_at(*current_version(view_), "timestamp-ms") : context_.now_ms}});
    }
    expire_versions(id);
    Outline outline = XLFS_TRY(view_outline_of(view_));
    return Document{dump_json(view_), std::move(outline)};
  }

 private:
  Result<void> add_version(const Json& given) {
    XLFS_TRY(check_version(given));
    Json version = without_nulls(given);
    version["schema-id"] =
        XLFS_TRY(chosen_id(version, "schema-id", last_schema_, view_["schemas"], "schema-id"));
    // The same definition at another time is the same version.
    for (const Json& other : view_["versions"]) {
      Json like = version;
      for (const char* key : {"version-id", "timestamp-ms"}) like[key] = member_at(other, key);
      if (like != other) continue;
      last_version_ = number_at(other, "version-id");
      return {};
    }
    last_version_ = add_once(view_["versions"], "version-id", std::move(version), 1);
    return {};
  }

  Result<void> check_dialects_kept() const {
    const Json* before = current_version(base_);
    const Json& properties = member_at(view_, "properties");
    if (before == nullptr ||
        to_lower(text_at(properties, "replace.drop-dialect.allowed")) == "true") {
      return {};
    }
    const auto kept = XLFS_TRY(dialects_of(*current_version(view_)));
    for (const std::string& dialect : XLFS_TRY(dialects_of(*before))) {
      if (kept.contains(dialect)) continue;
      return invalid("the view would lose its ", dialect,
                     " query; set replace.drop-dialect.allowed=true to allow that");
    }
    return {};
  }

  void expire_versions(int64_t current_id) {
    Json& versions = view_["versions"];
    const size_t added = versions.size() - member_at(base_, "versions").size();
    const size_t kept = std::max(added, count_property(view_, "version.history.num-entries", 10));
    size_t excess = versions.size() - std::min(kept, versions.size());
    erase_where(versions, [&](const Json& version) {
      if (excess == 0 || number_at(version, "version-id") == current_id) return false;
      --excess;
      return true;
    });
    Json& log = view_["version-log"];
    const auto hole = std::find_if(log.rbegin(), log.rend(), [&](const Json& entry) {
      return find_by_id(versions, "version-id", number_at(entry, "version-id")) == nullptr;
    });
    keep_last(log, hole - log.rbegin());
  }

  const Json& base_;
  Json view_;
  const CommitContext& context_;
  std::optional<int64_t> last_schema_;
  std::optional<int64_t> last_version_;
};

}  // namespace

Result<Outline> outline_of_view(std::string_view metadata) {
  return view_outline_of(XLFS_TRY(parse_view(metadata)));
}

Result<Document> create_view(std::string_view request_text, const CommitContext& context) {
  const Json request = XLFS_TRY(parse_document(request_text));
  XLFS_TRY(check_shape(request, "a new view",
                       {{"schema", kObject},
                        {"view-version", kObject},
                        {"location", kText, kOptional},
                        {"properties", kTextMap, kOptional}}));
  const std::string uuid = context.new_uuid.str();
  std::string location = context.location_prefix + uuid;
  if (!text_at(request, "location").empty()) location = XLFS_TRY(location_at(request));
  const Json base = {
      {"view-uuid", uuid},
      {"format-version", 1},
      {"location", location},
      {"properties", has(request, "properties") ? request.at("properties") : Json::object()},
      {"schemas", Json::array()},
      {"versions", Json::array()},
      {"version-log", Json::array()}};
  Json version = request.at("view-version");
  version["schema-id"] = kLastAdded;

  ViewEditor editor(base, context);
  XLFS_TRY(editor.apply({{"action", "add-schema"}, {"schema", request.at("schema")}}));
  XLFS_TRY(editor.apply({{"action", "add-view-version"}, {"view-version", version}}));
  XLFS_TRY(editor.apply({{"action", "set-current-view-version"}, {"view-version-id", kLastAdded}}));
  return editor.finish();
}

Result<std::optional<Document>> commit_view(std::string_view request_text,
                                            const CommitContext& context) {
  const Json request = XLFS_TRY(parse_document(request_text));
  XLFS_TRY(check_shape(request, "a commit",
                       {{"requirements", kObjects, kOptional}, {"updates", kObjects}}));
  const Json base = XLFS_TRY(parse_view(context.base));
  for (const Json& requirement : member_at(request, "requirements")) {
    if (const std::string type = text_at(requirement, "type"); type != "assert-view-uuid") {
      return invalid("'", type, "' is not a requirement of a view");
    }
    if (XLFS_TRY(uuid_at(requirement, "uuid")) != Uuid::parse(text_at(base, "view-uuid"))) {
      return conflict("the view was replaced by another of the same name");
    }
  }
  ViewEditor editor(base, context);
  for (const Json& update : member_at(request, "updates")) XLFS_TRY(editor.apply(update));
  if (!editor.has_changed()) return std::optional<Document>();
  return std::optional(XLFS_TRY(editor.finish()));
}

}  // namespace xlfs::iceberg

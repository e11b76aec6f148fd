#include "catalog/rest/routes.h"

#include <algorithm>

#include "catalog/json/shape.h"
#include "catalog/rest/paths.h"
#include "catalog/rest/permissions.h"
#include "catalog/rest/vending.h"
#include "catalog/warehouse/errors.h"
#include "engine/base/time_format.h"
#include "peersync/http/syntax.h"

namespace xlfs::catalog {
namespace {

using enum Shape;
using Reply = Result<http::Response>;

constexpr size_t kMaxRequestBytes = 32 * kMiB;

// One request, with what its path names.
struct Exchange {
  Warehouses& warehouses;
  Call& call;
  PathValues path;
  Kind kind;
  const CallerPermissions& permissions;
  // Both are null unless the path is below a warehouse's prefix.
  const Warehouse* warehouse = nullptr;
  Catalog* catalog = nullptr;
  // The batch of a request that made or deleted a warehouse.
  std::optional<BatchId> batch;

  Result<Json> body(std::initializer_list<FieldShape> fields) const {
    Json document = XLFS_TRY(parse_document(call.body));
    XLFS_TRY(check_shape(document, "the request", fields));
    return document;
  }
};

http::Response reply(const Json& document) {
  return json_response(dump_json(document));
}

Reply no_content(const Result<void>& outcome) {
  XLFS_TRY(outcome);
  return http::Response{.status = 204};
}

// Adds the members of `more` to a table or view. Its metadata is JSON already, and may be large.
http::Response reply_with(const Loaded& loaded, Json more = {{"config", Json::object()}}) {
  more["metadata-location"] = loaded.location.empty() ? Json() : Json(loaded.location);
  std::string text = dump_json(more);
  text.pop_back();
  return json_response(concat(text, R"(,"metadata":)", loaded.metadata, '}'));
}

// The path of a table's credentials, from which Java's client renews them.
std::string credentials_path(const std::string& warehouse, const Name& name) {
  std::string space;
  for (const std::string& level : name.space) space += space.empty() ? level : '\x1f' + level;
  return concat(kRestPrefix, "v1/", warehouse, "/namespaces/", http::encode_component(space),
                "/tables/", http::encode_component(name.leaf), "/credentials");
}

// Gives the members "config" and "storage-credentials". Older clients read only the first.
Result<Json> credentials_for(const Exchange& exchange, const Loaded& loaded) {
  const Entry& table = loaded.entry;
  const Warehouse& warehouse = *exchange.warehouse;
  const bool is_staged = loaded.location.empty();
  const bool may_write =
      is_staged ||
      exchange.permissions.check("UpdateTable", {table.kind, table.name, table.uuid}).ok();
  Metadata config = XLFS_TRY(vend_credentials(exchange.call, warehouse, table, may_write));
  if (!is_staged) {
    config["client.refresh-credentials-endpoint"] =
        site_url(exchange.call.request) + credentials_path(warehouse.name(), table.name);
  }
  // Java's client takes only one credential for S3, so that must cover all the directories.
  std::string prefix = warehouse.files().uri_of(table.other_directories.empty() ? table.home : "");
  prefix.pop_back();
  const Json credential = {{"prefix", prefix}, {"config", config}};
  return Json{{"config", config}, {"storage-credentials", Json::array({credential})}};
}

http::Response uncached(http::Response response) {
  response.headers.add("Cache-Control", "no-store");
  return response;
}

Reply reply_with_access(const Exchange& exchange, const Loaded& loaded) {
  if (exchange.kind != Kind::kTable || !wants_credentials(exchange.call)) return reply_with(loaded);
  return uncached(reply_with(loaded, XLFS_TRY(credentials_for(exchange, loaded))));
}

http::Response reply_with_page(const char* key, Json items,
                               const std::optional<std::string>& token) {
  return reply({{key, std::move(items)}, {"next-page-token", token ? Json(*token) : Json()}});
}

Result<Name> identifier_at(const Json& parent, const char* key) {
  const Json& identifier = member_at(parent, key);
  XLFS_TRY(check_shape(identifier, key, {{"namespace", kTexts}, {"name", kText}}));
  return Name{texts_at(identifier, "namespace"), text_at(identifier, "name")};
}

Reply get_config(Exchange& exchange);

Reply list_warehouses(Exchange& exchange) {
  XLFS_TRY(CallerPermissions(exchange.call, "*").check("ListWarehouses", {}));
  const Page page = XLFS_TRY(page_in(exchange.call.request));
  std::vector<std::string> names;
  for (const auto& warehouse : exchange.warehouses.all()) {
    if (warehouse->name() > page.after) names.push_back(warehouse->name());
  }
  const auto token = end_page(page, names);
  return reply_with_page("warehouses", names, token);
}

Reply create_warehouse(Exchange& exchange) {
  const Json body =
      XLFS_TRY(exchange.body({{"name", kText}, {"upgrade-existing", kFlag, kOptional}}));
  const std::string& name = exchange.path.warehouse = text_at(body, "name");
  XLFS_TRY(CallerPermissions(exchange.call, name).check("CreateWarehouse", {}));
  exchange.batch =
      XLFS_TRY(exchange.warehouses.create(name, member_at(body, "upgrade-existing") == true));
  return reply({{"name", name}});
}

Reply get_warehouse(Exchange& exchange) {
  XLFS_TRY(exchange.permissions.check("GetWarehouse", {}));
  const auto warehouse = XLFS_TRY(exchange.warehouses.get(exchange.path.warehouse));
  Metadata properties;
  if (warehouse->mark().is_adopted) properties["adopted"] = "true";
  return reply({{"name", warehouse->name()},
                {"bucket", warehouse->name()},
                {"uuid", warehouse->mark().uuid.str()},
                {"created-at", format_rfc3339(warehouse->mark().created_at)},
                {"properties", properties}});
}

Reply delete_warehouse(Exchange& exchange) {
  XLFS_TRY(exchange.permissions.check("DeleteWarehouse", {}));
  const auto warehouse = XLFS_TRY(exchange.warehouses.get(exchange.path.warehouse));
  // An adopted bucket may hold files that were never the catalog's.
  const bool keep_bucket = XLFS_TRY(flag_in(exchange.call.request, "preserve-bucket"))
                               .value_or(warehouse->mark().is_adopted);
  if (!keep_bucket && warehouse->mark().is_adopted &&
      exchange.call.caller.kind == Caller::Kind::kAccount) {
    XLFS_TRY(exchange.call.authorize("s3:ForceDeleteBucket", warehouse->name()));
  }
  exchange.batch = XLFS_TRY(exchange.warehouses.remove(warehouse->name(), keep_bucket));
  return no_content({});
}

Reply list(Exchange& exchange) {
  const bool of_namespaces = exchange.kind == Kind::kNamespace;
  const Namespace space =
      of_namespaces ? parse_namespace(exchange.call.parameter("parent")) : exchange.path.name.space;
  const Page page = XLFS_TRY(page_in(exchange.call.request));
  std::vector<std::string> names = XLFS_TRY(exchange.catalog->list(exchange.kind, space, page));
  const auto token = end_page(page, names);
  Json items = Json::array();
  for (const std::string& name : names) {
    if (of_namespaces) {
      items.emplace_back(space).push_back(name);
    } else {
      items.push_back({{"namespace", space}, {"name", name}});
    }
  }
  return reply_with_page(of_namespaces ? "namespaces" : "identifiers", std::move(items), token);
}

Reply create_namespace(Exchange& exchange) {
  const Json body =
      XLFS_TRY(exchange.body({{"namespace", kTexts}, {"properties", kTextMap, kOptional}}));
  const Namespace space = texts_at(body, "namespace");
  const Metadata properties =
      XLFS_TRY(exchange.catalog->create_namespace(space, text_map_at(body, "properties")));
  return reply({{"namespace", space}, {"properties", properties}});
}

Reply load_namespace(Exchange& exchange) {
  const Namespace& space = exchange.path.name.space;
  const Metadata properties = XLFS_TRY(exchange.catalog->load_namespace(space));
  if (exchange.call.request.method == "HEAD") return no_content({});
  return reply({{"namespace", space}, {"properties", properties}});
}

Reply update_namespace(Exchange& exchange) {
  const Json body =
      XLFS_TRY(exchange.body({{"updates", kTextMap, kOptional}, {"removals", kTexts, kOptional}}));
  const PropertyChanges changes = XLFS_TRY(exchange.catalog->update_namespace(
      exchange.path.name.space, text_map_at(body, "updates"), texts_at(body, "removals")));
  return reply(
      {{"updated", changes.updated}, {"removed", changes.removed}, {"missing", changes.missing}});
}

Reply drop_namespace(Exchange& exchange) {
  return no_content(exchange.catalog->drop_namespace(exchange.path.name.space));
}

Reply create(Exchange& exchange) {
  const Json body = XLFS_TRY(exchange.body({{"name", kText}, {"stage-create", kFlag, kOptional}}));
  const bool is_staged = member_at(body, "stage-create") == true;
  if (is_staged && exchange.kind == Kind::kView) return invalid("a view cannot be staged");
  return reply_with_access(
      exchange, XLFS_TRY(exchange.catalog->create(exchange.kind,
                                                  {exchange.path.name.space, text_at(body, "name")},
                                                  exchange.call.body, is_staged)));
}

Reply register_file(Exchange& exchange) {
  const Json body = XLFS_TRY(exchange.body(
      {{"name", kText}, {"metadata-location", kText}, {"overwrite", kFlag, kOptional}}));
  return reply_with_access(
      exchange, XLFS_TRY(exchange.catalog->register_file(
                    exchange.kind, {exchange.path.name.space, text_at(body, "name")},
                    text_at(body, "metadata-location"), member_at(body, "overwrite") == true)));
}

Reply load(Exchange& exchange) {
  Loaded loaded = XLFS_TRY(exchange.catalog->load(exchange.kind, exchange.path.name));
  const std::string snapshots = to_lower(exchange.call.parameter("snapshots"));
  if (snapshots == "refs" && exchange.kind == Kind::kTable) {
    loaded.metadata = XLFS_TRY(iceberg::with_heads_only(loaded.metadata));
  } else if (!snapshots.empty() && snapshots != "all") {
    return invalid("snapshots must be all or, for a table, refs");
  }
  return reply_with_access(exchange, loaded);
}

Reply load_credentials(Exchange& exchange) {
  const Loaded loaded = XLFS_TRY(exchange.catalog->load(Kind::kTable, exchange.path.name));
  Json credentials = XLFS_TRY(credentials_for(exchange, loaded));
  credentials.erase("config");
  return uncached(reply(credentials));
}

Reply exists(Exchange& exchange) {
  XLFS_TRY(
      exchange.catalog->find(exchange.kind, exchange.path.name, action_on("Get", exchange.kind)));
  return no_content({});
}

Commit commit_of(Name name, const Json& request) {
  const Json& requirements = member_at(request, "requirements");
  return {std::move(name), dump_json(request),
          std::ranges::any_of(requirements, [](const Json& requirement) {
            return text_at(requirement, "type") == "assert-create";
          })};
}

Reply commit(Exchange& exchange) {
  const Json body = XLFS_TRY(exchange.body({}));
  if (has(body, "identifier") &&
      XLFS_TRY(identifier_at(body, "identifier")) != exchange.path.name) {
    return invalid("the identifier in the body is not the one in the path");
  }
  const Commit one = commit_of(exchange.path.name, body);
  return reply_with(XLFS_TRY(exchange.catalog->commit(exchange.kind, {&one, 1})).front());
}

Reply commit_transaction(Exchange& exchange) {
  const Json body = XLFS_TRY(exchange.body({{"table-changes", kObjects}}));
  std::vector<Commit> commits;
  for (const Json& change : member_at(body, "table-changes")) {
    commits.push_back(commit_of(XLFS_TRY(identifier_at(change, "identifier")), change));
  }
  if (commits.empty()) return invalid("a transaction must change at least one table");
  XLFS_TRY(exchange.catalog->commit(Kind::kTable, commits));
  return no_content({});
}

Reply drop(Exchange& exchange) {
  const bool purge = XLFS_TRY(flag_in(exchange.call.request, "purgeRequested")).value_or(false);
  return no_content(exchange.catalog->drop(exchange.kind, exchange.path.name, purge));
}

Reply rename(Exchange& exchange) {
  const Json body = XLFS_TRY(exchange.body({}));
  const Name from = XLFS_TRY(identifier_at(body, "source"));
  const Name to = XLFS_TRY(identifier_at(body, "destination"));
  return no_content(exchange.catalog->rename(exchange.kind, from, to));
}

Reply report_metrics(Exchange& exchange) {
  XLFS_TRY(exchange.catalog->find(Kind::kTable, exchange.path.name, "TableMetrics"));
  const Json body = XLFS_TRY(exchange.body({{"report-type", kText}}));
  exchange.warehouses.context().logger.debug("a client reports on ", exchange.path.warehouse, '/',
                                             exchange.path.name.str(), ": ",
                                             dump_json(body).substr(0, 4096));
  return no_content({});
}

struct Endpoint {
  std::string_view method;
  std::string path;
  Reply (*handler)(Exchange&);
  Kind kind = Kind::kNamespace;

  bool is_in_warehouse() const { return path.starts_with("/v1/{prefix}"); }
};

std::vector<Endpoint> make_endpoints() {
  const std::string root = "/v1/{prefix}";
  const std::string space = root + "/namespaces/{namespace}";
  std::vector<Endpoint> all = {
      {"GET", "/v1/config", get_config},
      {"GET", "/v1/warehouses", list_warehouses},
      {"POST", "/v1/warehouses", create_warehouse},
      {"GET", "/v1/warehouses/{prefix}", get_warehouse},
      {"DELETE", "/v1/warehouses/{prefix}", delete_warehouse},
      {"GET", root + "/namespaces", list},
      {"POST", root + "/namespaces", create_namespace},
      {"GET", space, load_namespace},
      {"HEAD", space, load_namespace},
      {"DELETE", space, drop_namespace},
      {"POST", space + "/properties", update_namespace},
      {"POST", space + "/register", register_file, Kind::kTable},
      {"POST", space + "/register-view", register_file, Kind::kView},
      {"POST", space + "/tables/{table}/metrics", report_metrics},
      {"GET", space + "/tables/{table}/credentials", load_credentials},
      {"POST", root + "/transactions/commit", commit_transaction},
  };
  for (const Kind kind : {Kind::kTable, Kind::kView}) {
    const std::string many = concat(space, '/', noun_of(kind), 's');
    const std::string one = concat(many, "/{", noun_of(kind), '}');
    all.insert(all.end(), {{"GET", many, list, kind},
                           {"POST", many, create, kind},
                           {"GET", one, load, kind},
                           {"HEAD", one, exists, kind},
                           {"POST", one, commit, kind},
                           {"DELETE", one, drop, kind},
                           {"POST", concat(root, '/', noun_of(kind), "s/rename"), rename, kind}});
  }
  return all;
}

const std::vector<Endpoint>& endpoints() {
  static const std::vector<Endpoint> kEndpoints = make_endpoints();
  return kEndpoints;
}

Reply get_config(Exchange& exchange) {
  const http::Request& request = exchange.call.request;
  const std::string name(warehouse_named_by(request.parameter("warehouse")));
  XLFS_TRY(CallerPermissions(exchange.call, name).check("GetConfig", {}));
  if (name.empty() || name.find('/') != std::string::npos)
    return invalid("set the client's `warehouse` to the name of a warehouse, or to s3://NAME");
  XLFS_TRY(exchange.warehouses.get(name));
  Json offered = Json::array();
  for (const Endpoint& endpoint : endpoints()) {
    if (endpoint.is_in_warehouse()) offered.push_back(concat(endpoint.method, ' ', endpoint.path));
  }
  return reply({{"defaults", storage_properties(request)},
                {"overrides", {{"prefix", name}}},
                {"endpoints", offered}});
}

Reply run(const Endpoint& endpoint, Exchange& exchange, const Confirm& confirm) {
  std::shared_ptr<Warehouse> warehouse;
  std::optional<Catalog> catalog;
  if (endpoint.is_in_warehouse()) {
    auto found = exchange.warehouses.get(exchange.path.warehouse);
    if (!found) XLFS_TRY(exchange.permissions.check("GetConfig", {}));
    warehouse = XLFS_TRY(found);
    exchange.warehouse = warehouse.get();
    exchange.catalog = &catalog.emplace(*warehouse, exchange.permissions);
  }
  http::Response response = XLFS_TRY(endpoint.handler(exchange));
  if (const auto batch = catalog ? catalog->batch() : exchange.batch) {
    // Any other error tells a client that the commit failed, and it may then delete the files.
    if (const auto held = confirm(*batch, exchange.path.warehouse, exchange.call); !held) {
      return api_error(kCommitStateUnknown, held.error().message);
    }
  }
  return response;
}

Reply dispatch(Warehouses& warehouses, const Confirm& confirm, Call& call) {
  const std::string_view raw_path = call.request.raw_path;
  const auto segments = XLFS_TRY(split_path(raw_path.substr(raw_path.find('/', 1) + 1)));
  for (const Endpoint& endpoint : endpoints()) {
    auto path =
        endpoint.method == call.request.method ? match_path(endpoint.path, segments) : std::nullopt;
    if (!path) continue;
    const CallerPermissions permissions(call, path->warehouse);
    Exchange exchange{warehouses, call, std::move(*path), endpoint.kind, permissions};
    return run(endpoint, exchange, confirm);
  }
  XLFS_TRY(CallerPermissions(call, segments.size() > 1 ? segments[1] : "*").check("GetConfig", {}));
  return not_implemented(call.request.method, ' ', raw_path);
}

http::Response rest_error(const Error& error) {
  ErrorDescription shown = describe(error);
  if (!shown.code.ends_with("Exception")) {
    const auto become = [&shown](int status, std::string_view type) {
      shown.status = status;
      shown.code = concat(type, "Exception");
    };
    if (error.code == ErrorCode::kPreconditionFailed) {
      become(409, "CommitFailed");
    } else if (error.code == ErrorCode::kUnsupported) {
      become(406, "UnsupportedOperation");
    } else if (error.code == ErrorCode::kNoSuchBucket) {
      become(404, "NoSuchWarehouse");
    } else if (shown.status == 401 || shown.status == 403) {
      become(shown.status, "NotAuthorized");
    } else if (shown.status == 503) {
      become(503, "SlowDown");
    } else if (shown.status >= 500) {
      become(shown.status, "InternalServerError");
    } else {
      become(400, "BadRequest");
    }
  }
  http::Response response = reply(
      {{"error", {{"message", shown.message}, {"type", shown.code}, {"code", shown.status}}}});
  response.status = shown.status;
  if (shown.status == 401)
    response.headers.add("WWW-Authenticate", "Bearer error=\"invalid_token\"");
  return response;
}

}  // namespace

void add_rest_routes(Gateway& gateway, Warehouses& warehouses, Confirm confirm) {
  gateway.add({.target = Route::Target::kPrefix,
               .selector = std::string(kRestPrefix),
               .action = actions::kHandlerDecides,
               .handler = [&warehouses, confirm = std::move(confirm)](
                              Call& call) { return dispatch(warehouses, confirm, call); },
               .max_body_bytes = kMaxRequestBytes,
               // The second name is the one that PyIceberg and Java's client sign for by default.
               .signing_names = {"s3tables", "execute-api"},
               .takes_bearer_token = true,
               .format_error = rest_error});
}

}  // namespace xlfs::catalog

#include "fusefs/cli/site_client.h"

#include <unistd.h>

#include <filesystem>

#include "fusefs/config/options.h"
#include "fusefs/config/root_credentials.h"
#include "peersync/http/syntax.h"
#include "peersync/service.h"

namespace xlfs {
namespace {

http::ClientRequest request_for(const char* method, std::string_view route, http::Query query) {
  return {.method = method, .path = concat(kOwnAdminPrefix, '/', route), .query = std::move(query)};
}

Result<Json> check_format(Json document) {
  if (document.is_object() && document.value("format_version", Json()) == kJsonFormatVersion) {
    return document;
  }
  return Error(ErrorCode::kUnsupported,
               "the reply is not from this version of xlfs; check the site's address and version");
}

Result<Json> parse_reply(const http::ClientResponse& reply) {
  return check_format(Json::parse(reply.body, nullptr, false));
}

}  // namespace

SiteClient::SiteClient(http::Endpoint endpoint, std::optional<Credentials> credentials)
    : client_(
          std::make_unique<SignedClient>(std::move(endpoint), std::move(credentials), *clock_)) {}

SiteClient::SiteClient(const ControlSocket& control)
    : SiteClient(http::Endpoint::local(control.name, control.owner), std::nullopt) {}

Result<SiteClient> SiteClient::connect(const Target& target) {
  const std::string& site = target.site;
  if (is_url(site)) {
    auto endpoint = XLFS_TRY(http::Endpoint::parse(site));
    return SiteClient(std::move(endpoint),
                      XLFS_TRY(root_credentials(target.credentials_file, "a URL")));
  }
  return SiteClient(XLFS_TRY(find_daemon(site)));
}

Result<SiteClient> SiteClient::connect_as(const std::string& url, Credentials root) {
  return SiteClient(XLFS_TRY(http::Endpoint::parse(url)), std::move(root));
}

Result<ControlSocket> find_daemon(const std::string& site) {
  const std::string path = XLFS_TRY(resolve_path(site));
  const MountEntry mount = XLFS_TRY(mount_holding(path));
  std::error_code ignored;
  if (mount.is_xlfs && (path == mount.mountpoint || std::filesystem::is_directory(path, ignored))) {
    return find_control_socket(mount);
  }
  const SiteConfig config = XLFS_TRY(load_source(site));
  if (!config.urls.empty() && !config.mountpoint.empty() && config.mountpoint != path) {
    return find_daemon(config.mountpoint);
  }
  return find_control_socket(config.drives);
}

bool SiteClient::is_ordinary_user() const {
  const http::Endpoint& endpoint = client_->endpoint();
  return !endpoint.socket_name.empty() && geteuid() != 0 && geteuid() != endpoint.server_uid;
}

bool SiteClient::is_confidential() const {
  const http::Endpoint& endpoint = client_->endpoint();
  const std::string host =
      http::HostAndPort::parse(endpoint.authority()).value_or(http::HostAndPort()).host;
  return endpoint.url.starts_with("https://") || host == "localhost" || host == "127.0.0.1" ||
         host == "::1";
}

Result<Json> SiteClient::get(std::string_view route, http::Query query) {
  return parse_reply(XLFS_TRY(client_->call(request_for("GET", route, std::move(query)))));
}

Result<Json> SiteClient::post(std::string_view route, http::Query query, std::string body,
                              std::optional<std::chrono::milliseconds> patience) {
  http::ClientRequest request = request_for("POST", route, std::move(query));
  request.body = std::move(body);
  request.stall_timeout = patience.value_or(0ms);
  return parse_reply(XLFS_TRY(client_->call(std::move(request))));
}

Result<Json> SiteClient::follow(std::string_view route, http::Query query,
                                const std::function<void(const Json&)>& on_progress,
                                const std::function<void(const Json&)>& on_entry) {
  return read_lines(request_for("POST", route, std::move(query)), on_progress, on_entry);
}

Result<Json> SiteClient::list(std::string_view route, http::Query query,
                              const std::function<void(const Json&)>& on_entry) {
  return read_lines(request_for("GET", route, std::move(query)), {}, on_entry);
}

Result<Json> SiteClient::read_lines(http::ClientRequest request,
                                    const std::function<void(const Json&)>& on_progress,
                                    const std::function<void(const Json&)>& on_entry) {
  Result<Json> outcome = Error(ErrorCode::kUnavailable, "the daemon stopped before it was done");
  std::string pending;
  request.stall_timeout = {};
  request.sink = [&](std::string_view bytes) -> Result<void> {
    pending += bytes;
    for (size_t end = 0; (end = pending.find('\n')) != std::string::npos;
         pending.erase(0, end + 1)) {
      const Json line = Json::parse(pending.substr(0, end), nullptr, false);
      // This runs inside libcurl, which an exception must not cross.
      try {
        if (on_progress && line.contains("progress")) on_progress(line.at("progress"));
        if (on_entry && line.contains("item")) on_entry(line.at("item"));
        if (line.contains("result")) outcome = check_format(line.at("result"));
        if (line.contains("error")) outcome = Error(ErrorCode::kIo, line.at("error"));
      } catch (const Json::exception&) {
        return check_format({}).error();
      }
    }
    return {};
  };
  XLFS_TRY(client_->call(std::move(request)));
  return outcome;
}

Result<SitePath> connect_for_path(const Target& target, const std::string& path) {
  // An unset shell variable must not come to mean everything.
  if (path.empty()) return invalid("PATH is empty");
  const auto below_root = [](const std::filesystem::path& whole) {
    std::string relative = whole.lexically_normal().relative_path();
    if (relative.ends_with('/')) relative.pop_back();
    return relative;
  };
  if (!target.site.empty()) {
    return SitePath{XLFS_TRY(SiteClient::connect(target)), below_root("/" + path)};
  }

  // A symbolic link on a mount has versions of its own; one elsewhere may lead to a mount.
  std::string resolved = XLFS_TRY(resolve_path(path, false));
  if (!XLFS_TRY(mount_holding(resolved)).is_xlfs) resolved = XLFS_TRY(resolve_path(path));
  const MountEntry mount = XLFS_TRY(mount_holding(resolved));
  if (!mount.is_xlfs) {
    return invalid(path, " is not on an xlfs mount; for a site without one, add --site");
  }
  return SitePath{SiteClient(XLFS_TRY(find_control_socket(mount))),
                  below_root(concat(mount.root, '/', resolved.substr(mount.mountpoint.size())))};
}

}  // namespace xlfs

#pragma once

#include <memory>

#include "fusefs/admin/json.h"
#include "fusefs/cli/commands.h"
#include "fusefs/host/control_socket.h"
#include "peersync/auth/signed_client.h"

namespace xlfs {

// A command's connection to a daemon. Thread-safe.
class SiteClient {
 public:
  static Result<SiteClient> connect(const Target& target);
  static Result<SiteClient> connect_as(const std::string& url, Credentials root);
  explicit SiteClient(const ControlSocket& control);

  // Whether the daemon is on this host, and runs as another user than this one, who is not root.
  bool is_ordinary_user() const;
  // Whether what is sent stays on this host, or is encrypted.
  bool is_confidential() const;

  // For a route that answers at once.
  Result<Json> get(std::string_view route, http::Query query = {});
  // Waits as long as the daemon works, or until `patience` has passed.
  Result<Json> post(std::string_view route, http::Query query, std::string body = {},
                    std::optional<std::chrono::milliseconds> patience = {});
  // For a route that reports its progress, and may send the entries of a list too.
  Result<Json> follow(std::string_view route, http::Query query,
                      const std::function<void(const Json&)>& on_progress,
                      const std::function<void(const Json&)>& on_entry = {});
  // For a route that sends a list, an entry at a time.
  Result<Json> list(std::string_view route, http::Query query,
                    const std::function<void(const Json&)>& on_entry);
  // Sends any request, given its whole path. A reply with any HTTP status counts as a success.
  Result<http::ClientResponse> send(http::ClientRequest request) {
    return client_->send(std::move(request));
  }

 private:
  // Reads a ProgressStream, and gives its result. Either function may be empty.
  Result<Json> read_lines(http::ClientRequest request,
                          const std::function<void(const Json&)>& on_progress,
                          const std::function<void(const Json&)>& on_entry);
  SiteClient(http::Endpoint endpoint, std::optional<Credentials> credentials);

  std::unique_ptr<Clock> clock_ = std::make_unique<Clock>();
  std::unique_ptr<SignedClient> client_;
};

// The daemon of a SITE that is not a URL.
Result<ControlSocket> find_daemon(const std::string& site);

// A file's daemon, and its path below that daemon's root.
struct SitePath {
  SiteClient site;
  std::string path;
};

// `path` is on a mount, and need not exist; or, if the target names a site, below that site's root.
Result<SitePath> connect_for_path(const Target& target, const std::string& path);

}  // namespace xlfs

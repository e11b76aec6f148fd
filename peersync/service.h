#pragma once

#include <chrono>

#include "engine/api/fence.h"
#include "engine/store/local_store.h"
#include "peersync/auth/access.h"
#include "peersync/auth/credentials.h"
#include "peersync/http/server.h"
#include "peersync/replication/replicator.h"

namespace xlfs {

class Administration;
class BucketFeatures;
class Conflicts;
class RoleGuard;
// Where the program's own admin routes live. No bucket can have this name.
constexpr std::string_view kOwnAdminPrefix = "/minio/xlfs/admin/v1";

// A route of the program's own. An error becomes a JSON reply, which SignedClient::call turns back
// into the same Error. The body has been verified, and holds at most 4 MiB.
struct AdminRoute {
  std::string method;
  // The whole path, such as kOwnAdminPrefix + "/status".
  std::string path;
  std::function<Result<http::Response>(const http::Request&, std::string_view body)> handler;
  // What the caller must be allowed.
  std::string_view action = actions::kAdminister;
  // Has the same meaning as Route::controls_standby.
  bool controls_standby = false;
  // Anybody may call it, with no body, so the handler must check Request::local_uid.
  bool checks_own_caller = false;
};

struct ServiceOptions {
  // Root's credentials, which a site with a listener must have.
  std::optional<Credentials> root;
  // The port for S3, peers and signed admin calls. Bind it before opening the drives. A site
  // without a listener still sends to its peers, but cannot receive or join.
  std::optional<http::Listener> listener;
  http::ServerLimits limits;
  // How long an fsync waits for a strict peer that is away.
  std::chrono::milliseconds outage_wait = 60s;
};

struct PeerRequest {
  std::string name;
  std::string url;
  // The peer's root credentials. If they are absent, this site's are used.
  std::optional<Credentials> credentials;
  // What this site is called and where the peer reaches it, if it has no peer yet. By default the
  // URL is the listener's, with the address that faces the peer in place of a wildcard, and the
  // name is that URL's HOST:PORT.
  std::string own_name;
  std::string own_url;
};

// Builds and runs the network side of a site: S3, the admin API and replication. Thread-safe.
class Service {
 public:
  // Loads the site's identities and peers, and calls LocalStore::set_peers. Call it before anything
  // else commits. It starts no thread and serves nothing. The references must outlive the service.
  static Result<std::unique_ptr<Service>> open(LocalStore& store, const Clock& clock,
                                               const Logger& logger, ServiceOptions options);
  // Calls stop().
  virtual ~Service() = default;

  // Call this only before start().
  virtual void add_admin_route(AdminRoute route) = 0;
  // Starts serving and replicating. The fence and the mount must last until stop().
  virtual void start(Fence& fence, MountProbe mount = {}) = 0;
  // After start(): serves the admin routes on a Unix socket too. Root and the daemon's own user
  // need no signature there, and other users are refused.
  virtual void serve_local(http::Listener listener) = 0;
  // As http::Server::drain, for all the sockets. Replication goes on.
  virtual void drain(SteadyTime deadline) = 0;
  // Breaks all connections, waits for their handlers and saves the cursors. What is committed
  // later is sent after the next start. It may be called twice, but not from a handler.
  virtual void stop() = 0;

  // Routes and settings may be added to these only before start().
  virtual Administration& administration() = 0;
  virtual Gateway& gateway() = 0;
  virtual ServerConfig& config() = 0;
  virtual Replicator& replicator() = 0;

  virtual BucketFeatures& buckets() = 0;
  virtual Conflicts& conflicts() = 0;
  virtual RoleGuard& role() = 0;

  // The listener's port, or 0.
  virtual uint16_t port() const = 0;

  // Joins this site and the peer in a group. A refusal names its cause and changes neither site.
  virtual Result<void> add_peer(const PeerRequest& request) = 0;
};

}  // namespace xlfs

#pragma once

#include "engine/base/logger.h"
#include "peersync/gateway/request_counter.h"
#include "peersync/gateway/route.h"

namespace xlfs {

// The one way from a request to a route: it authenticates, authorises, verifies the body and turns
// errors into replies. Thread-safe once the routes are added.
class Gateway {
 public:
  // The references must outlive the gateway.
  Gateway(const Identities& identities, const Clock& clock, const Logger& logger)
      : identities_(identities), clock_(clock), logger_(logger) {}

  void add(Route route) { routes_.push_back(std::move(route)); }
  const std::vector<Route>& routes() const { return routes_; }

  http::Response handle(http::Request& request) const;
  // What it has served of S3.
  RequestTotals s3_requests() const { return s3_requests_.totals(); }

 private:
  Result<http::Response> dispatch(http::Request& request, const Route* route) const;
  Result<http::Response> run(const Route& route, Call& call) const;

  const Identities& identities_;
  const Clock& clock_;
  const Logger& logger_;
  std::vector<Route> routes_;
  mutable RequestCounter s3_requests_;
  // Deriving the key of a sealed body takes 64 MiB.
  mutable std::mutex sealing_mutex_;
};

}  // namespace xlfs

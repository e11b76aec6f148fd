#pragma once

#include "engine/api/activity.h"
#include "engine/base/logger.h"
#include "peersync/gateway/call_report.h"
#include "peersync/gateway/request_counter.h"
#include "peersync/gateway/route.h"
#include "peersync/gateway/sealed_call.h"

// Every request to a site passes through the Gateway. The gateway picks the route that fits best,
// authenticates the caller, authorises the route's action, verifies the body and calls the handler.
// It turns any error into a reply. Only a Route's own flags can relax a check.
//
// An S3 request with a query parameter that its route does not know is refused, so that a call
// which xlfs lacks is never taken for another. Large bodies of clients wait for the memory budget.
namespace xlfs {

// Thread-safe once the routes are added.
class Gateway {
 public:
  // The references must outlive the gateway.
  Gateway(const Identities& identities, const Clock& clock, const Logger& logger)
      : identities_(identities), clock_(clock), logger_(logger) {}

  void add(Route route) { routes_.push_back(std::move(route)); }
  // Opens the calls that xlfs peers seal for `site`, and hands each to its own route. `screen` sees
  // the opened call first, and may answer in the route's place.
  using Screen =
      std::function<Result<std::optional<http::Response>>(const SealedEnds&, http::Request&)>;
  void accept_sealed(const Uuid& site, const SealedCallee::SecretFinder& secrets_of,
                     const Screen& screen);
  // Sees each call once its reply is ready, and may add to the reply's headers. Finishers run in
  // the order in which they were added.
  using Finisher = std::function<void(const ServedCall&, http::Headers& of_reply)>;
  void add_finisher(Finisher finisher) { finishers_.push_back(std::move(finisher)); }
  // The watch must outlive all requests.
  void report_to(ActivityWatch& watch) { watch_ = &watch; }

  const std::vector<Route>& routes() const { return routes_; }

  http::Response handle(http::Request& request) const;
  // Counts of the S3 requests that have been served.
  RequestTotals s3_requests() const { return s3_requests_.totals(); }

 private:
  Result<http::Response> dispatch(http::Request& request, const Route* route,
                                  CallTrace& trace) const;
  Result<http::Response> dispatch_to_other_service(http::Request& request, const Route& route,
                                                   CallTrace& trace) const;
  Result<http::Response> run(const Route& route, Call& call) const;

  const Identities& identities_;
  const Clock& clock_;
  const Logger& logger_;
  std::vector<Route> routes_;
  std::vector<Finisher> finishers_;
  ActivityWatch* watch_ = nullptr;
  mutable RequestCounter s3_requests_;
  // Lets one call at a time seal or open a body, since deriving the key takes 64 MiB.
  mutable std::mutex sealing_mutex_;
};

}  // namespace xlfs

#pragma once

#include "engine/api/activity.h"
#include "peersync/gateway/route.h"

namespace xlfs {

// A request that has been answered.
struct ServedCall {
  const http::Request& request;
  const CallTrace& trace;
  const http::Response& response;
  std::string_view refusal;
  std::chrono::nanoseconds took;
  // For an S3 call its name, such as "PutObject". Otherwise "".
  std::string_view operation;
};

// Whether a header or a query parameter may hold what must never be shown or logged.
bool is_secret_field(std::string_view name, std::string_view value);

// Tells `watch` of the call, if it wants to hear of such calls. What peers send is left out.
void report_call(const ServedCall& call, ActivityWatch& watch);

}  // namespace xlfs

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
};

// Tells `watch` of the call, if it wants to hear of such calls. What peers send is left out.
void report_call(const ServedCall& call, ActivityWatch& watch);

}  // namespace xlfs

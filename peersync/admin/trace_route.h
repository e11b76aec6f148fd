#pragma once

#include "peersync/gateway/gateway.h"

namespace xlfs {

// `mc admin trace`: shows each request that the gateway answers, without its body or any secret.
// The clock must outlive the gateway's use.
void add_trace_route(Gateway& gateway, const Clock& clock);

}  // namespace xlfs

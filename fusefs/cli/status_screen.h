#pragma once

#include <chrono>

#include "fusefs/admin/json.h"

// The document of `xlfs status`, for people.
namespace xlfs {

void print_status(const Json& status);

// By the daemon's clock. 0 for what is no time.
std::chrono::milliseconds age_of(const Json& status, const Json& time);
std::string describe_unsettled(const Json& status);
std::string describe_backlog(const Json& status, const Json& peer);

}  // namespace xlfs

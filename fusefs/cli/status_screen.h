#pragma once

#include <chrono>

#include "fusefs/admin/json.h"

// The document of `xlfs status`, for people.
namespace xlfs {

void print_status(const Json& status);

// How long ago `time` was, by the daemon's clock. Gives 0 if `time` is not a time.
std::chrono::milliseconds age_of(const Json& status, const Json& time);
std::string describe_unsettled(const Json& status);
std::string describe_backlog(const Json& status, const Json& peer);

}  // namespace xlfs

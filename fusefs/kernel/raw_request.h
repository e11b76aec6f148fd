#pragma once

#include <linux/fuse.h>

#include "engine/api/activity.h"
#include "fusefs/posix/lookup_calls.h"

namespace xlfs {

// What can be read off a request in the form that the kernel sent it. A request that is cut short
// reads as if zeros followed.

fuse_in_header header_of(std::string_view request);
bool expects_answer(std::string_view request);
// Whether it asks for a change to a file or a directory.
bool is_change(std::string_view request);
// Whether a write or a change of attributes must also clear the file's setuid and setgid bits.
bool drops_privileges(std::string_view request);
// For a write or a copy, the handle that takes the bytes.
std::optional<uint64_t> written_handle(std::string_view request);

// It looks at no more of the request than this, and takes the tree's lock.
constexpr size_t kMostDescribedBytes = 8192;
Act describe_request(std::string_view request, LookupCalls& lookups);

}  // namespace xlfs

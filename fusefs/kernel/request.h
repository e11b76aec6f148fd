#pragma once

#include "fusefs/kernel/calling_process.h"
#include "fusefs/kernel/fuse_api.h"
#include "fusefs/kernel/operations.h"

// What a request of the kernel's says about its caller, and the ways to answer it.
namespace xlfs {

OperationContext& context_of(fuse_req_t req);
FileSystem& files_of(fuse_req_t req);
PosixCaller caller_of(fuse_req_t req);
// Gives a test of whether the caller has given up. It must not be called once the request is
// answered.
std::function<bool()> giving_up_of(fuse_req_t req, Patience patience);

double timeout_of(std::chrono::milliseconds lifetime);
fuse_entry_param entry_for(const OperationContext& context, const NodeStatus& status);

// Gives true if LookupCalls::check_past() fails, and then the request has been answered.
bool refuses_past(fuse_req_t req, fuse_ino_t node, mode_t rights);
void reply_error(fuse_req_t req, const Error& error);
void reply(fuse_req_t req, const Result<void>& result);
void reply_entry(fuse_req_t req, const Result<NodeStatus>& status);
void reply_attributes(fuse_req_t req, const Result<NodeStatus>& status);
// If `room` is 0, the caller asks only for the size.
void reply_xattr(fuse_req_t req, std::string_view value, size_t room);

}  // namespace xlfs

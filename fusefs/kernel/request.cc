#include "fusefs/kernel/request.h"

#include <algorithm>

#include "fusefs/kernel/errno_map.h"
#include "fusefs/kernel/kernel_call.h"

namespace xlfs {
namespace {

constexpr size_t kMaxGroups = 65536;

}  // namespace

OperationContext& context_of(fuse_req_t req) {
  return *static_cast<OperationContext*>(fuse_req_userdata(req));
}

FileSystem& files_of(fuse_req_t req) {
  return context_of(req).files;
}

std::function<bool()> giving_up_of(fuse_req_t req, Patience patience) {
  return [req, patience] {
    return context_of(req).stopping ||
           (fuse_req_interrupted(req) != 0 && has_given_up(fuse_req_ctx(req)->pid, patience));
  };
}

double timeout_of(std::chrono::milliseconds lifetime) {
  return std::chrono::duration<double>(lifetime).count();
}

PosixCaller caller_of(fuse_req_t req) {
  const fuse_ctx& caller = *fuse_req_ctx(req);
  const auto has_group = [req, groups = std::optional<std::vector<gid_t>>()](
                             gid_t group) mutable -> std::optional<bool> {
    if (!groups && can_see_threads()) {
      std::vector<gid_t> found(kMaxGroups);
      const int count = fuse_req_getgroups(req, kMaxGroups, found.data());
      if (count >= 0) groups.emplace(found.begin(), found.begin() + count);
    }
    if (!groups) return std::nullopt;
    return std::find(groups->begin(), groups->end(), group) != groups->end();
  };
  return {caller.uid, caller.gid, caller.umask, has_group};
}

bool refuses_past(fuse_req_t req, fuse_ino_t node, mode_t rights) {
  if (fuse_req_ctx(req)->uid == 0) return false;
  const Result<void> allowed =
      files_of(req).lookups.check_past(caller_of(req), NodeId{node}, rights);
  if (!allowed) reply_error(req, allowed.error());
  return !allowed;
}

void reply_error(fuse_req_t req, const Error& error) {
  const int number = errno_for(error.code);
  // The message is logged because an errno cannot say which drive or object is at fault.
  if (number == EIO && !context_of(req).is_handing_over)
    context_of(req).logger.error(error.message);
  if (number == EOPNOTSUPP || number == ENOSPC) context_of(req).logger.debug(error.message);
  if (KernelCall* const call = KernelCall::current()) call->note_failure(number);
  fuse_reply_err(req, number);
}

void reply(fuse_req_t req, const Result<void>& result) {
  if (!result) return reply_error(req, result.error());
  fuse_reply_err(req, 0);
}

fuse_entry_param entry_for(const OperationContext& context, const NodeStatus& status) {
  fuse_entry_param entry{.ino = static_cast<fuse_ino_t>(status.id),
                         .attr = status.stat,
                         .attr_timeout = timeout_of(status.lifetime),
                         .entry_timeout = status.is_past ? 0 : timeout_of(status.lifetime)};
  if (context.inode32 != nullptr && entry.attr.st_ino > 1) {
    entry.attr.st_ino = context.inode32->small_number(InodeNumber{entry.attr.st_ino});
  }
  return entry;
}

void reply_entry(fuse_req_t req, const Result<NodeStatus>& status) {
  if (!status) return reply_error(req, status.error());
  OperationContext& context = context_of(req);
  const fuse_entry_param entry = entry_for(context, *status);
  if (fuse_reply_entry(req, &entry) != 0) context.files.nodes.forget(status->id, 1);
}

void reply_attributes(fuse_req_t req, const Result<NodeStatus>& status) {
  if (!status) return reply_error(req, status.error());
  const fuse_entry_param entry = entry_for(context_of(req), *status);
  fuse_reply_attr(req, &entry.attr, entry.attr_timeout);
}

void reply_xattr(fuse_req_t req, std::string_view value, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(req, value.size());
  } else if (value.size() > room) {
    fuse_reply_err(req, ERANGE);
  } else {
    fuse_reply_buf(req, value.data(), value.size());
  }
}

}  // namespace xlfs

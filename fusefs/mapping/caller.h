#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

namespace xlfs {

// Who makes a call. The kernel has already checked the permissions that the mount shows.
struct PosixCaller {
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t umask = 0;
  // Whether the caller has this supplementary group. It is slow, so it is asked only when it
  // matters. It gives nothing if the groups cannot be read, as for a caller in another PID
  // namespace. The function may be empty, for a caller with no other groups.
  std::function<std::optional<bool>(gid_t)> has_other_group;

  std::optional<bool> is_in_group(gid_t group) const {
    if (group == gid || !has_other_group) return group == gid;
    return has_other_group(group);
  }
};

}  // namespace xlfs

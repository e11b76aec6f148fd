#include "fusefs/kernel/request_latencies.h"

#include <linux/fuse.h>

namespace xlfs {
namespace {

constexpr auto kOperationNames = [] {
  std::array<std::string_view, 64> names{"other"};
  names[FUSE_LOOKUP] = "lookup";
  names[FUSE_FORGET] = "forget";
  names[FUSE_GETATTR] = "getattr";
  names[FUSE_SETATTR] = "setattr";
  names[FUSE_READLINK] = "readlink";
  names[FUSE_SYMLINK] = "symlink";
  names[FUSE_MKNOD] = "mknod";
  names[FUSE_MKDIR] = "mkdir";
  names[FUSE_UNLINK] = "unlink";
  names[FUSE_RMDIR] = "rmdir";
  names[FUSE_RENAME] = "rename";
  names[FUSE_LINK] = "link";
  names[FUSE_OPEN] = "open";
  names[FUSE_READ] = "read";
  names[FUSE_WRITE] = "write";
  names[FUSE_STATFS] = "statfs";
  names[FUSE_RELEASE] = "release";
  names[FUSE_FSYNC] = "fsync";
  names[FUSE_SETXATTR] = "setxattr";
  names[FUSE_GETXATTR] = "getxattr";
  names[FUSE_LISTXATTR] = "listxattr";
  names[FUSE_REMOVEXATTR] = "removexattr";
  names[FUSE_FLUSH] = "flush";
  names[FUSE_OPENDIR] = "opendir";
  names[FUSE_READDIR] = "readdir";
  names[FUSE_RELEASEDIR] = "releasedir";
  names[FUSE_FSYNCDIR] = "fsyncdir";
  names[FUSE_CREATE] = "create";
  names[FUSE_FALLOCATE] = "fallocate";
  names[FUSE_LSEEK] = "lseek";
  names[FUSE_COPY_FILE_RANGE] = "copy_file_range";
  return names;
}();

uint32_t counted_as(uint32_t opcode) {
  if (opcode == FUSE_BATCH_FORGET) return FUSE_FORGET;
  if (opcode == FUSE_READDIRPLUS) return FUSE_READDIR;
  if (opcode == FUSE_RENAME2) return FUSE_RENAME;
  return opcode < kOperationNames.size() && !kOperationNames[opcode].empty() ? opcode : 0;
}

}  // namespace

std::string_view operation_name(uint32_t opcode) {
  return kOperationNames[counted_as(opcode)];
}

void RequestLatencies::record(uint32_t opcode, std::chrono::nanoseconds duration) {
  histograms_[counted_as(opcode)].record(duration);
}

std::vector<std::pair<std::string_view, LatencyCounts>> RequestLatencies::counts() const {
  std::vector<std::pair<std::string_view, LatencyCounts>> all;
  for (size_t opcode = 0; opcode < kOperationNames.size(); ++opcode) {
    if (kOperationNames[opcode].empty()) continue;
    all.emplace_back(kOperationNames[opcode], histograms_[opcode].counts());
  }
  return all;
}

}  // namespace xlfs

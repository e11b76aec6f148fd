#include "fusefs/kernel/raw_request.h"

#include <cstring>

#include "fusefs/kernel/calling_process.h"
#include "fusefs/kernel/request_latencies.h"

namespace xlfs {
namespace {

// Reads the arguments that follow the header, in order.
class RequestReader {
 public:
  explicit RequestReader(std::string_view request) : rest_(request) { take<fuse_in_header>(); }

  template <typename Fields>
  Fields take(size_t size_bytes = sizeof(Fields)) {
    Fields fields{};
    size_bytes = std::min(size_bytes, rest_.size());
    std::memcpy(&fields, rest_.data(), size_bytes);
    rest_.remove_prefix(size_bytes);
    return fields;
  }
  std::string_view name() {
    const std::string_view text = rest_.substr(0, rest_.find('\0'));
    rest_.remove_prefix(std::min(text.size() + 1, rest_.size()));
    return text;
  }

 private:
  std::string_view rest_;
};

std::string describe_change(const fuse_setattr_in& change) {
  std::string text;
  const auto add = [&](uint32_t field, const auto&... pieces) {
    if ((change.valid & field) != 0) text += concat(text.empty() ? "" : " ", pieces...);
  };
  const uint32_t mode = change.mode;
  add(FATTR_MODE, "mode=", mode >> 9 & 7, mode >> 6 & 7, mode >> 3 & 7, mode & 7);
  add(FATTR_UID, "uid=", change.uid);
  add(FATTR_GID, "gid=", change.gid);
  add(FATTR_SIZE, "size=", change.size);
  add(FATTR_ATIME | FATTR_MTIME, "times");
  return text;
}

// One program makes many calls in a row, so its name is remembered for a moment.
std::string program_of(uint32_t thread) {
  thread_local std::tuple<uint32_t, SteadyTime, std::string> last;
  auto& [known, until, name] = last;
  if (const SteadyTime now = steady_now(); known != thread || now > until) {
    last = {thread, now + 100ms,
            thread != 0 && can_see_threads()
                ? std::string(trim(read_process_file(concat(thread), "comm")))
                : ""};
  }
  return name;
}

}  // namespace

fuse_in_header header_of(std::string_view request) {
  fuse_in_header header{};
  std::memcpy(&header, request.data(), std::min(sizeof header, request.size()));
  return header;
}

bool expects_answer(std::string_view request) {
  const uint32_t opcode = header_of(request).opcode;
  return opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT;
}

bool is_change(std::string_view request) {
  constexpr std::array<uint32_t, 16> kChanges = {
      FUSE_SETATTR, FUSE_SYMLINK, FUSE_MKNOD,     FUSE_MKDIR,
      FUSE_UNLINK,  FUSE_RMDIR,   FUSE_RENAME,    FUSE_RENAME2,
      FUSE_LINK,    FUSE_WRITE,   FUSE_SETXATTR,  FUSE_REMOVEXATTR,
      FUSE_CREATE,  FUSE_TMPFILE, FUSE_FALLOCATE, FUSE_COPY_FILE_RANGE};
  return contains(kChanges, header_of(request).opcode);
}

bool drops_privileges(std::string_view request) {
  RequestReader in(request);
  if (header_of(request).opcode == FUSE_WRITE)
    return (in.take<fuse_write_in>().write_flags & FUSE_WRITE_KILL_SUIDGID) != 0;
  // Ahead of fallocate and the like, the kernel asks for it by a request that changes nothing.
  const uint32_t fields = in.take<fuse_setattr_in>().valid & ~uint32_t{FATTR_FH | FATTR_CTIME};
  return fields == 0 || (fields & FATTR_KILL_SUIDGID) != 0;
}

std::optional<uint64_t> written_handle(std::string_view request) {
  const uint32_t opcode = header_of(request).opcode;
  if (opcode == FUSE_WRITE) return RequestReader(request).take<fuse_write_in>().fh;
  if (opcode == FUSE_COPY_FILE_RANGE)
    return RequestReader(request).take<fuse_copy_file_range_in>().fh_out;
  return std::nullopt;
}

Act describe_request(std::string_view request, LookupCalls& lookups) {
  const fuse_in_header header = header_of(request);
  RequestReader in(request);
  Act act{.operation = std::string(operation_name(header.opcode)),
          .uid = header.uid,
          .pid = header.pid,
          .program = program_of(header.pid),
          .is_change = is_change(request)};
  uint64_t node = header.nodeid;
  std::string_view name;
  switch (header.opcode) {
    case FUSE_MKNOD:
      in.take<fuse_mknod_in>();
      name = in.name();
      break;
    case FUSE_MKDIR:
      in.take<fuse_mkdir_in>();
      name = in.name();
      break;
    case FUSE_CREATE:
      in.take<fuse_create_in>();
      name = in.name();
      if (name == "/") {
        name = "";
        act.detail = "without a name";
      }
      break;
    case FUSE_LOOKUP:
    case FUSE_UNLINK:
    case FUSE_RMDIR:
      name = in.name();
      break;
    case FUSE_SYMLINK:
      name = in.name();
      act.detail = in.name();
      break;
    case FUSE_RENAME:
    case FUSE_RENAME2: {
      const auto move = in.take<fuse_rename2_in>(
          header.opcode == FUSE_RENAME ? sizeof(fuse_rename_in) : sizeof(fuse_rename2_in));
      name = in.name();
      act.new_path = lookups.path_of(NodeId{move.newdir}, in.name());
      if ((move.flags & RENAME_EXCHANGE) != 0) act.detail = "exchange";
      break;
    }
    case FUSE_LINK:
      node = in.take<fuse_link_in>().oldnodeid;
      act.new_path = lookups.path_of(NodeId{header.nodeid}, in.name());
      break;
    case FUSE_SETATTR:
      act.detail = describe_change(in.take<fuse_setattr_in>());
      break;
    case FUSE_SETXATTR:
      in.take<fuse_setxattr_in>(FUSE_COMPAT_SETXATTR_IN_SIZE);
      act.detail = in.name();
      break;
    case FUSE_REMOVEXATTR:
      act.detail = in.name();
      break;
    case FUSE_READ:
      act.bytes = in.take<fuse_read_in>().size;
      break;
    case FUSE_WRITE:
      act.bytes = in.take<fuse_write_in>().size;
      break;
    case FUSE_COPY_FILE_RANGE:
      node = in.take<fuse_copy_file_range_in>().nodeid_out;
      break;
    default:
      break;
  }
  act.path = lookups.path_of(NodeId{node}, name);
  return act;
}

}  // namespace xlfs

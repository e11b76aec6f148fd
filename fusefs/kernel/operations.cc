#include "fusefs/kernel/operations.h"

#include <fcntl.h>
#include <linux/falloc.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>

#include "fusefs/kept/call_effect.h"
#include "fusefs/kernel/calling_process.h"
#include "fusefs/kernel/kernel_call.h"
#include "fusefs/kernel/raw_request.h"
#include "fusefs/kernel/request.h"
#include "fusefs/mapping/name_escape.h"

namespace xlfs {
namespace {

constexpr unsigned kStatBlockBytes = 4096;
constexpr unsigned kMaxBackgroundRequests = 64;

// Runs an operation under its request's Interruption.
template <auto kOperation, typename... Arguments>
void interruptible(fuse_req_t req, Arguments... arguments) {
  const Interruption interruption(giving_up_of(req, Patience::kUntilAskedToStop));
  kOperation(req, arguments...);
}

// The same for an operation whose answer says nothing more than that it succeeded. It is not run
// if the last serving process had made its change.
template <auto kOperation, typename... Arguments>
void once(fuse_req_t req, Arguments... arguments) {
  CallEffect::is_done() ? reply(req, {}) : interruptible<kOperation>(req, arguments...);
}

// Only a signal that kills the caller ends the wait of an fsync. Databases take any failure of
// fsync for lost data, and many use signals for timers.
void fsync_then(fuse_req_t req, fuse_ino_t node, std::function<void()> answer) {
  const std::function<bool()> has_given_up = giving_up_of(req, Patience::kUntilKilled);
  const Interruption interruption(has_given_up);
  files_of(req).data.fsync(
      NodeId{node}, has_given_up,
      [req, answer = std::move(answer), token = context_of(req).unanswered,
       call = KernelCall::current()->outlast_thread()](const Result<void>& outcome) {
        outcome ? answer() : reply_error(req, outcome.error());
      });
}

void on_init(void*, fuse_conn_info* connection) {
  connection->want |= connection->capable & (FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK |
                                             FUSE_CAP_EXPORT_SUPPORT | FUSE_CAP_CACHE_SYMLINKS);
  // With these turned off, the kernel truncates through setattr, always lists with readdirplus,
  // and keeps its cached pages. A node's bytes change only through the kernel. mount.cc asks for
  // the second form of KILLPRIV instead of the first.
  connection->want &=
      ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_READDIRPLUS_AUTO |
        FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
  connection->max_background = kMaxBackgroundRequests;
  connection->time_gran = 1;
}

void on_lookup(fuse_req_t req, fuse_ino_t parent, const char* name) {
  if (refuses_past(req, parent, X_OK)) return;
  FileSystem& files = files_of(req);
  const auto status = files.lookups.lookup(NodeId{parent}, name, [req](std::string_view text) {
    return command_with(fuse_req_ctx(req)->pid, text);
  });
  // The kernel caches a symlink's target and gives it to any caller, so access is checked here.
  if (status && status->is_past && S_ISLNK(status->stat.st_mode) &&
      refuses_past(req, static_cast<fuse_ino_t>(status->id), F_OK)) {
    return files.nodes.forget(status->id, 1);
  }
  if (!status.is(ErrorCode::kNotFound)) return reply_entry(req, status);
  const fuse_entry_param absent{.entry_timeout =
                                    timeout_of(files.lookups.miss_lifetime(NodeId{parent}))};
  fuse_reply_entry(req, &absent);
}

void on_forget(fuse_req_t req, fuse_ino_t node, uint64_t references) {
  files_of(req).nodes.forget(NodeId{node}, references);
  fuse_reply_none(req);
}

void on_forget_multi(fuse_req_t req, size_t count, fuse_forget_data* nodes) {
  for (const auto& node : std::span(nodes, count))
    files_of(req).nodes.forget(NodeId{node.ino}, node.nlookup);
  fuse_reply_none(req);
}

void on_getattr(fuse_req_t req, fuse_ino_t node, fuse_file_info*) {
  reply_attributes(req, files_of(req).lookups.status(NodeId{node}));
}

void on_setattr(fuse_req_t req, fuse_ino_t node, struct stat* stat, int fields, fuse_file_info*) {
  const auto time = [](const timespec& value, bool is_now) -> AttributeChange::Time {
    if (is_now) return std::nullopt;
    return FileTime{value.tv_sec, static_cast<uint32_t>(value.tv_nsec)};
  };
  AttributeChange change{.drops_privileges = drops_privileges(KernelCall::current()->request())};
  if (fields & FUSE_SET_ATTR_MODE) change.mode = stat->st_mode;
  if (fields & FUSE_SET_ATTR_UID) change.uid = stat->st_uid;
  if (fields & FUSE_SET_ATTR_GID) change.gid = stat->st_gid;
  if (fields & FUSE_SET_ATTR_SIZE) change.size_bytes = stat->st_size;
  if (fields & FUSE_SET_ATTR_ATIME) {
    change.atime.emplace(time(stat->st_atim, fields & FUSE_SET_ATTR_ATIME_NOW));
  }
  if (fields & FUSE_SET_ATTR_MTIME) {
    change.mtime.emplace(time(stat->st_mtim, fields & FUSE_SET_ATTR_MTIME_NOW));
  }
  reply_attributes(req,
                   files_of(req).attributes.set_attributes(NodeId{node}, change, caller_of(req)));
}

void on_readlink(fuse_req_t req, fuse_ino_t node) {
  const auto target = files_of(req).data.read_link(NodeId{node});
  if (!target) return reply_error(req, target.error());
  fuse_reply_readlink(req, target->c_str());
}

// Runs a call that makes a name, unless the last serving process had made it.
Result<NodeStatus> make_once(fuse_req_t req, fuse_ino_t parent, const char* name,
                             const std::function<Result<NodeStatus>()>& make) {
  if (!CallEffect::may_be_done()) return make();
  Result<NodeStatus> found = files_of(req).lookups.lookup(NodeId{parent}, name);
  return found.is(ErrorCode::kNotFound) ? make() : found;
}

void make(fuse_req_t req, fuse_ino_t parent, const char* name, const NameCalls::NewNode& what) {
  reply_entry(req, make_once(req, parent, name, [&] {
                return files_of(req).names.make(caller_of(req), NodeId{parent}, name, what);
              }));
}

void on_mknod(fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
  make(req, parent, name, {.mode = mode, .device = S_ISCHR(mode) || S_ISBLK(mode) ? device : 0});
}

void on_mkdir(fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode) {
  make(req, parent, name, {.mode = S_IFDIR | (mode & 07777)});
}

void on_symlink(fuse_req_t req, const char* target, fuse_ino_t parent, const char* name) {
  make(req, parent, name, {.mode = S_IFLNK | 0777, .target = target});
}

void on_link(fuse_req_t req, fuse_ino_t node, fuse_ino_t parent, const char* name) {
  reply_entry(req, make_once(req, parent, name, [&] {
                return files_of(req).names.link(NodeId{node}, NodeId{parent}, name);
              }));
}

void on_unlink(fuse_req_t req, fuse_ino_t parent, const char* name) {
  reply(req, files_of(req).names.unlink(NodeId{parent}, name));
}

void on_rmdir(fuse_req_t req, fuse_ino_t parent, const char* name) {
  const bool may_be_done = CallEffect::may_be_done();
  const Result<void> removed = files_of(req).names.rmdir(NodeId{parent}, name);
  reply(req, may_be_done && removed.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket)
                 ? Result<void>()
                 : removed);
}

void on_rename(fuse_req_t req, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
               const char* new_name, unsigned flags) {
  const bool leaves_whiteout = (flags & RENAME_WHITEOUT) != 0;
  flags &= ~unsigned{RENAME_WHITEOUT};
  if (flags != 0 && flags != RENAME_NOREPLACE && (flags != RENAME_EXCHANGE || leaves_whiteout)) {
    return reply_error(req, {ErrorCode::kInvalidArgument, "unsupported rename flags"});
  }
  const RenameMode mode = flags == RENAME_NOREPLACE  ? RenameMode::kNoReplace
                          : flags == RENAME_EXCHANGE ? RenameMode::kExchange
                                                     : RenameMode::kReplace;
  const PosixCaller caller = caller_of(req);
  reply(req, files_of(req).names.rename(NodeId{parent}, name, NodeId{new_parent}, new_name, mode,
                                        leaves_whiteout ? &caller : nullptr));
}

void describe_handle(fuse_file_info* file, bool for_writing) {
  file->fh = KeptHandles::name_for(KernelCall::current()->unique(), for_writing);
  file->keep_cache = 1;
  file->noflush = for_writing ? 0 : 1;
}

// Undoes an open whose answer did not reach the kernel. Its request is gone, and must not be
// polled.
void undo_open(FileSystem& files, NodeId node, uint64_t handle) {
  const Interruption never([] { return false; });
  files.handles.remove(handle);
  files.data.release(node, KeptHandles::is_for_writing(handle));
}

void on_open(fuse_req_t req, fuse_ino_t node, fuse_file_info* file) {
  if (refuses_past(req, node, R_OK)) return;
  FileSystem& files = files_of(req);
  const bool for_writing = (file->flags & O_ACCMODE) != O_RDONLY;
  describe_handle(file, for_writing);
  if (!files.handles.node_of(file->fh)) {
    const Result<void> opened =
        files.data.open(NodeId{node}, for_writing, (file->flags & O_ACCMODE) == O_WRONLY);
    if (!opened) return reply_error(req, opened.error());
    files.handles.add(file->fh, node);
  }
  if (fuse_reply_open(req, file) != 0) undo_open(files, NodeId{node}, file->fh);
}

// Makes and opens the file, as far as the last serving process had not. O_TMPFILE has the name "/".
Result<NodeStatus> create(fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode,
                          const fuse_file_info& file) {
  FileSystem& files = files_of(req);
  if (const auto opened = files.handles.node_of(file.fh))
    return files.lookups.lookup(NodeId{*opened}, ".");
  bool is_open = false;
  const NodeStatus made = XLFS_TRY(make_once(req, parent, name, [&] {
    is_open = true;
    if (std::string_view(name) == "/")
      return files.names.make_nameless(caller_of(req), NodeId{parent}, mode,
                                       (file.flags & O_EXCL) == 0);
    return files.names.make(caller_of(req), NodeId{parent}, name, {.mode = mode, .opens = true});
  }));
  if (!is_open) XLFS_TRY(files.data.open(made.id, true));
  files.handles.add(file.fh, static_cast<uint64_t>(made.id));
  return made;
}

void on_create(fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode,
               fuse_file_info* file) {
  OperationContext& context = context_of(req);
  describe_handle(file, true);
  const auto made = create(req, parent, name, S_IFREG | (mode & 07777), *file);
  // S3 or a peer made the name after the kernel's lookup. ESTALE has the kernel look again.
  if (made.is(ErrorCode::kExists) && (file->flags & O_EXCL) == 0) {
    return reply_error(req, {ErrorCode::kStale, made.error().message});
  }
  if (!made) return reply_error(req, made.error());
  const fuse_entry_param entry = entry_for(context, *made);
  if (fuse_reply_create(req, &entry, file) == 0) return;
  undo_open(context.files, made->id, file->fh);
  context.files.nodes.forget(made->id, 1);
}

void on_read(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset, fuse_file_info*) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(size);
  const auto read = files_of(req).data.read(NodeId{node}, offset, {buffer.get(), size});
  if (read.is(ErrorCode::kUnsupported)) context_of(req).logger.warn(read.error().message);
  if (!read) return reply_error(req, read.error());
  std::vector<iovec> pieces;
  for (const std::string_view piece : read->pieces)
    pieces.push_back({const_cast<char*>(piece.data()), piece.size()});
  fuse_reply_iov(req, pieces.data(), static_cast<int>(pieces.size()));
}

void on_write(fuse_req_t req, fuse_ino_t node, const char* bytes, size_t size, off_t offset,
              fuse_file_info* file) {
  if (drops_privileges(KernelCall::current()->request())) {
    const auto dropped = files_of(req).attributes.drop_privileges(NodeId{node}, caller_of(req));
    if (!dropped) return reply_error(req, dropped.error());
  }
  // The kernel follows a synchronous write with an fsync, except for asynchronous direct I/O.
  const bool syncs = (file->flags & O_DIRECT) != 0 && (file->flags & O_DSYNC) != 0;
  const std::function<void()> answer = [req, size] { fuse_reply_write(req, size); };
  Result<void> result =
      files_of(req).data.write(NodeId{node}, offset, {bytes, size}, syncs ? nullptr : answer);
  if (!result) return reply_error(req, result.error());
  if (syncs) fsync_then(req, node, answer);
}

void on_flush(fuse_req_t req, fuse_ino_t node, fuse_file_info* file) {
  reply(req, KeptHandles::is_for_writing(file->fh) ? files_of(req).data.flush(NodeId{node})
                                                   : Result<void>());
}

void on_release(fuse_req_t req, fuse_ino_t node, fuse_file_info* file) {
  if (files_of(req).handles.remove(file->fh))
    files_of(req).data.release(NodeId{node}, KeptHandles::is_for_writing(file->fh));
  reply(req, {});
}

void on_fsync(fuse_req_t req, fuse_ino_t node, int, fuse_file_info*) {
  fsync_then(req, node, [req] { reply(req, {}); });
}

void on_fallocate(fuse_req_t req, fuse_ino_t node, int mode, off_t offset, off_t length,
                  fuse_file_info*) {
  const bool keeps_size = (mode & FALLOC_FL_KEEP_SIZE) != 0;
  const int kind = mode & ~FALLOC_FL_KEEP_SIZE;
  if (kind != 0 && kind != FALLOC_FL_PUNCH_HOLE && kind != FALLOC_FL_ZERO_RANGE) {
    return reply_error(req, {ErrorCode::kUnsupported, "unsupported fallocate mode"});
  }
  const Allocation how = kind == 0 ? (keeps_size ? Allocation::kKeepSize : Allocation::kExtend)
                                   : (keeps_size ? Allocation::kZeroKeepSize : Allocation::kZero);
  reply(req, files_of(req).data.allocate(NodeId{node}, offset, length, how));
}

void on_copy_file_range(fuse_req_t req, fuse_ino_t from, off_t from_offset, fuse_file_info*,
                        fuse_ino_t to, off_t to_offset, fuse_file_info*, size_t length, int) {
  const auto copied =
      files_of(req).data.copy_range(NodeId{from}, from_offset, NodeId{to}, to_offset, length);
  if (!copied) return reply_error(req, copied.error());
  fuse_reply_write(req, *copied);
}

void on_lseek(fuse_req_t req, fuse_ino_t node, off_t offset, int whence, fuse_file_info*) {
  const auto found = files_of(req).data.seek(NodeId{node}, offset, whence == SEEK_HOLE);
  if (!found) return reply_error(req, found.error());
  fuse_reply_lseek(req, static_cast<off_t>(*found));
}

void on_opendir(fuse_req_t req, fuse_ino_t node, fuse_file_info* file) {
  if (refuses_past(req, node, R_OK)) return;
  if (NodeId{node} == kMountRoot && context_of(req).keeps_updatedb_out &&
      works_for_updatedb(fuse_req_ctx(req)->pid))
    return reply_error(req, {ErrorCode::kAccessDenied, "updatedb may not walk a mount of a URL"});
  file->fh = KernelCall::current()->unique();
  fuse_reply_open(req, file);
}

void on_releasedir(fuse_req_t req, fuse_ino_t, fuse_file_info* file) {
  context_of(req).directories.close(file->fh);
  reply(req, {});
}

template <bool kPlus>
void on_readdir(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset, fuse_file_info* file) {
  struct Listed {
    std::string name;
    NodeStatus status;
    off_t next_offset;
  };
  OperationContext& context = context_of(req);
  DirectoryCursor& cursor = context.directories.cursor(file->fh);
  std::string buffer(size, '\0');
  size_t used = 0;
  const auto pack = [&](const Listed& item, const fuse_entry_param& entry, size_t room) {
    char* const at = buffer.data() + used;
    const char* const name = item.name.c_str();
    return kPlus ? fuse_add_direntry_plus(req, at, room, name, &entry, item.next_offset)
                 : fuse_add_direntry(req, at, room, name, &entry.attr, item.next_offset);
  };

  // The sink only measures the entries, since it runs under a lock and numbering an inode may do
  // I/O.
  std::vector<Listed> listed;
  size_t needed = 0;
  const Result<void> result = context.files.lookups.read_directory(
      NodeId{node}, cursor, offset, kPlus,
      [&](const std::string& name, const NodeStatus* status, uint64_t next_offset) {
        Listed item{name, status ? *status : NodeStatus(), static_cast<off_t>(next_offset)};
        // Programs skip an entry whose inode number is 0.
        if (status == nullptr) item.status.stat.st_ino = 1;
        needed += pack(item, {}, 0);
        if (needed <= size) listed.push_back(std::move(item));
        return needed <= size;
      });
  if (!result && listed.empty()) return reply_error(req, result.error());
  context.directories.keep(file->fh);
  for (const Listed& item : listed)
    used += pack(item, entry_for(context, item.status), size - used);
  if (fuse_reply_buf(req, buffer.data(), used) == 0 || !kPlus) return;
  for (const Listed& item : listed) context.files.nodes.forget(item.status.id, 1);
}

void on_statfs(fuse_req_t req, fuse_ino_t node) {
  const auto capacity = files_of(req).lookups.capacity(NodeId{node});
  if (!capacity) return reply_error(req, capacity.error());
  struct statvfs stat {};
  // A 32-bit program gets EOVERFLOW unless every count fits into 32 bits.
  uint64_t block_bytes = kStatBlockBytes;
  while (capacity->total_bytes / block_bytes > UINT32_MAX) block_bytes *= 2;
  stat.f_bsize = stat.f_frsize = block_bytes;
  stat.f_blocks = capacity->total_bytes / block_bytes;
  stat.f_bfree = stat.f_bavail = capacity->free_bytes / block_bytes;
  stat.f_files = std::min<uint64_t>(capacity->total_files, UINT32_MAX);
  stat.f_ffree = stat.f_favail = std::min<uint64_t>(capacity->free_files, stat.f_files);
  stat.f_namemax = kMaxNameBytes;
  fuse_reply_statfs(req, &stat);
}

void on_getxattr(fuse_req_t req, fuse_ino_t node, const char* name, size_t room) {
  if (std::string_view(name).starts_with("user.") && refuses_past(req, node, R_OK)) return;
  const auto value = files_of(req).attributes.get_xattr(NodeId{node}, name);
  if (!value) return reply_error(req, value.error());
  reply_xattr(req, *value, room);
}

void on_listxattr(fuse_req_t req, fuse_ino_t node, size_t room) {
  const auto names = files_of(req).attributes.list_xattrs(caller_of(req), NodeId{node});
  if (!names) return reply_error(req, names.error());
  std::string joined;
  for (const std::string& name : *names) (joined += name) += '\0';
  reply_xattr(req, joined, room);
}

void on_setxattr(fuse_req_t req, fuse_ino_t node, const char* name, const char* value, size_t size,
                 int flags) {
  const XattrMode mode = (flags & XATTR_CREATE) != 0    ? XattrMode::kCreate
                         : (flags & XATTR_REPLACE) != 0 ? XattrMode::kReplace
                                                        : XattrMode::kEither;
  reply(req, files_of(req).attributes.set_xattr(caller_of(req), NodeId{node}, name, {value, size},
                                                mode));
}

void on_removexattr(fuse_req_t req, fuse_ino_t node, const char* name) {
  reply(req, files_of(req).attributes.remove_xattr(NodeId{node}, name));
}

}  // namespace

// There are no lock operations, so the kernel handles file locks itself.
const fuse_lowlevel_ops& fuse_operations() {
  static constexpr fuse_lowlevel_ops kOperations = {
      .init = on_init,
      .lookup = interruptible<on_lookup>,
      .forget = on_forget,
      .getattr = interruptible<on_getattr>,
      .setattr = interruptible<on_setattr>,
      .readlink = interruptible<on_readlink>,
      .mknod = interruptible<on_mknod>,
      .mkdir = interruptible<on_mkdir>,
      .unlink = once<on_unlink>,
      .rmdir = once<on_rmdir>,
      .symlink = interruptible<on_symlink>,
      .rename = once<on_rename>,
      .link = interruptible<on_link>,
      .open = interruptible<on_open>,
      .read = interruptible<on_read>,
      .write = interruptible<on_write>,
      .flush = on_flush,
      .release = on_release,
      .fsync = on_fsync,
      .opendir = on_opendir,
      .readdir = interruptible<on_readdir<false>>,
      .releasedir = on_releasedir,
      .fsyncdir = on_fsync,
      .statfs = interruptible<on_statfs>,
      .setxattr = once<on_setxattr>,
      .getxattr = interruptible<on_getxattr>,
      .listxattr = on_listxattr,
      .removexattr = once<on_removexattr>,
      .create = interruptible<on_create>,
      .forget_multi = on_forget_multi,
      .fallocate = interruptible<on_fallocate>,
      .readdirplus = interruptible<on_readdir<true>>,
      .copy_file_range = interruptible<on_copy_file_range>,
      .lseek = on_lseek,
  };
  return kOperations;
}

}  // namespace xlfs

#pragma once

#include <sys/stat.h>

#include <chrono>
#include <functional>
#include <map>
#include <unordered_map>

#include "fusefs/mapping/caller.h"
#include "fusefs/tree/history_view.h"
#include "fusefs/tree/kernel_cache.h"
#include "fusefs/tree/node.h"

namespace xlfs {

struct ByteRange;
struct KeyScope;
struct Workings;
class TreeLock;

struct NodeStatus {
  NodeId id{};
  struct stat stat {};
  // How long the kernel may go on believing it.
  std::chrono::milliseconds lifetime{};
  // Below .at/ the kernel must look its name up for each caller, or check_past() would be skipped.
  bool is_past = false;
};

struct AttributeChange {
  // A time, or if empty the present.
  using Time = std::optional<FileTime>;

  std::optional<mode_t> mode;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<uint64_t> size_bytes;
  std::optional<Time> atime;
  std::optional<Time> mtime;
};

enum class RenameMode { kReplace, kNoReplace, kExchange };
enum class XattrMode { kEither, kCreate, kReplace };
enum class Allocation { kExtend, kKeepSize, kZero, kZeroKeepSize };

// The state of one opendir. For one thread at a time.
struct DirectoryCursor {
  // As they were when reading began, so that offsets hold while the directory changes.
  std::vector<std::string> segments;
  bool is_loaded = false;
  // The store paths of the first subdirectories that were given.
  std::vector<std::string> subdirectories;
};

// Takes one entry, with the offset of the next, or says that it has no room. `status` is null for
// an entry that cannot be read. It runs under the tree's lock.
using DirectorySink =
    std::function<bool(const std::string& name, const NodeStatus* status, uint64_t next_offset)>;

// POSIX calls in the shape of FUSE's. xlfs-semantics(7) says what each promises. Thread-safe.
//
// A call that returns a NodeStatus for a name counts one reference to the node, and its id stays
// valid until forget() has taken them all back.
class FileSystem {
 public:
  FileSystem(Workings& workings, NodePtr root);

  // Attaching null forgets all references and handles, as an unmount does.
  void attach(std::shared_ptr<KernelCache> kernel);

  // file_system.cc. "." finds a node by its id alone, as an NFS file handle needs.
  //
  // `command` may be empty. Given a text, it names the calling process if its command line has that
  // text, and otherwise gives "".
  using CommandFinder = std::function<std::string(std::string_view text)>;
  Result<NodeStatus> lookup(NodeId parent, std::string_view name,
                            const CommandFinder& command = {});
  void forget(NodeId id, uint64_t references);
  Result<NodeStatus> status(NodeId id);
  // How long the kernel may go on believing that a name is absent there.
  std::chrono::milliseconds miss_lifetime(NodeId parent);
  // With `counts`, each entry but "." and ".." counts as a lookup.
  Result<void> read_directory(NodeId id, DirectoryCursor& cursor, uint64_t offset, bool counts,
                              const DirectorySink& sink);
  // The kernel checks a node below .at/ against the permissions that it had then. This checks that
  // the caller has `rights`, of R_OK and X_OK, today as well. It passes any other node.
  Result<void> check_past(const PosixCaller& caller, NodeId id, mode_t rights);
  Result<Capacity> capacity();
  // Whether the tree's lock can be had within that time.
  bool can_lock(std::chrono::milliseconds patience);
  Result<KeyScope> locate(std::string_view path);

  // file_system_past.cc. As Volume::past.
  Result<HistoryView> past(std::string_view name);

  // file_system_names.cc. `mode` has the type; `target` is a symlink's. With `opens`, the new file
  // is also open for writing.
  struct NewNode {
    mode_t mode = 0;
    uint64_t device = 0;
    std::string_view target;
    bool opens = false;
  };
  Result<NodeStatus> make(const PosixCaller& caller, NodeId parent, std::string_view name,
                          const NewNode& what);
  Result<NodeStatus> link(NodeId id, NodeId parent, std::string_view name);
  Result<void> unlink(NodeId parent, std::string_view name);
  Result<void> rmdir(NodeId parent, std::string_view name);
  Result<void> rename(NodeId parent, std::string_view name, NodeId new_parent,
                      std::string_view new_name, RenameMode mode);

  // file_system_attributes.cc.
  Result<NodeStatus> set_attributes(NodeId id, const AttributeChange& change,
                                    const PosixCaller& caller = {});
  Result<std::string> get_xattr(NodeId id, std::string_view name);
  Result<std::vector<std::string>> list_xattrs(const PosixCaller& caller, NodeId id);
  Result<void> set_xattr(const PosixCaller& caller, NodeId id, std::string_view name,
                         std::string_view value, XattrMode mode);
  Result<void> remove_xattr(NodeId id, std::string_view name);

  // file_system_data.cc. The calls between open() and release() need the file open.
  Result<void> open(NodeId id, bool for_writing, bool write_only = false);
  Result<size_t> read(NodeId id, uint64_t offset, std::span<char> out);
  // If the write succeeds, `accepted` is called as soon as that is certain, so that the program can
  // go on while its bytes are coded. It may be empty.
  Result<void> write(NodeId id, uint64_t offset, std::string_view bytes,
                     const std::function<void()>& accepted = {});
  Result<void> allocate(NodeId id, uint64_t offset, uint64_t length, Allocation how);
  // May copy less than was asked.
  Result<uint64_t> copy_range(NodeId from, uint64_t from_offset, NodeId to, uint64_t to_offset,
                              uint64_t length);
  Result<uint64_t> seek(NodeId id, uint64_t offset, bool to_hole);
  // What close() waits for.
  Result<void> flush(NodeId id);
  // It may return before the peers have confirmed. `done` is called once, on any thread, and
  // `cancelled` is polled until then.
  void fsync(NodeId id, std::function<bool()> cancelled, std::function<void(Result<void>)> done);
  // The same, but it waits.
  Result<void> fsync(NodeId id);
  void release(NodeId id, bool for_writing);
  Result<std::string> read_link(NodeId id);

 private:
  class OpenFile;
  struct Rename;
  // The space that a change needs. A removal needs none.
  struct Room {
    uint64_t bytes = 0;
    uint64_t files = 0;
  };

  Result<NodePtr> node(NodeId id) const;
  Result<NodePtr> directory(NodeId id) const;
  NodeStatus describe(const Node& node) const;
  std::chrono::milliseconds lifetime_of(const Node& node) const;
  // Compares a settled node with what a shared store has now, which may displace it.
  Result<void> revalidate(TreeLock& lock, const Node& node);
  NodeStatus refer(const NodePtr& node);
  void shed_nodes();
  Result<NodePtr> find(TreeLock& lock, const NodePtr& parent, std::string_view name);
  Result<HistoryView> past(TreeLock& lock, std::string_view name);
  Result<NodePtr> find_moment(TreeLock& lock, std::string_view name);
  Result<NodePtr> find_moment_for(TreeLock& lock, std::string_view name,
                                  const std::string& command);
  bool is_peer_link(const Node& node) const;
  Result<NodePtr> find_by_id(TreeLock& lock, NodeId id);

  // file_system_admission.cc. Checks that a change may be made now, to a node or to one name in a
  // directory, and waits for room in the overlay.
  Result<void> admit(TreeLock& lock, const Node& node, Room room, std::string_view name = {});
  Result<void> ask_guards(const Node& node, std::string_view name, uint64_t added_bytes);
  Result<void> check_room(TreeLock& lock, Room room);
  Result<void> check_can_encrypt();
  // Whether a shared store could hold a node with these attributes: where it is, or under a new
  // name.
  Result<void> check_fits(const Node& node, const Attributes& attributes) const;
  Result<void> check_fits(const Node& parent, std::string_view name, const Attributes& attributes,
                          uint32_t foreign_metadata_bytes) const;
  // The same for all that lies below a directory, once that is at `path`. Without `loads`, only for
  // what is in memory.
  Result<void> check_all_fit(TreeLock& lock, const NodePtr& directory, const std::string& path,
                             bool loads);
  // Checks that an open file may be written, and then have this size.
  Result<void> admit_size(TreeLock& lock, Node& file, uint64_t size_bytes);
  // Counts what was written toward the size of the file's bucket.
  void note_size(Node& file);
  // Of some name of it. Empty if it has none, and will get none.
  std::string store_path_of(const Node& node) const;

  Result<NodePtr> claim_name(TreeLock& lock, const NodePtr& parent, std::string_view name);
  Result<void> check_empty(TreeLock& lock, const NodePtr& directory);
  Result<NodePtr> find_shadowed(TreeLock& lock, const NodePtr& parent, const Node& directory);
  void unshadow(const NodePtr& file, const NodePtr& parent, std::string_view name, Timestamp now);
  void attach_name(const NodePtr& node, const NodePtr& parent, std::string_view name);
  void detach_name(Node& node, Node& parent, std::string_view name);
  void note_new_names(const NodePtr& node, Timestamp now);
  void touch(const NodePtr& directory, Timestamp now);
  Result<void> publish_name(TreeLock& lock, const Node& parent, std::string_view name);
  Result<NodeStatus> make_bucket(TreeLock& lock, std::string_view name, Attributes attributes);
  Result<void> remove_bucket(TreeLock& lock, const NodePtr& bucket);
  Result<void> prepare(TreeLock& lock, Rename& rename);
  Result<void> check_moves_fit(TreeLock& lock, const Rename& rename, bool loads);

  Result<void> edit(NodeId id, const std::function<Result<void>(Attributes&)>& change);
  Result<std::string> replication_state(TreeLock& lock, const Node& node);
  Result<void> begin_edit(TreeLock& lock, const NodePtr& node);

  Result<NodePtr> open_node(NodeId id) const;
  Result<void> open_damaged(TreeLock& lock, Node& node, bool for_writing);
  Result<void> add_handle(TreeLock& lock, Node& node, bool for_writing = false);
  void drop_handle(Node& node);
  Result<void> begin_write(TreeLock& lock, const NodePtr& node, uint64_t size_bytes,
                           uint64_t bytes);
  Result<void> write(TreeLock& lock, const NodePtr& node, uint64_t offset, std::string bytes);
  void catch_up(TreeLock& lock, Node& node);
  void feed(TreeLock& lock, Node& node, bool to_end);
  Result<void> take_stored_bytes(TreeLock& lock, const NodePtr& node, ByteRange overwritten);
  // Gives what the peers must still confirm, if anything.
  Result<std::optional<CutWait>> sync_here(TreeLock& lock, const NodePtr& node);
  Result<void> settle_now(TreeLock& lock, const NodePtr& node);
  Result<void> put(TreeLock& lock, const NodePtr& node, Extent extent);
  Result<void> resize(TreeLock& lock, const NodePtr& node, uint64_t size_bytes);
  // file_system_conflicts.cc.
  Result<void> revive(TreeLock& lock, const NodePtr& node);

  Workings& the_;
  NodePtr root_;
  NodePtr history_;
  // By command and name: what a running command has found in .at, and when it last looked.
  std::map<std::pair<std::string, std::string>, std::pair<NodePtr, SteadyTime>> moments_in_use_;
  bool warned_of_key_ = false;
  std::unordered_map<NodeId, NodePtr> referenced_;
  // Where shed_nodes() goes on in that table, and how many nodes have been added since it ran.
  size_t next_bucket_ = 0;
  size_t added_since_shedding_ = 0;
};

// Keeps a file's bytes in memory for a scope, within the tree's lock.
class FileSystem::OpenFile {
 public:
  OpenFile(FileSystem& files, Node& node) : files_(files), node_(node) {}
  ~OpenFile() { files_.drop_handle(node_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

 private:
  FileSystem& files_;
  Node& node_;
};

}  // namespace xlfs

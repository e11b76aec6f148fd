#pragma once

#include "fusefs/mapping/link_record.h"
#include "fusefs/settle/volume_options.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// A copy of a node as a batch will store it. It is read and filled in without the tree's lock.
struct FrozenNode {
  struct Name {
    std::string path;
    // The file's name, needed only if the key holds its hash. Empty if the name is not in memory.
    std::string name;
    // In a shared store: the ETag of the version that this name replaces, or "" if there is none.
    std::string replaced_etag;
  };

  InodeNumber inode{};
  Attributes attributes;
  std::vector<Name> names;
  std::vector<std::string> stored;
  // The stamp of the version at the first of those paths, or zero if that is not known.
  Timestamp stored_stamp;
  // In a shared store: the ETag of the version that the node builds on, or "" if there is none.
  std::string stored_etag;
  bool replaces_another = false;
  Unsettled unsettled;
  bool has_link_record = false;
  bool is_open = false;
  bool stored_is_checkpoint = false;
  bool stored_is_encrypted = false;
  // As FileState::carried.
  Metadata carried;
  // A name that needs a new version even if only other names have changed, or "".
  std::string name_to_rewrite;
  // Absent if the bytes are those of the stored version.
  std::optional<Content> content;
  // The parts that were made of `content`. Empty if it became a patch, until that has been opened.
  std::vector<PartPtr> parts;
  std::shared_ptr<const OpenVersion> reopened;
  // What the versions for all its names have in common.
  struct Draft {
    // The version that the node builds on, or null.
    std::shared_ptr<const OpenVersion> base;
    PutVersion put;
  };
  std::optional<Result<Draft>> draft;

  static FrozenNode of(const Backing& backing, const Tree& tree, const Node& node);
  std::vector<std::string> paths() const;
  // `content` as the file's stored bytes, once the batch has been committed.
  Content stored_content() const;
  // A node that was removed has only the paths that it leaves.
  const std::string& any_path() const { return names.empty() ? stored[0] : names[0].path; }
  bool is_inode_of(const OpenVersion& base) const;
  bool is_new_directory() const {
    return S_ISDIR(attributes.mode) && stored.empty() && unsettled.moved_from.empty();
  }
};

// A batch holds its small files in memory up to this many bytes, and stages the rest.
constexpr uint64_t kMaxHeldBytes = 80 * kMiB;

// The blurs that a batch of these nodes causes.
std::vector<Blur> blurs_of(std::span<const FrozenNode> nodes);

// Turns frozen nodes into the operations of a batch, staging the parts that they need. A subclass
// adds what its kind of store needs to be told.
class BatchBuilder {
 public:
  virtual ~BatchBuilder() = default;

  // Does ahead of add() the part that reads and codes the node's bytes. It may run for several
  // nodes at once. Gives false if add() is going to fail.
  bool prepare(FrozenNode& node);
  // After a failure the builder is of no further use, except to find other nodes that fail.
  virtual Result<void> add(FrozenNode& node) = 0;
  virtual Batch finish();
  // Call it once that batch has been committed.
  virtual void note_committed(const CommittedBatch& /*batch*/) {}

 protected:
  BatchBuilder(const Backing& backing, const VolumeOptions& options, uint64_t max_held_bytes)
      : backing_(backing),
        defaults_{options.uid, options.gid, options.umask},
        max_held_bytes_(max_held_bytes) {}

  // Adds a version for each name of the node that needs one.
  Result<void> add_versions(FrozenNode& node);
  // Adds the removal of a key. It is left out if a node of the batch takes that key.
  DeleteKey& vacate(const std::string& path, Timestamp at);
  void hold_bytes(std::string bytes, PutVersion& put);
  // Has finish() say, at each key that the node leaves, where it went.
  void note_moves(const FrozenNode& node);

  // Whether a failure to read the stored version of `path` means that there is none to build on.
  virtual bool means_absent(const Error& error, std::string_view path) const = 0;
  // Whether the times must be written out although they are those of `base`.
  virtual bool must_write_times(const FrozenNode& node, const ObjectVersion& base) const = 0;
  // Gives `put` only what has changed of the node's content, if the store can take that and it
  // pays.
  virtual Result<bool> set_change(FrozenNode& node, PutVersion& put) = 0;
  // Completes the version for one name. `base` is the version that the node builds on, or null.
  virtual Result<void> complete(const FrozenNode& node, const FrozenNode::Name& name,
                                const OpenVersion* base, PutVersion& put) = 0;

  const Backing& backing_;
  ObjectStore& store_ = backing_.store();
  // Peers get the operations in this order, so a renamed file is never absent from both its names.
  std::vector<Operation> puts_;
  std::vector<Operation> removals_;
  std::map<std::string, DeleteKey, std::greater<>> vacated_;

 private:
  Result<FrozenNode::Draft> make_draft(FrozenNode& node);
  Result<std::shared_ptr<const OpenVersion>> open_base(const FrozenNode& node);
  // The current version of `path` without its parts, or null if there is none.
  Result<std::shared_ptr<const OpenVersion>> metadata_at(std::string_view path);
  Result<void> set_bytes(FrozenNode& node, PutVersion& put);

  const DefaultOwner defaults_;
  const uint64_t max_held_bytes_;
  std::atomic<uint64_t> held_bytes_ = 0;
  std::set<std::string> occupied_;
  // By the path that a node leaves: the key that it goes to.
  std::map<std::string, std::string> moves_;
};

// An ETag made from the parts' ids. An MD5 of the bytes would cost more than storing them.
std::string opaque_etag(const std::vector<PartPtr>& parts);

// A directory marker, or an empty file, with these attributes.
PutVersion empty_version(std::string_view path, InodeNumber inode, const Attributes& attributes,
                         Timestamp written_at);

}  // namespace xlfs

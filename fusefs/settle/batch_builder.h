#pragma once

#include "engine/api/peer_view.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/settle/volume_options.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// A node as a batch will store it. It is read and filled in without the tree's lock.
struct FrozenNode {
  struct Name {
    std::string path;
    // Needed only where the key holds its hash. Empty if the name is not in memory.
    std::string name;
  };

  InodeNumber inode{};
  Attributes attributes;
  std::vector<Name> names;
  std::vector<std::string> stored;
  // In a shared store, where a file has one name: the ETags of what it builds on, and of what it
  // replaces. Empty for nothing.
  std::string stored_etag;
  std::string replaced_etag;
  bool replaces_another = false;
  Unsettled unsettled;
  bool has_link_record = false;
  bool is_open = false;
  bool stored_is_checkpoint = false;
  bool stored_is_encrypted = false;
  // As FileState::carried.
  Metadata carried;
  // Absent if the bytes are those of the stored version.
  std::optional<Content> content;
  // The parts that were made of `content`.
  std::vector<PartPtr> parts;

  static FrozenNode of(const Tree& tree, const Node& node);
  std::vector<std::string> paths() const;
  bool is_new_directory() const {
    return S_ISDIR(attributes.mode) && stored.empty() && unsettled.moved_from.empty();
  }
};

// The small files of a batch pass through memory up to this many bytes. The rest are staged.
constexpr uint64_t kMaxHeldBytes = 80 * kMiB;

// The blurs that a batch of these nodes causes.
std::vector<Blur> blurs_of(std::span<const FrozenNode> nodes);

// Turns frozen nodes into the operations of a batch, staging the parts that they need.
class BatchBuilder {
 public:
  // A shared store gets one conditional operation for each node, and each version carries `token`.
  // The old key of a file that has moved is left in place.
  BatchBuilder(ObjectStore& store, const VolumeOptions& options, uint64_t token)
      : store_(store),
        defaults_{options.uid, options.gid, options.umask},
        peers_(options.peers),
        shared_(options.shared),
        token_(token) {}

  // After a failure the builder is of no further use, except to find other nodes that fail.
  Result<void> add(FrozenNode& node);
  Batch finish();
  // Once that is committed: hands over the checkpoints that it replaced but left for the peers.
  void retire_checkpoints(BatchId batch);

 private:
  Result<void> add_versions(FrozenNode& node);
  Result<std::shared_ptr<const OpenVersion>> open_base(const FrozenNode& node);
  // Null if there is none. It has no parts.
  Result<std::shared_ptr<const OpenVersion>> metadata_at(std::string_view path);
  Result<void> set_bytes(FrozenNode& node, PutVersion& put);
  Result<void> add_version(const FrozenNode& node, const FrozenNode::Name& name, PutVersion put,
                           const OpenVersion* base);
  void drop_checkpoint(PutVersion& successor, const ObjectVersion& checkpoint);
  DeleteKey& vacate(const std::string& path, const Unsettled& changes);
  void note_moves(const FrozenNode& node);
  Result<void> add_link_record(const FrozenNode& node);
  void finish_link_records();

  ObjectStore& store_;
  DefaultOwner defaults_;
  PeerView* peers_;
  SharedStore* shared_;
  uint64_t token_;
  uint64_t held_bytes_ = 0;
  std::vector<RetiredCheckpoint> retired_;
  // Peers are told in this order, so a renamed file is never absent from both its names.
  std::vector<Operation> puts_;
  std::vector<Operation> removals_;
  std::map<std::string, DeleteKey, std::greater<>> vacated_;
  std::set<std::string> occupied_;
  // By path: what each will hold, and the last change that it records.
  std::map<std::string, std::pair<LinkRecord, Unsettled>> link_records_;
  // By the path that a node leaves: the key that it goes to.
  std::map<std::string, std::string> moves_;
};

// Stands in for an MD5 of the bytes, which would cost more than coding and storing them.
std::string opaque_etag(const std::vector<PartPtr>& parts);

// A directory marker, or an empty file, with these attributes.
PutVersion empty_version(std::string_view path, InodeNumber inode, const Attributes& attributes,
                         Timestamp written_at);

// Whether a shared store could hold the version that a node with these attributes would get there.
Result<void> check_version_fits(const SharedStore& store, std::string_view path,
                                std::string_view name, const Attributes& attributes,
                                uint32_t foreign_metadata_bytes);

}  // namespace xlfs

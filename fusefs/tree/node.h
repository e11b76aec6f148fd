#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/past/timeline.h"
#include "fusefs/mapping/attributes.h"
#include "fusefs/mapping/content.h"
#include "fusefs/tree/backing.h"
#include "fusefs/tree/stored_segments.h"

namespace xlfs {

// Names a node to the kernel and in the journal. It is the inode number, unless a node that was
// displaced still holds that.
enum class NodeId : uint64_t {};
// The directory of all buckets.
constexpr NodeId kTopNode{0};
// What the kernel calls the root of the mount, whichever node that is.
constexpr NodeId kMountRoot{1};

// Marks a file whose stored metadata is beyond repair. It can only be removed or replaced.
constexpr std::string_view kDamagedXattr = "user.xlfs.damaged";

class HistoryView;
struct Node;
struct Stream;
// The last one must die with the tree locked.
using NodePtr = std::shared_ptr<Node>;

// A name that a node has now.
struct Link {
  NodePtr parent;
  std::string name;
  std::string segment;
};

// A place where the store has a node: "BUCKET/KEY", or "BUCKET/PREFIX/" for a directory.
struct StoredName {
  std::string path;
  // Zero where the version is not known, as after a restart.
  Timestamp stamp;
  VersionId version;
  // A hard link that has not been looked up, and so has no Link. It stays where it is.
  bool unloaded = false;
  // Only in a shared store, where nothing else tells versions apart.
  std::string etag;

  // False if that is known to be another version.
  bool may_be(const StoredName& other) const {
    if (!etag.empty()) return etag == other.etag;
    return stamp == Timestamp() || (stamp == other.stamp && version == other.version);
  }
};

// What a node has that the store lacks.
struct Unsettled {
  // The first and last change, and the last one that all its names must take, or that its bytes
  // took. Those two are 0 if there was none.
  Tick first = 0;
  Tick last = 0;
  Tick modified = 0;
  Tick written = 0;
  // When a descriptor of it was last closed.
  Tick closed = 0;
  Timestamp first_at;
  Timestamp last_at;
  SteadyTime began;
  // The last change or close.
  SteadyTime touched;
  std::optional<SteadyTime> failed;
  // Why it failed.
  std::string cause;
  // It, or something that it depends on, cannot be stored, and cuts go on without it.
  bool is_parked = false;
  // The first and last change, other than to a directory's times, since a batch last froze it.
  std::optional<Blur> blur;
  bool in_batch = false;
  // Fsynced, renamed or linked: the program no longer treats it as a scratch file.
  bool is_lasting = false;
  // The parts that settling will write anew, by offset, and the old bytes that it will copy.
  std::set<uint64_t> touched_parts;
  uint64_t rewrite_bytes = 0;
  // What its next version will add to this bucket's size.
  uint64_t growth_bytes = 0;
  std::string growing_bucket;
  // The version that the writer saw, where that is not the current one.
  std::optional<VersionId> parent_version;
  // Where a renamed directory's marker was.
  std::string moved_from;
  // Of the node that is left at that path: where the directory went.
  std::string moved_to;
  // Its owner or permissions have changed, so nothing below it may be stored before it.
  bool has_new_access = false;
  // In a shared store. Of the node that is left at that path: the directory that still needs it.
  std::optional<NodeId> left_by;
  // Likewise: a batch with its first marker failed, so what is at its key may be another's.
  bool marker_in_doubt = false;
};

// Where a file was when S3 or a peer replaced it.
struct Displacement {
  std::string bucket;
  Link link;
  VersionId version;
};

// A file's bytes. In memory only while the file is open or they are unsettled.
struct FileState {
  Content content;
  int handles = 0;
  int writers = 0;
  std::shared_ptr<Stream> stream;
  // The stored version caught the file half-way, and the next one replaces it.
  bool stored_is_checkpoint = false;
  std::optional<Displacement> displacement;
  // Of the stored version.
  uint64_t stored_bytes = 0;
  bool stored_is_encrypted = false;
  // Read at the first write since the file last settled.
  std::optional<BucketTraits> traits;
  // In a shared store: what its next version must be given if the stored one is gone by then.
  Metadata carried;

  bool is_encrypted() const { return stored_is_encrypted || (traits && traits->encrypts); }
};

struct DirectoryState {
  // The entries in memory. A child keeps its parent alive, not the other way round.
  std::map<std::string, Node*, std::less<>> children;
  // Known only while every change since mkdir has been seen.
  std::optional<uint32_t> subdirectories;
  StoredSegments stored_segments;
  // Tree::changes_below() when the store last had nothing to show in it.
  uint64_t empty_at = 0;
};

// A file or directory in memory. It is settled when `stored` matches `links` and `unsettled` is
// null. Guarded by the tree's lock.
struct Node : std::enable_shared_from_this<Node> {
  NodeId id{};
  InodeNumber inode{};
  Attributes attributes;
  uint64_t size_bytes = 0;
  uint64_t data_bytes = 0;
  std::vector<Link> links;
  std::vector<StoredName> stored;
  bool has_link_record = false;
  // Replaced or removed behind the mount's back.
  bool displaced = false;
  // Then the kernel may well have its bytes.
  bool was_opened = false;
  // What S3 clients attached to its stored version, which a shared store must find room for again.
  uint32_t foreign_metadata_bytes = 0;
  // Below .at/: what it shows, and the number that the file has outside .at/.
  std::shared_ptr<const HistoryView> at;
  InodeNumber present_inode{};
  uint64_t kernel_references = 0;
  // The journal's epoch in which it last described this node.
  uint64_t journal_epoch = 0;
  std::unique_ptr<Unsettled> unsettled;
  std::unique_ptr<FileState> file;
  std::unique_ptr<DirectoryState> directory;

  bool is_directory() const { return S_ISDIR(attributes.mode); }
  // The names that it has in memory, or else in the store only.
  size_t name_count() const {
    size_t count = links.size();
    for (const StoredName& name : stored) count += name.unloaded ? 1 : 0;
    return count;
  }
  bool is_live() const { return id == kTopNode || name_count() > 0; }
  bool is_parked() const { return unsettled && unsettled->is_parked; }
  bool is_damaged() const { return attributes.xattrs.contains(kDamagedXattr); }
  bool is_open_for_writing() const { return file && file->writers > 0; }
  // The kernel releases a file only some time after close() has returned, so an open one that has
  // not been written since a close may already be finished.
  bool is_being_written() const {
    return is_open_for_writing() && unsettled && unsettled->written > unsettled->closed;
  }
  StoredName* stored_at(std::string_view path) {
    for (StoredName& name : stored) {
      if (name.path == path) return &name;
    }
    return nullptr;
  }
};

// What `old` becomes once a batch has put its node at `paths`.
inline std::vector<StoredName> stored_after(const std::vector<StoredName>& old,
                                            const std::vector<std::string>& paths) {
  std::map<std::string_view, const StoredName*> by_path;
  for (const StoredName& name : old) by_path.emplace(name.path, &name);
  std::vector<StoredName> stored;
  for (const std::string& path : paths) {
    const auto kept = by_path.find(path);
    stored.push_back(kept != by_path.end() ? *kept->second : StoredName{.path = path});
  }
  return stored;
}

}  // namespace xlfs

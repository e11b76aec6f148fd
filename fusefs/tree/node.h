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

namespace xlfs {

// Names a node to the kernel and in the journal. It is the inode number, unless another node, such
// as a displaced one, already has that id.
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
// The last pointer to a node must be destroyed while the tree is locked.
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
  // True for a hard link that has not been looked up, and so has no Link. A batch keeps its path.
  bool unloaded = false;
  // Set only in a shared store, where nothing else tells versions apart.
  std::string etag;

  // False if `other` is known to be a different version.
  bool may_be(const StoredName& other) const {
    if (!etag.empty()) return etag == other.etag;
    return stamp == Timestamp() || (stamp == other.stamp && version == other.version);
  }
};

// The changes of a node that the store lacks.
struct Unsettled {
  // The ticks of the first and the last change. `modified` is the last change that needs a new
  // version under every name, and `written` the last change to the bytes. Either is 0 if none.
  Tick first = 0;
  Tick last = 0;
  Tick modified = 0;
  Tick written = 0;
  // The tick at which a descriptor of the file was last closed.
  Tick closed = 0;
  Timestamp first_at;
  Timestamp last_at;
  SteadyTime began;
  // When the node was last changed or closed.
  SteadyTime touched;
  std::optional<SteadyTime> failed;
  // Why the node failed to settle at the time `failed`.
  std::string cause;
  // The node, or one that it depends on, cannot be stored, and cuts go on without it.
  bool is_parked = false;
  // The times of the first and last change since a batch last took the node. A change to only a
  // directory's times does not count.
  std::optional<Blur> blur;
  bool in_batch = false;
  // The file was fsynced, renamed or linked, so the program no longer treats it as a scratch file.
  bool is_lasting = false;
  // In a store without patches: the offsets of the parts that settling will write anew, and the
  // size of those parts.
  std::set<uint64_t> touched_parts;
  uint64_t rewrite_bytes = 0;
  // How much the next version will add to the size of `growing_bucket`.
  uint64_t growth_bytes = 0;
  std::string growing_bucket;
  // The version that the writer saw, if that is not the current one.
  std::optional<VersionId> parent_version;
  // For a renamed directory: the path at which its marker was.
  std::string moved_from;
  // For the nameless node that is left at the old path: where the directory went.
  std::string moved_to;
  // The owner or permissions have changed, so nothing below this node may be stored before it is.
  bool has_new_access = false;
  // For that nameless node, in a shared store: the directory that still needs the old marker.
  std::optional<NodeId> left_by;
  // In a shared store: a batch with this directory's first marker failed, so a marker at its key
  // may be another directory's.
  bool marker_in_doubt = false;
};

// Where a file was when S3 or a peer replaced it.
struct Displacement {
  std::string bucket;
  Link link;
  VersionId version;
};

// A file that is open but has no name: it was removed or replaced, or made with O_TMPFILE.
struct Orphan {
  // The version that its unchanged bytes are in. The path is empty if there is none.
  StoredName base;
  // link() may give it a name.
  bool is_linkable = false;
  // Its bytes no longer depend on that version.
  bool is_secured = false;
};

// A file's bytes. They are in memory only while the file is open or they are unsettled.
struct FileState {
  Content content;
  int handles = 0;
  int writers = 0;
  std::shared_ptr<Stream> stream;
  // The stored version was made while the file was open, and the next version replaces it.
  bool stored_is_checkpoint = false;
  std::optional<Displacement> displacement;
  std::optional<Orphan> orphan;
  // The store path of the directory whose quotas it counts toward if it has no name. May be empty.
  std::string home;
  // The stored version, if it is a patch. While this is held, opening the next one is cheap.
  std::shared_ptr<const OpenVersion> stored_patch;
  // The size of the stored version.
  uint64_t stored_bytes = 0;
  bool stored_is_encrypted = false;
  // The bucket's settings, as read at the first write since the file last settled.
  std::optional<BucketTraits> traits;
  // In a shared store: metadata that the next version needs if the stored one is gone by then.
  Metadata carried;

  void note_stored(const std::shared_ptr<const OpenVersion>& version) {
    stored_patch = version && version->version.patch ? version : nullptr;
  }
  bool is_encrypted() const { return stored_is_encrypted || (traits && traits->encrypts); }
};

struct DirectoryState {
  // The entries in memory. A child keeps its parent alive, not the other way round.
  std::map<std::string, Node*, std::less<>> children;
  // The number of subdirectories. It is known only while every change since mkdir has been seen.
  std::optional<uint32_t> subdirectories;
  // The value of Tree::changes_below() when the store last had no visible entry in this directory.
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
  // Another writer has replaced or removed the node in the store.
  bool displaced = false;
  // If the file was opened before, the kernel may well have its bytes cached.
  bool was_opened = false;
  // The size of the metadata that S3 clients added, which counts toward a shared store's limit.
  uint32_t foreign_metadata_bytes = 0;
  // For a node below .at/: the state that it shows, and the file's inode number outside .at/.
  std::shared_ptr<const HistoryView> at;
  InodeNumber present_inode{};
  uint64_t kernel_references = 0;
  // The epoch in which the journal last described this node.
  uint64_t journal_epoch = 0;
  // The node as the next serving process will find it. Empty until the kernel knows the node, or
  // one below it.
  KeptBlock kept;
  std::unique_ptr<Unsettled> unsettled;
  std::unique_ptr<FileState> file;
  std::unique_ptr<DirectoryState> directory;

  bool is_directory() const { return S_ISDIR(attributes.mode); }
  // Counts the names in memory, and the hard links that are only in the store.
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

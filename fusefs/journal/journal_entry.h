#pragma once

#include <variant>

#include "engine/base/codec.h"
#include "fusefs/tree/node.h"

// A journal record is a format number and then entries, which take effect together. Entries give
// the state after a change rather than the call that made it, so replay never consults the store.
namespace xlfs {

// Everything about a node but its bytes.
struct NodeEntry {
  struct Name {
    NodeId parent{};
    std::string name;
    std::string segment;
  };

  NodeId id{};
  InodeNumber inode{};
  // False for a settled directory, which is described because it is above an unsettled node.
  bool unsettled = false;
  bool modified = false;
  bool has_link_record = false;
  Timestamp changed_at;
  Attributes attributes;
  uint64_t size_bytes = 0;
  std::vector<Name> links;
  std::vector<StoredName> stored;
  std::optional<VersionId> parent_version;
};

struct ExtentEntry {
  enum class Source : uint8_t { kStoredVersion, kZeros, kBytes, kStagedPart, kEncryptedBytes };

  NodeId id{};
  uint64_t offset = 0;
  uint64_t length = 0;
  Source source = Source::kZeros;
  // The bytes, plain or encrypted, or the part's reference. A view of the record.
  std::string_view payload;
  uint64_t part_offset = 0;
};

// A change to a file's bytes, which sets its size, mtime and ctime.
struct WriteEntry {
  NodeId id{};
  uint64_t size_bytes = 0;
  Timestamp changed_at;
};

// A batch is about to put these nodes, as they are at this point, at these paths. The sequence of
// this record is the batch's journal mark.
struct SettlingEntry {
  struct Placement {
    NodeId id{};
    std::vector<std::string> paths;
  };

  std::vector<Placement> placements;
};

// The batch with this mark was committed. A mark of 0 only says that the last batch is no longer in
// doubt.
struct SettledEntry {
  Sequence mark = 0;
};

// The staged parts named up to this record are durable.
struct PartsFlushedEntry {
  Sequence last = 0;
};

// In a shared store: the ETag of the node's stored version.
struct EtagEntry {
  NodeId id{};
  std::string etag;
};

// In a shared store: FileState::carried.
struct CarriedEntry {
  NodeId id{};
  Metadata fields;
};

// In a shared store: the token that the last batch's versions carry, to identify them after a
// crash.
struct TokenEntry {
  uint64_t token = 0;
};

// An unsettled file has got one more name, which sets its ctime.
struct LinkEntry {
  NodeId id{};
  NodeEntry::Name name;
  Timestamp changed_at;
};

// A batch to a shared store, as the journal has it.
struct Attempt {
  uint64_t token = 0;
  std::vector<SettlingEntry::Placement> placements;
};

// An entry's kind on the drives is its index here, so new kinds go at the end.
using JournalEntry =
    std::variant<NodeEntry, ExtentEntry, WriteEntry, SettlingEntry, SettledEntry, PartsFlushedEntry,
                 EtagEntry, TokenEntry, CarriedEntry, LinkEntry>;

// Writes the format number first if `record` is empty.
void append_entry(Encoder& record, const JournalEntry& entry);
Result<std::vector<JournalEntry>> parse_record(std::string_view record);

}  // namespace xlfs

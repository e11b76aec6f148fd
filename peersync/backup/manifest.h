#pragma once

#include "engine/patch/composed_part.h"
#include "peersync/backup/destination.h"

namespace xlfs::backup {

// Beside the files, below the backup's prefix. No bucket can have this name.
constexpr std::string_view kOwnDirectory = ".xlfs-backup/";
// The sender writes manifests here, and a prune writes those that it has merged there.
constexpr std::string_view kSentManifests = ".xlfs-backup/manifests/";
constexpr std::string_view kMergedManifests = ".xlfs-backup/merged/";
constexpr std::string_view kPages = ".xlfs-backup/pages/";

// What a restore needs to know of a file or directory.
struct Details {
  // "BUCKET/KEY", which for a directory ends in '/'.
  std::string path;
  // The real name, where the key holds only its hash.
  std::string name;
  // As the file system encodes them.
  std::string attributes;
  // The names of a hard-linked file have the same one. 0 if none was recorded.
  uint64_t inode = 0;
  uint64_t size_bytes = 0;
  // The SHA-256 of the file's bytes.
  std::string digest;
  // Sorted.
  std::vector<ByteRange> holes;
  // If this is not empty, the site could not read the file, and this says why.
  std::string failure;
  // For an SSE-C object, its encoded CustomerSeal. The size and digest are then those of its
  // ciphertext, which has these parts. Their ids are not kept.
  std::string customer_seal;
  std::vector<PartInfo> parts;
};

// One change to the tree.
struct Record {
  // The path or, in an encrypted bucket, a name that hides it.
  std::string id;
  // Empty for a removal. The removal of "BUCKET/" takes the whole bucket.
  std::string details;
  // Whether the details and the object are encrypted.
  bool is_sealed = false;
  // Its key is empty for a directory.
  StoredObject object;

  bool removes_bucket() const { return details.empty() && id.find('/') + 1 == id.size(); }
  friend bool operator==(const Record&, const Record&) = default;
};
// The tree of one snapshot, by the records' ids.
using Records = std::map<std::string, Record, std::less<>>;
void apply(Record record, Records& tree);

// Where a manifest stands. A *chain* starts with a whole tree, which has base 0, and each further
// manifest has the changes since the one that its base names.
struct Position {
  Uuid chain;
  uint64_t number = 0;
  uint64_t base = 0;

  // "CHAIN/NUMBER-BASE", which is the manifest's key, and how the keys of its pages start.
  std::string name() const;
  // Takes a name() and whatever follows it.
  static std::optional<Position> parse(std::string_view text);
  friend auto operator<=>(const Position&, const Position&) = default;
};

// Says what one snapshot changed. Its records are in *pages*, which are objects of their own.
struct Manifest {
  struct Page {
    StoredObject object;
    std::string digest;
  };

  Uuid site;
  Uuid snapshot;
  std::string name;
  Timestamp taken_at;
  // In a merged manifest: when the snapshot's first manifest was stored.
  Timestamp first_stored_at;
  std::vector<Page> pages;
};

// Each decoder fails with kCorrupt, or with kUnsupported for a newer format.
std::string encode(const Details& details);
std::string encode(const Manifest& manifest);
Result<Details> decode_details(std::string_view bytes);
Result<Manifest> decode_manifest(std::string_view bytes);
Result<std::vector<Record>> decode_page(std::string_view bytes);

// Stores a manifest, a page at a time.
class ManifestWriter {
 public:
  // The destination must outlive the writer.
  ManifestWriter(Destination& destination, const Position& position, Manifest manifest)
      : destination_(destination), position_(position), manifest_(std::move(manifest)) {}

  Result<void> add(const Record& record);
  // The snapshot is in the backup only once this has succeeded.
  Result<void> finish(std::string_view directory);

 private:
  Result<void> store_page();

  Destination& destination_;
  const Position position_;
  // Tells the pages of one attempt from those of another.
  const Uuid attempt_ = Uuid::random();
  Manifest manifest_;
  std::vector<Record> page_;
  size_t page_bytes_ = 0;
};
std::string encode_page(std::span<const Record> records);

}  // namespace xlfs::backup

#pragma once

#include "engine/api/shared_store.h"

// The calls by which a mount of a URL uses an xlfs site for what S3 cannot say. Each is a signed S3
// request with a query parameter of its own. xlfs-formats(5) has the bytes of their bodies.
namespace xlfs::site_wire {

constexpr std::string_view kSpacePath = "/minio/xlfs/mount/v1/space";
// On a bucket: a page of one directory, now or with "at" in the past.
constexpr const char* kList = "xlfs-list";
// On a bucket: all versions of the key in "prefix".
constexpr const char* kVersions = "xlfs-versions";
// On a key: its current version, or the one in "versionId".
constexpr const char* kDescribe = "xlfs-describe";
// On a key: bytes for a batch that is still to come.
constexpr const char* kUpload = "xlfs-upload";
// On a bucket.
constexpr const char* kBatch = "xlfs-batch";
constexpr const char* kMove = "xlfs-move";

// A request's line must hold a key even if each byte is percent-encoded.
constexpr size_t kMaxKeyBytes = 16000;
constexpr uint64_t kMaxBatchBytes = 48 * kMiB;
constexpr size_t kMaxWrites = 140'000;

struct Entry {
  // A directory's name ends in '/'.
  std::string name;
  // It has no parts. It is absent for a directory without a marker, and for a key that is gone.
  std::optional<ObjectVersion> version;
  // Why its metadata or its state is withheld, or "".
  std::string fault;
};

struct Page {
  std::vector<Entry> entries;
  // The name to go on after, or "" on the last page.
  std::string next;
};

// An object whose bytes a write uses.
struct Source {
  std::string key;
  std::string etag;
  // Empty for the current version.
  std::string version_id;

  auto operator<=>(const Source&) const = default;
};

// A stretch of a file.
struct Run {
  enum class Kind : uint8_t { kZeros, kInline, kUploaded, kStored };

  Kind kind = Kind::kZeros;
  uint64_t length = 0;
  // The number of the write's source, or that of an upload for the batch.
  uint64_t origin = 0;
  // Where the stretch starts there, or in the write's inline bytes.
  uint64_t offset = 0;
};

struct Write {
  std::string key;
  bool is_removal = false;
  // As in a PutVersion or a DeleteKey for a SharedStore.
  Metadata user;
  Metadata system;
  std::vector<Source> sources;
  // The file is the whole of the first source, and there are no runs. Without a source, it is a
  // further name of the file that an earlier write of the batch gave this inode number.
  bool is_copy = false;
  std::vector<Run> runs;
  std::string inline_bytes;
};

struct WriteBatch {
  // Names the uploads that were made for it.
  Uuid id;
  std::vector<Write> writes;
};

std::string encode(const Page& page);
std::string encode(const WriteBatch& batch);
std::string encode(const DirectoryMove& move);
std::string encode(const DirectoryMover::Verdict& verdict);
std::string encode(const Capacity& capacity);

// Each fails with kInvalidArgument if the bytes are malformed, or are of a later format.
Result<Page> decode_page(std::string_view bytes);
Result<WriteBatch> decode_batch(std::string_view bytes);
Result<DirectoryMove> decode_move(std::string_view bytes);
Result<DirectoryMover::Verdict> decode_verdict(std::string_view bytes);
Result<Capacity> decode_capacity(std::string_view bytes);

}  // namespace xlfs::site_wire

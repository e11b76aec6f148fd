#pragma once

#include <string_view>

// The names under which xlfs keeps its state in xl.meta and in buckets.
namespace xlfs::keys {

// MinIO's own bucket, which holds configuration as ordinary objects. It is never listed.
constexpr std::string_view kSystemBucket = ".minio.sys";

// In every bucket, keys with this prefix are records of the file system. They are versioned and
// reach xlfs peers, but S3 clients and MinIO peers never see them, and they do not keep a bucket
// from being removed.
constexpr std::string_view kRecordPrefix = ".xlfs.sys/";
// The directory marker of the bucket itself.
constexpr std::string_view kBucketMarker = ".xlfs.sys/root/";
// Followed by an inode number in decimal: the names of a hard-linked file.
constexpr std::string_view kLinkRecordPrefix = ".xlfs.sys/links/";

// User metadata.
constexpr std::string_view kEtag = "etag";
constexpr std::string_view kContentType = "content-type";
constexpr std::string_view kMode = "X-Amz-Meta-Mode";
constexpr std::string_view kUid = "X-Amz-Meta-Uid";
constexpr std::string_view kGid = "X-Amz-Meta-Gid";
constexpr std::string_view kAtime = "X-Amz-Meta-Atime";
constexpr std::string_view kMtime = "X-Amz-Meta-Mtime";
constexpr std::string_view kCtime = "X-Amz-Meta-Ctime";

// System metadata with this prefix reaches xlfs peers unchanged, and no other client or peer.
// Values may be binary.
constexpr std::string_view kOwnPrefix = "x-minio-internal-xlfs-";

// Set by the store on each version that is not a replica, unless the writer gave a value.
// The format of the keys below: "1".
constexpr std::string_view kFormat = "x-minio-internal-xlfs-format";
// Decimal. Taken from the version that it replaces, unless that one is hard-linked; else random.
constexpr std::string_view kInode = "x-minio-internal-xlfs-inode";
// The deployment id of the site that made the version, and that site's batch, in decimal.
constexpr std::string_view kOrigin = "x-minio-internal-xlfs-origin";
constexpr std::string_view kBatch = "x-minio-internal-xlfs-batch";
// The id of the version that the writer saw as current, or "null". Absent if there was none.
constexpr std::string_view kParent = "x-minio-internal-xlfs-parent";

// Set by the mount.
// "VERSION_ID KEY" of a version under another key that has some of the same parts.
constexpr std::string_view kSource = "x-minio-internal-xlfs-source";
// "1" on a version of a file that was still open for writing. The next version removes it.
constexpr std::string_view kCheckpoint = "x-minio-internal-xlfs-checkpoint";
// Extended attributes and ACLs.
constexpr std::string_view kXattrs = "x-minio-internal-xlfs-xattrs";
// A device node's number, in decimal.
constexpr std::string_view kDevice = "x-minio-internal-xlfs-device";
// The real name, where the key holds only its hash.
constexpr std::string_view kName = "x-minio-internal-xlfs-name";

}  // namespace xlfs::keys

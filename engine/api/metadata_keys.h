#pragma once

#include <string_view>

// The names under which xlfs keeps its state in xl.meta and in buckets.
namespace xlfs::keys {

// MinIO's own bucket, which holds configuration as ordinary objects. It is never listed.
constexpr std::string_view kSystemBucket = ".minio.sys";
// In that bucket, followed by a name: what LocalStore::load_state reads.
constexpr std::string_view kStatePrefix = "xlfs/state/";
// In that bucket, followed by an id: the record of a snapshot.
constexpr std::string_view kSnapshotRecords = "xlfs/snapshots/";
// In that bucket: the multipart uploads that are open, and their parts.
constexpr std::string_view kUploads = "xlfs/uploads/";

// In every bucket, keys with this prefix are records of the file system. They are versioned and
// reach xlfs peers, but S3 clients and MinIO peers never see them, and they do not keep a bucket
// from being removed.
constexpr std::string_view kRecordPrefix = ".xlfs.sys/";
// The directory marker of the bucket itself.
constexpr std::string_view kBucketMarker = ".xlfs.sys/root/";
// Followed by an inode number in decimal: the names of a hard-linked file.
constexpr std::string_view kLinkRecordPrefix = ".xlfs.sys/links/";
// Followed by a key: holds versions of that key that can never be current. See past/shadows.h.
constexpr std::string_view kStrandedPrefix = ".xlfs.sys/stranded/";
constexpr std::string_view kKeptPrefix = ".xlfs.sys/kept/";

// In any bucket: what was rescued from logs that a run of MinIO had made stale.
constexpr std::string_view kRescuedPrefix = "lost+found.xlfs/";

// User metadata.
constexpr std::string_view kEtag = "etag";
constexpr std::string_view kContentType = "content-type";
constexpr std::string_view kMode = "X-Amz-Meta-Mode";
constexpr std::string_view kUid = "X-Amz-Meta-Uid";
constexpr std::string_view kGid = "X-Amz-Meta-Gid";
constexpr std::string_view kAtime = "X-Amz-Meta-Atime";
constexpr std::string_view kMtime = "X-Amz-Meta-Mtime";
constexpr std::string_view kCtime = "X-Amz-Meta-Ctime";
// "a=b&c=d%20e".
constexpr std::string_view kTagging = "X-Amz-Tagging";
// meta/object_lock.h reads and writes these three.
constexpr std::string_view kLockMode = "x-amz-object-lock-mode";
constexpr std::string_view kLockUntil = "x-amz-object-lock-retain-until-date";
constexpr std::string_view kLegalHold = "x-amz-object-lock-legal-hold";

// System metadata of MinIO's.
// When the tags, the retention and the legal hold were last changed in place, in RFC 3339. Between
// sites, the later change wins.
constexpr std::string_view kTaggingTimestamp = "x-minio-internal-tagging-timestamp";
constexpr std::string_view kRetentionTimestamp = "x-minio-internal-objectlock-retention-timestamp";
constexpr std::string_view kLegalHoldTimestamp = "x-minio-internal-objectlock-legalhold-timestamp";
// The checksum of an upload. It goes with the bytes, so UpdateVersion cannot change it.
constexpr std::string_view kChecksum = "x-minio-internal-crc";
// Starts the keys that say how a version is encrypted. Only the store sets them.
constexpr std::string_view kEncryptionPrefix = "X-Minio-Internal-Server-Side-Encryption-";
// The one among them that only a version which MinIO encrypted as SSE-KMS has.
constexpr std::string_view kKmsObjectKey = "X-Minio-Internal-Server-Side-Encryption-Kms-Sealed-Key";

// System metadata with this prefix reaches xlfs peers unchanged, and no other client or peer.
// Values may be binary.
constexpr std::string_view kOwnPrefix = "x-minio-internal-xlfs-";

// Set by the store on each version that is not a replica, unless the writer gave a value.
// The format of the keys below: "1".
constexpr std::string_view kFormat = "x-minio-internal-xlfs-format";
// In decimal. It is that of the version replaced, or random if there is none or it is hard-linked.
constexpr std::string_view kInode = "x-minio-internal-xlfs-inode";
// The deployment id of the site that made the version, and that site's batch, in decimal.
constexpr std::string_view kOrigin = "x-minio-internal-xlfs-origin";
constexpr std::string_view kBatch = "x-minio-internal-xlfs-batch";
// The id of the version that the writer saw as current, or "null". It is absent if there was no
// such version; a writer asks for that by giving "". A version that replaces a checkpoint takes the
// checkpoint's parent.
constexpr std::string_view kParent = "x-minio-internal-xlfs-parent";
// The term in which the version was written, in decimal. Absent before a group's first promotion.
constexpr std::string_view kTerm = "x-minio-internal-xlfs-term";

// On a hidden entry: the term in which the version was removed, and when, in Unix nanoseconds.
constexpr std::string_view kRemovedInTerm = "x-minio-internal-xlfs-removed-in-term";
constexpr std::string_view kRemovedAt = "x-minio-internal-xlfs-removed-at";
// On a version below kStrandedPrefix: the term whose promotion stranded it.
constexpr std::string_view kStrandedBy = "x-minio-internal-xlfs-stranded-by";
// On a version below kKeptPrefix: until when it was current, in Unix nanoseconds.
constexpr std::string_view kKeptUntil = "x-minio-internal-xlfs-kept-until";
// On the hidden entry of a checkpoint: the stamp of the version that replaced it.
constexpr std::string_view kReplacedAt = "x-minio-internal-xlfs-replaced-at";
// A value of kParent, which says that the key's earlier versions were lost to damage.
constexpr std::string_view kLostParent = "lost";

// On a replica from MinIO: the keys of the user metadata, joined by commas, that it did not come
// with but took from the version before it.
constexpr std::string_view kInherited = "x-minio-internal-xlfs-inherited";

// These two are about this site's own tree, so they reach no peer. kJoinedIn is the term in which a
// version of an older term arrived here. kLeftIn is the term whose promotion stranded a version
// that was here.
constexpr std::string_view kJoinedIn = "x-minio-internal-local-xlfs-joined-in";
constexpr std::string_view kLeftIn = "x-minio-internal-local-xlfs-left-in";

// On a replaced checkpoint that this site's history keeps: the stamp of the version that replaced
// it, and when it is to be thinned out. Neither reaches a peer.
constexpr std::string_view kShownUntil = "x-minio-internal-local-xlfs-shown-until";
constexpr std::string_view kThinAt = "x-minio-internal-local-xlfs-thin-at";

// These concern this site's snapshots, and reach no peer. kWrittenAfter is the greatest
// Snapshot::whole_since at the time when the version was stored here, in decimal.
constexpr std::string_view kWrittenAfter = "x-minio-internal-local-xlfs-after-snapshot";
// On a version below kKeptPrefix: the ids of the snapshots that show it, joined by commas.
constexpr std::string_view kHeldBy = "x-minio-internal-local-xlfs-held-by";
// "1" on an earlier state of a directory marker that is kept for snapshots alone.
constexpr std::string_view kOnlyForSnapshots = "x-minio-internal-local-xlfs-only-for-snapshots";
// On a state of a directory marker that a promotion stranded, and that stays in its key: this
// site's id, a space, and what kWrittenAfter was then. Peers' later snapshots do not show the
// state, up to the like number in kRegainedAfter, which is set if a later promotion has brought it
// back.
constexpr std::string_view kRegainedAfter = "x-minio-internal-local-xlfs-regained-after";
constexpr std::string_view kStrandedAfter = "x-minio-internal-local-xlfs-stranded-after";

// On each object below kUploads: what describes the upload or the part. If the object is encrypted,
// so is this, by StoreKeys::encrypt_record.
constexpr std::string_view kUploadRecord = "x-minio-internal-xlfs-upload";

// Set by the mount.
// "VERSION_ID KEY" of a version under another key that has some of the same parts.
constexpr std::string_view kSource = "x-minio-internal-xlfs-source";
// "1" on a version of a file that was still open for writing. The next version removes it.
constexpr std::string_view kCheckpoint = "x-minio-internal-xlfs-checkpoint";
// The id of the checkpoint that this version replaced.
constexpr std::string_view kReplaces = "x-minio-internal-xlfs-replaces";
// With kReplaces: the stamp of the first checkpoint since the file was opened, in Unix nanoseconds.
constexpr std::string_view kOpenSince = "x-minio-internal-xlfs-open-since";
// The file's changes were parked from this time on, so cuts went on without them.
constexpr std::string_view kParkedSince = "x-minio-internal-xlfs-parked-since";
// The key to which the file that this version or delete marker replaces was renamed.
constexpr std::string_view kMovedTo = "x-minio-internal-xlfs-moved-to";
// "1" on all names of a hard-linked file but one, so that its bytes are counted once.
constexpr std::string_view kExtraName = "x-minio-internal-xlfs-extra-name";
// Extended attributes and ACLs.
constexpr std::string_view kXattrs = "x-minio-internal-xlfs-xattrs";
// A device node's number, in decimal.
constexpr std::string_view kDevice = "x-minio-internal-xlfs-device";
// The real name, where the key holds only its hash.
constexpr std::string_view kName = "x-minio-internal-xlfs-name";

}  // namespace xlfs::keys

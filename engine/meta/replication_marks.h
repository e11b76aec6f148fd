#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "engine/api/object.h"

// How a version's replication state is written in xl.meta, under MinIO's names. In this file a
// "term" is one "ARN=STATUS" item, and has nothing to do with the terms that promotions open.
namespace xlfs::marks {

// System metadata. The two statuses hold terms, and the timestamps are RFC 3339.
constexpr std::string_view kReplicationStatus = "x-minio-internal-replication-status";
constexpr std::string_view kReplicationTimestamp = "x-minio-internal-replication-timestamp";
// On a removed version that peers are still to be told of. It hides the entry.
constexpr std::string_view kPurgeStatus = "x-minio-internal-purgestatus";
constexpr std::string_view kReplicaStatus = "x-minio-internal-replica-status";
constexpr std::string_view kReplicaTimestamp = "x-minio-internal-replica-timestamp";
// Followed by an ARN.
constexpr std::string_view kResetPrefix = "x-minio-internal-replication-reset-";
// User metadata: the status that S3 clients see. Delete markers have none.
constexpr std::string_view kUserStatus = "X-Amz-Replication-Status";

constexpr std::string_view kPending = "PENDING";
constexpr std::string_view kFailed = "FAILED";
constexpr std::string_view kCompleted = "COMPLETED";
constexpr std::string_view kReplica = "REPLICA";
// A status of xlfs's own: the peer lacks the version but is no longer owed it. Clients see FAILED.
constexpr std::string_view kDiscarded = "DISCARDED";

// "arn:minio:replication::DEPLOYMENT:BUCKET".
std::string arn(const Uuid& peer, std::string_view bucket);

// A status for each ARN, written "ARN=STATUS;ARN=STATUS;".
using Terms = std::map<std::string, std::string, std::less<>>;
// Skips what is not a term.
Terms parse_terms(std::string_view text);
std::string format_terms(const Terms& terms);
std::string pending_terms(std::span<const Uuid> peers, std::string_view bucket);

bool is_replica(const ObjectVersion& version);
bool is_hidden(const Metadata& system);
inline bool is_hidden(const ObjectVersion& version) {
  return is_hidden(version.system);
}

// The peer's status: from the purge status of a hidden entry, else from the replication status.
// Empty if the peer has none.
std::string status_for(const ObjectVersion& version, const Uuid& peer, std::string_view bucket);
// Sets the peer's status and, on a visible version, the timestamp and the status that clients see.
void set_status(ObjectVersion& version, const Uuid& peer, std::string_view bucket,
                std::string_view status, Timestamp now);
// FAILED if any term is, else COMPLETED if all are, else PENDING. Empty if there are no terms.
std::string_view overall_status(const Terms& terms);
// Whether the term of any of `peers` is PENDING or FAILED.
bool is_owed(const ObjectVersion& version, std::span<const Uuid> peers, std::string_view bucket);

// Removes every mark above.
void erase_all(Metadata& user, Metadata& system);

}  // namespace xlfs::marks

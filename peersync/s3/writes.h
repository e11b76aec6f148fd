#pragma once

#include "engine/base/memory_budget.h"
#include "peersync/s3/encryption.h"
#include "peersync/s3/request_fields.h"

// What the routes that change something share.
namespace xlfs::s3 {

constexpr uint64_t kMaxUploadBytes = 5 * kGiB;

// Refuses early, before any byte is stored, what a commit would refuse.
Result<void> admit_bytes(Context& context, const Call& call, uint64_t size_bytes);
// The length of an object or part that is being uploaded, once it is known to be acceptable.
Result<uint64_t> upload_size(Context& context, const Call& call);

// Gives `put` the bytes of `body`, and their ETag. Keep the lease until it is committed.
Result<void> store_body(SiteStore& store, Payload& body, uint64_t most_bytes,
                        const Encryption& encryption, std::optional<MemoryLease>& lease,
                        PutVersion& put);

// The id that a peer gives the version that it is writing. Empty for a client's write.
Result<std::optional<VersionId>> replica_id(const Call& call);
Result<Timestamp> replica_stamp(const Call& call);

// Commits for the caller, who may be a peer. `event` is as for Context::event_note.
Result<CommittedBatch> commit_for(Context& context, const Call& call,
                                  std::vector<Operation> operations, std::string_view event);

// Waits for the peers that must have a client's batch, so hold no lease. Gives `response`, or a 503
// if they do not confirm. Adds the id and replication status of the `written` version, if any.
http::Response confirmed(Context& context, const Call& call, BatchId batch,
                         std::optional<VersionId> written, http::Response response);

// A version that has been committed.
struct Stored {
  BatchId batch;
  // The version lacks its list of parts.
  ObjectVersion version;
  bool is_encrypted = false;
  // Set for a replica that this site already had, so that nothing changed.
  bool was_known = false;
};

// Commits `put` under the call's key, honouring its conditions and, given `replica`, the stamp and
// ETag that a peer sent. A precondition that `put` has is checked before the call's.
Result<Stored> commit_version(Context& context, const Call& call, PutVersion put,
                              const Encryption& encryption, std::optional<VersionId> replica,
                              std::string_view event);
// Stores the call's payload, which has at most that many bytes, as a version of its key.
Result<Stored> store_object(Context& context, Call& call, uint64_t most_bytes,
                            std::string_view event);
// As confirmed(), with all the headers that describe a new version.
http::Response acknowledge(Context& context, const Call& call, const Stored& stored,
                           http::Response response);

}  // namespace xlfs::s3

#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// A version that the peer has, or is about to be sent, so that a later one can go as a patch to it.
struct KnownVersion {
  VersionId id;
  Timestamp stamp;
  ContentId content;
};

// One version, or the removal of one, on its way to a peer.
struct Shipment {
  enum class Outcome {
    kDelivered,
    // Left out, because sending its bytes would hold up the others.
    kTooSlow,
    // The store no longer has the version.
    kVanished,
    kFailed,
  };

  std::string bucket;
  std::string key;
  ObjectVersion version;
  bool is_removal = false;
  // The peer may have the bytes under another version.
  bool shares_parts = false;
  // The version's mark says that the peer has it already.
  bool is_resent = false;
  bool is_current = false;
  // This site's standing when the version was chosen. A promotion since then must stop the version.
  SiteStanding standing;
  // Those of its key, oldest first. Set only if the version has a content id.
  std::shared_ptr<const std::vector<KnownVersion>> known;

  Outcome outcome = Outcome::kFailed;
  Error error{ErrorCode::kUnavailable, "it was not tried"};

  void fail(Error cause) {
    const bool gone = cause.code == ErrorCode::kNoSuchVersion && !is_removal;
    outcome = gone ? Outcome::kVanished : Outcome::kFailed;
    error = std::move(cause);
  }
};

// Both set the outcome of each shipment. The shipments of one key are adjacent, and oldest first.
void ship_to_xlfs(LinkContext& link, std::span<Shipment> shipments, Pace pace);
void ship_to_minio(LinkContext& link, std::span<Shipment> shipments, Pace pace);

// Opens exactly the shipment's version, or fails with kNoSuchVersion. For SSE-C it gives the
// ciphertext.
Result<std::shared_ptr<const OpenVersion>> open_shipment(LocalStore& store,
                                                         const Shipment& shipment);
using Shares = std::vector<std::span<Shipment>>;
// Each share but the last weighs at least `least`. By default each share is one key.
Shares split_between_keys(std::span<Shipment> shipments, uint64_t least = 0,
                          const std::function<uint64_t(const Shipment&)>& weight = {});
void send_in_parallel(LinkContext& link, const Shares& shares, size_t workers,
                      const std::function<void(std::span<Shipment>)>& send);

}  // namespace xlfs

#pragma once

#include "engine/store/local_store.h"
#include "peersync/replication/peer_client.h"

namespace xlfs {

// One version, or the removal of one, on its way to a peer.
struct Shipment {
  enum class Fate {
    kDelivered,
    // Left out, because sending its bytes would hold up the others.
    kTooSlow,
    // The store no longer has it.
    kVanished,
    kFailed,
  };

  std::string bucket;
  std::string key;
  ObjectVersion version;
  bool is_removal = false;
  // The peer may have the bytes under another version.
  bool shares_parts = false;

  Fate fate = Fate::kFailed;
  Error error{ErrorCode::kUnavailable, "it was not tried"};

  void fail(Error cause) {
    const bool gone = cause.code == ErrorCode::kNoSuchVersion && !is_removal;
    fate = gone ? Fate::kVanished : Fate::kFailed;
    error = std::move(cause);
  }
};

enum class Pace { kQuick, kPatient };

// Both set the fate of each shipment. Those of one key are adjacent, and oldest first.
void ship_to_xlfs(LocalStore& store, PeerClient& peer, std::span<Shipment> shipments, Pace pace);
void ship_to_minio(LocalStore& store, PeerClient& peer, std::span<Shipment> shipments, Pace pace);

// The bytes of exactly this version, or kNoSuchVersion.
inline Result<std::shared_ptr<const OpenVersion>> open_shipment(LocalStore& store,
                                                                const Shipment& shipment) {
  auto opened = store.open(shipment.bucket, shipment.key, shipment.version.id);
  if (opened ? (*opened)->version.stamp != shipment.version.stamp
             : opened.is(ErrorCode::kNotFound) || opened.is(ErrorCode::kNoSuchBucket)) {
    return Error{ErrorCode::kNoSuchVersion, "the version was replaced"};
  }
  return opened;
}

}  // namespace xlfs

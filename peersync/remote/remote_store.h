#pragma once

#include "engine/api/shared_store.h"
#include "peersync/remote/abilities.h"
#include "peersync/remote/client_cache.h"
#include "peersync/remote/state_directory.h"

// An S3 endpoint as a SharedStore, for a mount of a URL. NameCache answers lookups, BlockReader
// reads bytes, and ObjectWriter sends puts and deletions, all through one S3Client. Parts that wait
// to be sent are kept in the StateDirectory, with the journal. An xlfs site is asked and written to
// by the calls of site_wire.h instead, through the classes whose names start with Site.
// EndpointStore builds these parts, and plain_store.cc and site_store.cc add what differs.
//
// Other hosts write to the same store, so a write names the ETag that it expects to replace, and a
// read never mixes the bytes of two objects. Whatever this host puts in the store only for a while
// is noted as a Leftover, to be cleared away after a crash. xlfs-remote(7) has the user's view.
namespace xlfs::remote {

struct StoreOptions {
  ClientOptions client;
  // If set, no other bucket is used.
  std::string bucket;
  // If set, it ends in '/', and the store is asked about no key outside it.
  std::string prefix;
  bool makes_bucket = false;
  // Every URL is that of an xlfs site which takes the calls of site_wire.h.
  bool is_site = false;
  std::chrono::milliseconds freshness{};
  // How long the store may go on with a request whose client has died or given up.
  std::chrono::milliseconds straggler_wait{};
};

// Thread-safe.
class RemoteStore : public SharedStore {
 public:
  struct Findings {
    bool has_made_bucket = false;
    bool is_site = false;
  };
  // Fails at once, and with the cause, if the store does not serve these credentials and this
  // bucket. Makes the bucket if it is absent and the options say so.
  static Result<Findings> check_access(const StoreOptions& options, const Clock& clock,
                                       const Logger& logger);
  // The references must outlive the store.
  static Result<std::unique_ptr<RemoteStore>> open(StoreOptions options, StateDirectory& state,
                                                   ClientCache& cache, const Clock& clock,
                                                   const Logger& logger);

  // If the last request went unanswered, this first probes the store, for a second at most.
  virtual ClientStatus status() = 0;
  virtual Result<DriveSpace> state_space() = 0;
  // Tries out what the store can do, which takes a few writes to the mounted bucket. Otherwise the
  // first change does that.
  virtual Result<void> find_abilities() = 0;
  // Empty until they have been tried.
  virtual std::optional<Abilities> abilities() const = 0;
};

}  // namespace xlfs::remote

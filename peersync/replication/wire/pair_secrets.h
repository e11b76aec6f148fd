#pragma once

#include <mutex>
#include <set>

#include "engine/store/local_store.h"

namespace xlfs {

// The secret that this site shares with each xlfs peer, and with no other site. It seals all that
// the two say to each other. They agree on it by a key exchange, so it never travels. Thread-safe.
class PairSecrets {
 public:
  // The references must outlive it.
  PairSecrets(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}
  // After a failure nothing can be changed, so that a secret which cannot be read is not replaced.
  Result<void> load();

  // Empty until the two have paired.
  std::string secret_for(const Uuid& peer);
  // What the peer may seal with: that secret, and during a renewal the next.
  std::vector<std::string> secrets_from(const Uuid& peer);
  // The peer has sealed a call with it. If it is the next, the old one ends.
  Result<void> note_use(const Uuid& peer, const std::string& secret);

  // The two steps of pairing, which either site may take any number of times. A peer is held to the
  // first public key that it gave.
  Result<std::string> public_key_for(const Uuid& peer);
  Result<void> pair(const Uuid& peer, std::string_view their_public_key);

  // `exchange` sends a new public key, sealed with the old secret, and gives the peer's.
  using Exchange = std::function<Result<std::string>(std::string public_key)>;
  Result<void> renew(const Uuid& peer, const Exchange& exchange);
  Result<std::string> answer_renewal(const Uuid& peer, std::string_view their_public_key);

  Result<void> forget(const Uuid& peer);
  Result<void> forget_all_but(const std::set<Uuid>& peers);

 private:
  struct Pair {
    std::string private_key;
    std::string their_public_key;
    std::string secret;
    std::string next_secret;
    friend bool operator==(const Pair&, const Pair&) = default;
  };
  using Pairs = std::map<Uuid, Pair>;

  Pair find(const Uuid& peer);
  Result<void> change(const std::function<Result<void>(Pairs&)>& edit);

  LocalStore& store_;
  const Clock& clock_;
  std::optional<Error> unreadable_;
  // In the order in which they are taken. The first two are held over I/O.
  std::mutex renewal_mutex_;
  std::mutex change_mutex_;
  std::mutex mutex_;
  Pairs pairs_;
};

}  // namespace xlfs

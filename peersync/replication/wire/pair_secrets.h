#pragma once

#include <mutex>
#include <set>

#include "engine/store/local_store.h"

namespace xlfs {

// For each xlfs peer, the secret that only that peer and this site know. It seals all calls between
// the two. They agree on it by a key exchange, so it is never sent. Thread-safe.
class PairSecrets {
 public:
  // The references must outlive this object.
  PairSecrets(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}
  // If this fails, so does every later change, so that an unreadable secret is never replaced.
  Result<void> load();

  // Empty until this site has paired with the peer.
  std::string secret_for(const Uuid& peer);
  // The secrets that the peer may seal a call with: the present one and, in a renewal, the next.
  std::vector<std::string> secrets_from(const Uuid& peer);
  // Notes that the peer sealed a call with `secret`. The next secret's first use ends the old one.
  Result<void> note_use(const Uuid& peer, const std::string& secret);

  // The two steps of pairing, which either site may repeat. pair() refuses any public key other
  // than the first one that the peer gave.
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
  // Taken in this order. The first two are held over I/O.
  std::mutex renewal_mutex_;
  std::mutex change_mutex_;
  std::mutex mutex_;
  Pairs pairs_;
};

}  // namespace xlfs

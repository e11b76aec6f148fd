#include "peersync/replication/wire/pair_secrets.h"

#include "peersync/auth/key_exchange.h"
#include "peersync/replication/wire/field_codec.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

// The file is stored in hex, because a system file that is not text is taken to be encrypted.
constexpr std::string_view kPairsFile = "config/xlfs/pair-secrets";
constexpr uint64_t kPairsFormat = 1;

}  // namespace

Result<void> PairSecrets::load() {
  const auto bytes = read_system_file(store_, kPairsFile);
  if (bytes.is(ErrorCode::kNotFound)) return {};
  if (!bytes) return *(unreadable_ = bytes.error());
  const std::string decoded = from_hex(*bytes).value_or("");
  Decoder in(decoded);
  if (in.number() != kPairsFormat) in.fail();
  Pairs loaded;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const Uuid peer = in.uuid();
    loaded[peer] = {in.string(), in.string(), in.string(), in.string()};
    if (loaded[peer].private_key.size() != kExchangeKeyBytes) in.fail();
  }
  if (!in.ok())
    return *(unreadable_ = {ErrorCode::kUnsupported,
                            "a later xlfs wrote the peers' secrets; run that one"});
  const std::lock_guard lock(mutex_);
  pairs_ = std::move(loaded);
  return {};
}

PairSecrets::Pair PairSecrets::find(const Uuid& peer) {
  const std::lock_guard lock(mutex_);
  const auto found = pairs_.find(peer);
  return found == pairs_.end() ? Pair() : found->second;
}

Result<void> PairSecrets::change(const std::function<Result<void>(Pairs&)>& edit) {
  if (unreadable_) return *unreadable_;
  const std::lock_guard changing(change_mutex_);
  Pairs next = pairs_;
  XLFS_TRY(edit(next));
  if (next == pairs_) return {};
  Encoder out;
  out.number(kPairsFormat).number(next.size());
  for (const auto& [peer, pair] : next) {
    out.bytes(peer.bytes())
        .bytes(pair.private_key)
        .bytes(pair.their_public_key)
        .bytes(pair.secret)
        .bytes(pair.next_secret);
  }
  XLFS_TRY(store_.commit(
      {Writer::kInternal, {put_system_file(store_, kPairsFile, to_hex(out.str()), clock_.now())}}));
  const std::lock_guard lock(mutex_);
  pairs_ = std::move(next);
  return {};
}

std::string PairSecrets::secret_for(const Uuid& peer) {
  return find(peer).secret;
}

std::vector<std::string> PairSecrets::secrets_from(const Uuid& peer) {
  const Pair pair = find(peer);
  std::vector<std::string> secrets{pair.secret, pair.next_secret};
  std::erase(secrets, "");
  return secrets;
}

Result<void> PairSecrets::note_use(const Uuid& peer, const std::string& secret) {
  if (find(peer).next_secret != secret) return {};
  return change([&](Pairs& pairs) -> Result<void> {
    const auto pair = pairs.find(peer);
    if (pair != pairs.end() && pair->second.next_secret == secret)
      pair->second.secret = std::exchange(pair->second.next_secret, "");
    return {};
  });
}

Result<std::string> PairSecrets::public_key_for(const Uuid& peer) {
  std::string private_key;
  XLFS_TRY(change([&](Pairs& pairs) -> Result<void> {
    private_key =
        pairs.try_emplace(peer, Pair{random_bytes(kExchangeKeyBytes)}).first->second.private_key;
    return {};
  }));
  return public_key_of(private_key);
}

Result<void> PairSecrets::pair(const Uuid& peer, std::string_view their_public_key) {
  return change([&](Pairs& pairs) -> Result<void> {
    Pair& pair = pairs.try_emplace(peer, Pair{random_bytes(kExchangeKeyBytes)}).first->second;
    if (pair.their_public_key.empty()) {
      pair.secret = XLFS_TRY(agreed_secret(pair.private_key, their_public_key));
      pair.their_public_key = their_public_key;
    }
    if (pair.their_public_key == their_public_key) return {};
    return Error(
        ErrorCode::kAccessDenied,
        "the two sites have paired before, with another key; remove the peer and add it again");
  });
}

Result<void> PairSecrets::renew(const Uuid& peer, const Exchange& exchange) {
  const std::lock_guard renewing(renewal_mutex_);
  const std::string private_key = random_bytes(kExchangeKeyBytes);
  const std::string their_public_key = XLFS_TRY(exchange(public_key_of(private_key)));
  const std::string secret = XLFS_TRY(agreed_secret(private_key, their_public_key));
  return change([&](Pairs& pairs) -> Result<void> {
    const auto pair = pairs.find(peer);
    if (pair == pairs.end()) return Error(ErrorCode::kNotFound, "the peer has been removed");
    pair->second.secret = secret;
    pair->second.next_secret.clear();
    return {};
  });
}

Result<std::string> PairSecrets::answer_renewal(const Uuid& peer,
                                                std::string_view their_public_key) {
  const std::unique_lock renewing(renewal_mutex_, std::try_to_lock);
  if (!renewing)
    return Error(ErrorCode::kBusy, "the other site is renewing a secret too; try again");
  const std::string private_key = random_bytes(kExchangeKeyBytes);
  XLFS_TRY(change([&](Pairs& pairs) -> Result<void> {
    const auto pair = pairs.find(peer);
    if (pair == pairs.end()) return Error(ErrorCode::kNotFound, "the peer has been removed");
    pair->second.next_secret = XLFS_TRY(agreed_secret(private_key, their_public_key));
    return {};
  }));
  return public_key_of(private_key);
}

Result<void> PairSecrets::forget(const Uuid& peer) {
  return change([&](Pairs& pairs) -> Result<void> {
    pairs.erase(peer);
    return {};
  });
}

Result<void> PairSecrets::forget_all_but(const std::set<Uuid>& peers) {
  return change([&](Pairs& pairs) -> Result<void> {
    std::erase_if(pairs, [&](const auto& pair) { return !peers.contains(pair.first); });
    return {};
  });
}

}  // namespace xlfs

#include "peersync/group/membership.h"

#include <algorithm>

#include "peersync/group/documents.h"
#include "peersync/group/minio_identities.h"
#include "peersync/iam/stored_records.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

constexpr std::string_view kGroupKey = "config/site-replication/state.json";
constexpr std::string_view kNoticesKey = "config/xlfs/site-notices.json";

template <typename Document>
Result<Document> load_document(LocalStore& store, std::string_view key,
                               Result<Document> (*parse)(std::string_view)) {
  const auto text = read_system_file(store, key);
  if (text.is(ErrorCode::kNotFound)) return Document{};
  if (!text) return text.error();
  auto document = parse(*text);
  if (document) return document;
  return Error(document.error().code, "cannot read ", key, ": ", document.error().message);
}

// A disabled account has no secret.
Result<Account> parse_account(std::string_view text) {
  const Metadata values = XLFS_TRY(iam::parse_account_file(text));
  const std::string_view secret =
      values.contains(iam::field::kDisabled) ? "" : value_of(values, iam::field::kSecret);
  return Account{std::string(secret), std::string(value_of(values, iam::field::kMain))};
}

std::string format_account(const Account& account, Timestamp now) {
  iam::Record record;
  record.fields.emplace(iam::field::kMain, iam::Field{account.parent, now});
  record.fields.emplace(iam::field::kSecret, iam::Field{account.secret, now});
  return iam::format_account_file(kReplicatorAccount, record);
}

Operation put_notices(LocalStore& store, const std::vector<GroupNotice>& notices, Timestamp now) {
  if (notices.empty()) return remove_system_file(kNoticesKey);
  return put_system_file(store, kNoticesKey, format_notices(notices), now, Secrecy::kPlain);
}

}  // namespace

Membership::State Membership::state() {
  const std::lock_guard lock(mutex_);
  return state_;
}

Group Membership::group() {
  return state().group;
}

std::string Membership::secret() {
  return state().account.secret;
}

std::vector<GroupNotice> Membership::notices() {
  return state().notices;
}

Result<void> Membership::enable_versioning_everywhere() {
  Batch batch;
  for (const BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
    if (bucket.versioning == Versioning::kEnabled) continue;
    batch.operations.emplace_back(enable_versioning(bucket.name, clock_.now()));
  }
  if (!batch.operations.empty()) XLFS_TRY(store_.commit(std::move(batch)));
  return {};
}

void Membership::put_into_force(State next) {
  std::vector<Peer> peers;
  for (const Peer& site : next.group.sites) {
    if (site.id != store_.deployment_id()) peers.push_back(site);
  }
  const std::string secret = next.account.secret;
  {
    const std::lock_guard lock(mutex_);
    state_ = std::move(next);
  }
  replicator_.set_peers(peers, secret);
  // Outside a group the replicator's account has no use, so it is disabled.
  identities_.set_replicator_secret(peers.empty() ? "" : secret);
  if (peers.empty()) return;
  // This catches a bucket that was made during the join.
  if (const auto enabled = enable_versioning_everywhere(); !enabled) {
    logger_.warn("cannot turn versioning on: ", enabled.error().message);
  }
}

Result<void> Membership::adopt(State next, Batch batch) {
  const Timestamp now = clock_.now();
  batch.writer = Writer::kInternal;
  batch.operations.push_back(put_notices(store_, next.notices, now));
  batch.operations.push_back(
      next.group.sites.empty()
          ? remove_system_file(kGroupKey)
          : put_system_file(store_, kGroupKey,
                            format_stored_group(next.group, store_.deployment_id()), now,
                            Secrecy::kPlain));
  XLFS_TRY(store_.commit(std::move(batch)));
  put_into_force(next);
  revoke_secrets(next);
  return {};
}

// A removed site can no longer call this one. Its secret stays only until it has been told.
void Membership::revoke_secrets(const State& state) {
  std::set<Uuid> kept;
  for (const Peer& site : state.group.sites) kept.insert(site.id);
  for (const GroupNotice& notice : state.notices) kept.insert(notice.recipient.id);
  if (const auto revoked = replicator_.keep_secrets_of(kept); !revoked) {
    logger_.debug("cannot forget the secret of a removed site: ", revoked.error().message);
  }
}

Result<void> Membership::load() {
  const std::lock_guard lock(change_mutex_);
  State loaded{XLFS_TRY(load_document(store_, kGroupKey, parse_stored_group))};
  loaded.notices = XLFS_TRY(load_document(store_, kNoticesKey, parse_notices));
  // The account cannot be read without the master key, but the files are still worth serving.
  if (auto account =
          load_document(store_, iam::account_file_key(kReplicatorAccount), parse_account)) {
    loaded.account = account.take();
  } else if (!loaded.group.sites.empty()) {
    logger_.error("replication is stopped: ", account.error().message);
  }
  put_into_force(std::move(loaded));
  return {};
}

Result<void> Membership::accept(const Invitation& invitation) {
  const std::lock_guard lock(change_mutex_);
  const Uuid self = store_.deployment_id();
  const State old = state();
  if (invitation.group.find(self) == nullptr || invitation.group.sites.size() < 2) {
    return invalid("a join must list this site and another");
  }
  for (const SiteEntry& site : old.group.sites) {
    if (invitation.group.find(site.id) != nullptr) continue;
    return Error(ErrorCode::kExists, "this site already replicates with ", site.name,
                 "; add the new site from here instead");
  }
  State next{invitation.group, invitation.account, old.notices};
  if (identities_.root()) next.account.parent = identities_.root()->access_key;
  // The invitation has told its sites all that they had missed, so their notices can go.
  std::erase_if(next.notices, [&](const GroupNotice& notice) {
    return next.group.find(notice.recipient.id) != nullptr;
  });
  XLFS_TRY(replicator_.prepare_to_join());
  XLFS_TRY(enable_versioning_everywhere());
  // A site without peers keeps no change log. The first copy needs it from here on.
  if (old.group.sites.empty()) store_.release_changes(store_.last_batch());
  for (SiteEntry& site : next.group.sites) {
    const SiteEntry* known = old.group.find(site.id);
    site.mode = known == nullptr ? PeerMode::kAsync : known->mode;
    site.bandwidth_bytes_per_s = known == nullptr ? 0 : known->bandwidth_bytes_per_s;
    if (site.id == self || known != nullptr) continue;
    XLFS_TRY(replicator_.forget(site.id));
    XLFS_TRY(forget_minio_deliveries(store_, site.id));
  }
  const Timestamp now = clock_.now();
  Operation account = put_system_file(store_, iam::account_file_key(kReplicatorAccount),
                                      format_account(next.account, now), now);
  return adopt(std::move(next), {.operations = {std::move(account)}});
}

void Membership::announce(State& next, const Group& audience,
                          const std::vector<Uuid>& removed) const {
  for (const Peer& site : audience.sites) {
    if (site.id != store_.deployment_id())
      next.notices.push_back({Uuid::random(), site, removed, clock_.now()});
  }
}

Result<void> Membership::depart(const Departure& departure) {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  const Group old = next.group;
  std::vector<Uuid> removed;
  for (const SiteEntry& site : old.sites) {
    if (departure.all || contains(departure.names, site.name)) removed.push_back(site.id);
  }
  if (removed.empty()) return {};
  Group& rest = next.group;
  std::erase_if(rest.sites, [&](const SiteEntry& site) { return contains(removed, site.id); });
  if (rest.find(store_.deployment_id()) == nullptr || rest.sites.size() < 2) rest.sites.clear();
  rest.updated_at = clock_.now();
  if (departure.relay) announce(next, old, removed);
  return adopt(std::move(next));
}

Result<void> Membership::edit(const Uuid& site, const PeerEdit& edit) {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  bool concerns_all = false;
  for (SiteEntry& entry : next.group.sites) {
    const SiteEntry old = entry;
    entry.shares_lifecycle = edit.shares_lifecycle.value_or(entry.shares_lifecycle);
    if (entry.id == site) {
      entry.mode = edit.mode.value_or(entry.mode);
      entry.bandwidth_bytes_per_s =
          edit.bandwidth_bytes_per_s.value_or(entry.bandwidth_bytes_per_s);
      entry.url = edit.url.value_or(entry.url);
    }
    concerns_all =
        concerns_all || entry.url != old.url || entry.shares_lifecycle != old.shares_lifecycle;
  }
  if (concerns_all) announce(next, next.group, {});
  return adopt(std::move(next));
}

Result<void> Membership::follow(const SiteEntry& edited) {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  XLFS_TRY(next.group.require(edited.id));
  for (SiteEntry& entry : next.group.sites) {
    if (entry.id != edited.id) continue;
    entry.url = edited.url;
    entry.shares_lifecycle = edited.shares_lifecycle;
  }
  return adopt(std::move(next));
}

Result<void> Membership::drop_notice(const Uuid& id) {
  const std::lock_guard change_lock(change_mutex_);
  std::vector<GroupNotice> rest = notices();
  if (std::erase_if(rest, [&](const GroupNotice& notice) { return notice.id == id; }) == 0)
    return {};
  XLFS_TRY(store_.commit({Writer::kInternal, {put_notices(store_, rest, clock_.now())}}));
  {
    const std::lock_guard lock(mutex_);
    state_.notices = std::move(rest);
  }
  revoke_secrets(state());
  return {};
}

}  // namespace xlfs

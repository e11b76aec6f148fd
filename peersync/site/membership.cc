#include "peersync/site/membership.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/base/text.h"
#include "engine/metadata_keys.h"
#include "peersync/s3/part_streams.h"

namespace xlfs {
namespace {

constexpr std::string_view kGroupKey = "config/site-replication/state.json";
constexpr std::string_view kAccountKey =
    "config/iam/service-accounts/site-replicator-0/identity.json";

template <typename Document>
Result<Document> load_document(LocalStore& store, std::string_view key,
                               Result<Document> (*parse)(std::string_view)) {
  const auto read = [&]() -> Result<Document> {
    const auto opened = XLFS_TRY(store.open(keys::kSystemBucket, key));
    PartsReader reader(opened->parts, {0, opened->version.size_bytes});
    return parse(XLFS_TRY(reader.read_all(kMiB)));
  };
  auto document = read();
  if (document) return document;
  if (document.is(ErrorCode::kNotFound)) return Document{};
  return Error{document.error().code, concat("cannot read ", keys::kSystemBucket, '/', key, ": ",
                                             document.error().message)};
}

PutVersion put_document(LocalStore& store, std::string_view key, std::string text, Timestamp now) {
  PutVersion put{std::string(keys::kSystemBucket), std::string(key), now};
  put.user.emplace(keys::kEtag, to_hex(md5(text)));
  put.parts.push_back(store.hold(std::move(text)));
  return put;
}

}  // namespace

Group Membership::group() {
  const std::lock_guard lock(mutex_);
  return group_;
}

std::string Membership::secret() {
  const std::lock_guard lock(mutex_);
  return account_.secret;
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

void Membership::put_into_force(Group group, Account account) {
  std::vector<SiteEntry> peers = group.sites;
  std::erase_if(peers, [this](const SiteEntry& site) { return site.id == store_.deployment_id(); });
  const std::string secret = account.secret;
  {
    const std::lock_guard lock(mutex_);
    group_ = std::move(group);
    account_ = std::move(account);
  }
  std::vector<Peer> links;
  for (const SiteEntry& site : peers) links.push_back({site.id, site.name, site.url});
  replicator_.set_peers(links, secret);
  // Outside a group the account has no use, so it opens nothing.
  identities_.set_replicator_secret(peers.empty() ? "" : secret);
  if (peers.empty()) return;
  // Catches a bucket that was made during the join.
  if (const auto enabled = enable_versioning_everywhere(); !enabled) {
    logger_.warn(concat("cannot turn versioning on: ", enabled.error().message));
  }
}

Result<void> Membership::load() {
  const std::lock_guard lock(change_mutex_);
  Group group = XLFS_TRY(load_document(store_, kGroupKey, parse_stored_group));
  auto account = load_document(store_, kAccountKey, parse_stored_account);
  // MinIO encrypts the account if it has a KMS. The files are still worth serving.
  if (!account && !group.sites.empty()) {
    logger_.error(concat("replication is stopped: ", account.error().message));
  }
  put_into_force(std::move(group), account ? account.take() : Account{});
  return {};
}

Result<void> Membership::accept(const Invitation& invitation) {
  const std::lock_guard lock(change_mutex_);
  const Uuid self = store_.deployment_id();
  if (invitation.group.find(self) == nullptr || invitation.group.sites.size() < 2) {
    return Error{ErrorCode::kInvalidArgument, "a join must list this site and another"};
  }
  for (const SiteEntry& site : group().sites) {
    if (invitation.group.find(site.id) != nullptr) continue;
    return Error{ErrorCode::kExists, concat("this site already replicates with ", site.name,
                                            "; add the new site from here instead")};
  }
  const Timestamp now = clock_.now();
  Account account = invitation.account;
  if (identities_.root()) account.parent = identities_.root()->access_key;
  XLFS_TRY(enable_versioning_everywhere());
  // A site without peers keeps no change log. The first copy needs it from here on.
  if (group().sites.empty()) store_.release_changes(store_.last_batch());
  for (const SiteEntry& site : invitation.group.sites) {
    if (site.id != self && group().find(site.id) == nullptr) XLFS_TRY(replicator_.forget(site.id));
  }
  Batch batch{Writer::kInternal};
  batch.operations = {
      put_document(store_, kAccountKey, format_stored_account(account, now), now),
      put_document(store_, kGroupKey, format_stored_group(invitation.group, self), now)};
  XLFS_TRY(store_.commit(std::move(batch)));
  put_into_force(invitation.group, std::move(account));
  return {};
}

Result<void> Membership::depart(const Departure& departure) {
  const std::lock_guard lock(change_mutex_);
  const Uuid self = store_.deployment_id();
  Group rest = group();
  std::erase_if(rest.sites, [&](const SiteEntry& site) {
    return departure.all ||
           std::count(departure.names.begin(), departure.names.end(), site.name) > 0;
  });
  if (rest.find(self) == nullptr || rest.sites.size() < 2) rest.sites.clear();
  rest.updated_at = clock_.now();
  Operation change =
      RemoveVersion{std::string(keys::kSystemBucket), std::string(kGroupKey), {}, false};
  if (!rest.sites.empty()) {
    change = put_document(store_, kGroupKey, format_stored_group(rest, self), rest.updated_at);
  }
  XLFS_TRY(store_.commit({Writer::kInternal, {std::move(change)}}));
  put_into_force(std::move(rest), {secret()});
  return {};
}

}  // namespace xlfs

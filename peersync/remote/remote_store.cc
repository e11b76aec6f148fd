#include "peersync/remote/remote_store.h"

#include "peersync/remote/endpoint_store.h"
#include "peersync/remote/site_lister.h"
#include "peersync/remote/site_mover.h"
#include "peersync/remote/state_reserve.h"

namespace xlfs::remote {
namespace {

// Gives whether it made the bucket.
Result<bool> check_bucket(S3Client& client, const StoreOptions& options) {
  BucketList buckets(client, options.bucket, {});
  const Result<void> checked = buckets.check(options.prefix);
  if (checked) return false;
  if (!checked.is(ErrorCode::kNoSuchBucket)) return checked.error();
  const Result<void> made = options.makes_bucket ? buckets.make(options.bucket) : checked;
  if (made || made.is(ErrorCode::kExists)) return made.ok();
  return Error(ErrorCode::kNoSuchBucket, "the store has no bucket ", options.bucket,
               options.makes_bucket
                   ? ", and it cannot be made: " + made.error().message
                   : "; check the name. Only a writable mount with bucket= makes one");
}

}  // namespace

Result<RemoteStore::Findings> RemoteStore::check_access(const StoreOptions& options,
                                                        const Clock& clock, const Logger& logger) {
  S3Client client(options.client, clock, logger);
  Findings findings{XLFS_TRY(check_bucket(client, options))};
  // A group may have MinIO sites too. One that does not answer now is taken to be like the others.
  const Logger silent(Logger::Level::kOff);
  for (size_t i = 0; client.takes_patches() && i < options.client.endpoints.size(); ++i) {
    ClientOptions one = options.client;
    one.endpoints = {one.endpoints[i]};
    S3Client asker(std::move(one), clock, silent);
    const auto space = ask_site_for_space(asker);
    if (!space) continue;
    findings.is_site = space->has_value();
    if (!findings.is_site) break;
  }
  return findings;
}

Result<std::unique_ptr<RemoteStore>> RemoteStore::open(StoreOptions options, StateDirectory& state,
                                                       ClientCache& cache, const Clock& clock,
                                                       const Logger& logger) {
  auto staged = XLFS_TRY(StagedParts::open(state.drive()));
  EndpointStore::Ingredients given{
      std::move(options), state, std::move(staged), cache, clock, logger};
  keep_reserve(state.drive());
  std::optional<DirectoryMove> open_move = XLFS_TRY(SiteMover::read_open_move(state.drive()));
  if (given.options.is_site) return make_site_store(std::move(given), std::move(open_move));
  if (open_move) {
    return Error(ErrorCode::kUnsupported, state.path(), " holds the rename of a directory that ",
                 "only an xlfs site can finish; mount with the URLs of xlfs sites alone");
  }
  return make_plain_store(std::move(given));
}

}  // namespace xlfs::remote

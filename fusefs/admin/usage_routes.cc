#include "fusefs/admin/usage_routes.h"

#include "engine/api/bucket_settings.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs::usage_routes {
namespace {

constexpr size_t kMaxQuotasPerBucket = 10000;
constexpr auto kSettlePatience = 5s;

struct Holding {
  UsageAmount amount;
  // The part of the history that snapshots keep.
  int64_t snapshot_bytes = 0;
};

Json describe(const Holding& holding) {
  const UsageAmount& amount = holding.amount;
  return {{"files", amount.files},
          {"directories", amount.directories},
          {"current_bytes", amount.bytes},
          {"history_bytes", amount.history_bytes - holding.snapshot_bytes},
          {"snapshot_bytes", holding.snapshot_bytes}};
}

// Gives the store path of the directory that the parameter "path" names. It may be gone by now.
Result<std::string> directory_of(const SiteParts& parts, const http::Request& request) {
  const KeyScope place = XLFS_TRY(locate(parts.volume, request));
  if (!place.bucket.empty()) XLFS_TRY(parts.store.bucket(place.bucket));
  if (place.is_prefix) return store_path_of(place);
  const auto file = parts.store.stat(place.bucket, place.key);
  if (file && !file->delete_marker)
    return Error(ErrorCode::kNotDirectory, request.parameter("path"), " is not a directory");
  return store_path_of(place) + '/';
}

Result<void> check_exists(const SiteParts& parts, const http::Request& request,
                          std::string_view directory) {
  const std::string_view key = key_of(directory);
  if (key.empty()) return {};
  if (XLFS_TRY(parts.store.child(bucket_of(directory), directory_above(key), last_segment_of(key)))
          .is_directory)
    return {};
  return Error(ErrorCode::kNotFound, "there is no directory ", request.parameter("path"));
}

Result<std::optional<uint64_t>> number_in(const http::Request& request, std::string_view name,
                                          uint64_t most) {
  if (!request.query.contains(name)) return std::nullopt;
  const auto number = parse_integer<uint64_t>(request.parameter(name));
  if (!number || *number > most) return invalid(name, " must be a number up to ", most);
  return number;
}

Result<QuotaScope> scope_of(const SiteParts& parts, const http::Request& request) {
  QuotaScope scope{XLFS_TRY(directory_of(parts, request))};
  if (scope.directory.empty())
    return invalid("a quota is kept with a bucket; name a bucket, or a directory in one");
  const auto user = XLFS_TRY(number_in(request, "user", kNoOwner - 1));
  const auto group = XLFS_TRY(number_in(request, "group", kNoOwner - 1));
  if (user && group) return invalid("a quota is for a user or for a group, not both");
  if (user || group) {
    scope.of = user ? QuotaScope::Of::kUser : QuotaScope::Of::kGroup;
    scope.id = static_cast<uint32_t>(user ? *user : *group);
  }
  return scope;
}

Json describe(const SiteParts& parts, const QuotaUse& quota) {
  const auto id_if = [&quota](QuotaScope::Of of) {
    return quota.scope.of == of ? Json(quota.scope.id) : Json();
  };
  const auto limit = [](std::optional<uint64_t> number) { return number ? Json(*number) : Json(); };
  return {{"path", shown_path(parts.config, quota.scope.directory)},
          {"user", id_if(QuotaScope::Of::kUser)},
          {"group", id_if(QuotaScope::Of::kGroup)},
          {"limit_bytes", limit(quota.limits.bytes)},
          {"used_bytes", quota.used.all_bytes()},
          {"history_bytes", quota.used.history_bytes},
          {"limit_files", limit(quota.limits.files)},
          {"used_files", quota.used.all_files()}};
}

// Quotas that cannot be read are replaced if `starts_afresh`.
Result<void> edit_quotas(const SiteParts& parts, std::string_view bucket, bool starts_afresh,
                         const std::function<Result<void>(Quotas&)>& edit) {
  XLFS_TRY(check_writable(parts));
  const std::lock_guard lock(parts.quota_edits);
  const BucketInfo info = XLFS_TRY(parts.store.bucket(bucket));
  Result<Quotas> read = decode_quotas(bucket, info.document(settings::kQuotas));
  Quotas quotas = read || !starts_afresh ? XLFS_TRY(read) : Quotas();
  XLFS_TRY(edit(quotas));
  XLFS_TRY(parts.store.commit(
      {.operations = {SetBucketSetting{info.name,
                                       std::string(settings::kQuotas),
                                       {encode_quotas(quotas), parts.clock.now()}}}}));
  return {};
}

}  // namespace

AdminReply usage(const SiteParts& parts, const http::Request& request, std::string_view) {
  const std::string_view by = request.parameter("by");
  if (request.query.contains("by") && by != "user" && by != "group" && by != "directory")
    return invalid("by is user, group or directory");
  // The figures are needed most when the drives are full, so this is not allowed to fail the call.
  std::ignore = cut(parts, request, steady_now() + kSettlePatience);
  const std::string directory = XLFS_TRY(directory_of(parts, request));
  std::set<uint64_t> snapshots;
  for (const Snapshots all = parts.store.snapshots(); const Snapshot& one : *all) {
    if (!one.is_deleted()) snapshots.insert(static_cast<uint64_t>(one.whole_since));
  }
  Holding total;
  std::map<std::pair<std::string, uint32_t>, Holding> shares;
  const bool is_whole = parts.store.usage().visit_rows(directory, [&](const UsageRow& row,
                                                                      const UsageAmount& amount) {
    const auto next = snapshots.upper_bound(row.written_after);
    const int64_t held =
        next != snapshots.end() && *next <= row.replaced_after ? amount.history_bytes : 0;
    const size_t below = row.directory.find('/', directory.size());
    Holding& share = shares[{
        by == "directory" ? row.directory.substr(0, below == std::string::npos ? below : below + 1)
                          : "",
        by == "user"    ? row.uid
        : by == "group" ? row.gid
                        : 0}];
    for (Holding* holding : {&total, &share}) {
      holding->amount.add(amount);
      holding->snapshot_bytes += held;
    }
  });
  if (!is_whole)
    return Error(
        ErrorCode::kBusy,
        "the usage is still being counted, as after an upgrade or a run of MinIO; try again later");
  if (shares.empty()) XLFS_TRY(check_exists(parts, request, directory));
  std::vector<std::pair<std::pair<std::string, uint32_t>, Holding>> rows(shares.begin(),
                                                                         shares.end());
  std::ranges::stable_sort(rows, std::greater<>(),
                           [](const auto& row) { return row.second.amount.all_bytes(); });
  Json listed = Json::array();
  for (const auto& [who, holding] : by.empty() ? decltype(rows)() : rows) {
    Json row = {{by, by == "directory"        ? Json(shown_path(parts.config, who.first))
                     : who.second == kNoOwner ? Json()
                                              : Json(who.second)}};
    row.update(describe(holding));
    listed.push_back(std::move(row));
  }
  return reply_with({{"path", shown_path(parts.config, directory)},
                     {"total", describe(total)},
                     {"by", or_null(by)},
                     {"rows", std::move(listed)}});
}

AdminReply list_quotas(const SiteParts& parts, const http::Request& request, std::string_view) {
  std::ignore = cut(parts, request, steady_now() + kSettlePatience);
  const std::string directory = XLFS_TRY(directory_of(parts, request));
  Json listed = Json::array();
  for (const QuotaUse& quota :
       parts.store.usage().quotas_below(directory.substr(0, directory.find('/') + 1))) {
    if (quota.scope.directory.starts_with(directory) ||
        directory.starts_with(quota.scope.directory))
      listed.push_back(describe(parts, quota));
  }
  return reply_with({{"quotas", std::move(listed)}});
}

AdminReply set_quota(const SiteParts& parts, const http::Request& request, std::string_view) {
  std::ignore = cut(parts, request, steady_now() + kSettlePatience);
  const QuotaScope scope = XLFS_TRY(scope_of(parts, request));
  const auto bytes = XLFS_TRY(number_in(request, "size", INT64_MAX - 1));
  const auto files = XLFS_TRY(number_in(request, "files", INT64_MAX - 1));
  if (!bytes && !files) return invalid("give size or files, or both");
  const std::string_view bucket = bucket_of(scope.directory);
  XLFS_TRY(check_exists(parts, request, scope.directory));
  XLFS_TRY(edit_quotas(parts, bucket, true, [&](Quotas& quotas) -> Result<void> {
    QuotaLimits& limits = quotas[scope];
    if (bytes) limits.bytes = bytes;
    if (files) limits.files = files;
    if (quotas.size() <= kMaxQuotasPerBucket) return {};
    return Error(ErrorCode::kTooLarge, "a bucket may have ", kMaxQuotasPerBucket, " quotas");
  }));
  for (const QuotaUse& quota : parts.store.usage().quotas_below(scope.directory)) {
    if (quota.scope == scope) return reply_with(describe(parts, quota));
  }
  return Error(ErrorCode::kBusy,
               "a peer has changed the bucket's quotas at the same time; try again");
}

AdminReply remove_quota(const SiteParts& parts, const http::Request& request, std::string_view) {
  const QuotaScope scope = XLFS_TRY(scope_of(parts, request));
  XLFS_TRY(
      edit_quotas(parts, bucket_of(scope.directory), false, [&](Quotas& quotas) -> Result<void> {
        if (quotas.erase(scope) > 0) return {};
        return Error(ErrorCode::kNotFound, "there is no such quota; see `xlfs quota list`");
      }));
  return reply_with();
}

std::vector<std::string> warnings(const SiteParts& parts) {
  std::vector<std::string> lines;
  const auto buckets = parts.store.buckets();
  for (const BucketInfo& bucket : buckets ? *buckets : std::vector<BucketInfo>()) {
    if (const auto quotas = decode_quotas(bucket.name, bucket.document(settings::kQuotas)); !quotas)
      lines.push_back(concat(quotas.error().message, ", so none is in force; set them again"));
  }
  return lines;
}

}  // namespace xlfs::usage_routes

#include "engine/api/usage.h"

#include "engine/base/codec.h"
#include "engine/base/digest.h"

namespace xlfs {
namespace {

constexpr uint64_t kQuotasFormat = 1;

}  // namespace

void BucketUsage::add(const BucketUsage& other, int sign) {
  for (const auto field :
       {&BucketUsage::objects, &BucketUsage::current_bytes, &BucketUsage::versions,
        &BucketUsage::total_bytes, &BucketUsage::delete_markers})
    this->*field += other.*field * static_cast<uint64_t>(sign);
}

BucketUsage Usage::total() const {
  BucketUsage sum;
  for (const auto& [name, bucket] : buckets) sum.add(bucket);
  return sum;
}

void UsageAmount::add(const UsageAmount& other, int sign) {
  for (const auto field : {&UsageAmount::files, &UsageAmount::directories, &UsageAmount::bytes,
                           &UsageAmount::history_bytes})
    this->*field = static_cast<int64_t>(this->*field + other.*field * static_cast<uint64_t>(sign));
}

// A bucket's own settings are JSON, so the bytes go into one string, in hex.
std::string encode_quotas(const Quotas& quotas) {
  if (quotas.empty()) return "";
  Encoder out;
  out.number(kQuotasFormat).number(quotas.size());
  for (const auto& [scope, limits] : quotas) {
    out.bytes(std::string_view(scope.directory).substr(scope.directory.find('/') + 1));
    out.number(static_cast<uint64_t>(scope.of)).number(scope.id);
    for (const auto& limit : {limits.bytes, limits.files}) out.number(limit ? *limit + 1 : 0);
  }
  return concat('"', to_hex(out.str()), '"');
}

Result<Quotas> decode_quotas(std::string_view bucket, std::string_view document) {
  if (document.empty()) return Quotas();
  const std::string bytes = from_hex(document.substr(1, document.size() - 2)).value_or("");
  Decoder in(bytes);
  if (in.number() != kQuotasFormat) in.fail();
  const auto limit = [&in] {
    const uint64_t number = in.up_to(INT64_MAX);
    return number == 0 ? std::nullopt : std::optional(number - 1);
  };
  Quotas quotas;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    QuotaScope scope{concat(bucket, '/', in.bytes()), in.up_to(QuotaScope::Of::kGroup),
                     static_cast<uint32_t>(in.up_to(UINT32_MAX))};
    if (!scope.directory.ends_with('/')) in.fail();
    quotas[std::move(scope)] = {limit(), limit()};
  }
  if (in.ok() && in.at_end()) return quotas;
  return Error(ErrorCode::kCorrupt, "the quotas of the bucket ", bucket,
               " are damaged, or of a newer format");
}

Result<void> QuotaUse::check_room(int64_t bytes, int64_t files) const {
  const auto check = [this](std::optional<uint64_t> limit, int64_t has, int64_t more,
                            const char* unit) -> Result<void> {
    if (!limit || more <= 0 || std::cmp_less_equal(has + more, *limit)) return {};
    return Error(
        ErrorCode::kOverQuota, "the quota of ",
        scope.of == QuotaScope::Of::kAll
            ? ""
            : concat(scope.of == QuotaScope::Of::kUser ? "user " : "group ", scope.id, " in "),
        scope.directory, " is ", *limit, unit, ", and ", has, " are used; see `xlfs quota list`");
  };
  XLFS_TRY(check(limits.bytes, used.all_bytes(), bytes, " bytes, old versions included"));
  return check(limits.files, used.all_files(), files, " files");
}

}  // namespace xlfs

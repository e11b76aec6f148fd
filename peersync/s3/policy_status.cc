#include "engine/api/bucket_settings.h"
#include "peersync/http/syntax.h"
#include "peersync/iam/policy.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/routes.h"

// GetBucketPolicyStatus. As on Amazon S3, a policy is public if it allows anything to everybody,
// whatever it denies elsewhere.
namespace xlfs::s3 {
namespace {

// A network that is wider than this is not one organisation's.
constexpr int kWidestIpv4Bits = 8;
constexpr int kWidestIpv6Bits = 32;

bool is_narrow_network(std::string_view network) {
  const auto [address, bits] = http::split_once(network, '/');
  return bits.empty() || parse_integer<int>(bits).value_or(0) >=
                             (contains(address, ':') ? kWidestIpv6Bits : kWidestIpv4Bits);
}

// Whether the condition holds only for callers that it names.
bool names_callers(const iam::Condition& condition) {
  if (condition.key == "aws:SourceIp")
    return condition.name == "IpAddress" &&
           std::ranges::all_of(condition.values, is_narrow_network);
  const auto is_fixed = [](const std::string& value) {
    return !value.empty() && value.find_first_of("*?$") == value.npos;
  };
  return (condition.key == "aws:userid" || condition.key == "aws:username") &&
         (condition.name == "StringEquals" || condition.name == "StringLike") &&
         std::ranges::all_of(condition.values, is_fixed);
}

bool is_public(const iam::Statement& statement) {
  const auto is_wide = [](const std::string& pattern) { return contains(pattern, '*'); };
  return statement.allows &&
         (statement.principals.inverted ||
          std::ranges::any_of(statement.principals.patterns, is_wide)) &&
         std::ranges::none_of(statement.conditions, names_callers);
}

}  // namespace

Reply get_policy_status(Context& context, Call& call) {
  const BucketInfo bucket = XLFS_TRY(context.store.bucket(call.bucket));
  const auto policy = iam::compile_policy(bucket.document(settings::kPolicy));
  return XmlWriter("PolicyStatus")
      .flag("IsPublic", policy && std::ranges::any_of(policy->statements, is_public))
      .response();
}

}  // namespace xlfs::s3

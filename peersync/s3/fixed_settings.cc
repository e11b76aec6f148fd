#include "engine/meta/replication_marks.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/request_fields.h"

// The settings that clients ask about but that cannot be changed here.
namespace xlfs::s3 {
namespace {

constexpr ApiCode kNoWebsite{"NoSuchWebsiteConfiguration", 404, ErrorCode::kNotFound};
constexpr ApiCode kNoRules{"ReplicationConfigurationNotFoundError", 404, ErrorCode::kNotFound};
constexpr ApiCode kRulesAreFixed{"XMinioReplicationDenyEdit"};

Result<void> need_target(Context& context, const Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  if (!call.key.empty()) XLFS_TRY(requested_version(context, call));
  return {};
}

// Whether a grant is the one that get_acl() shows.
bool is_owners(const XmlElement& grant, std::string_view owner) {
  const XmlElement* grantee = grant.find("Grantee");
  return grant.text_of("Permission") == "FULL_CONTROL" && grantee != nullptr &&
         grantee->text_of("URI").empty() && grantee->text_of("EmailAddress").empty() &&
         (grantee->text_of("ID").empty() || grantee->text_of("ID") == owner);
}

}  // namespace

std::string replication_rules(std::span<const Uuid> peers, std::string_view bucket) {
  XmlWriter xml("ReplicationConfiguration");
  uint64_t priority = 0;
  for (const Uuid& peer : peers) {
    xml.open("Rule").add("ID", "site-repl-" + peer.str()).add("Status", "Enabled");
    xml.number("Priority", priority += 10);
    for (const char* option :
         {"DeleteMarkerReplication", "DeleteReplication", "ExistingObjectReplication"}) {
      xml.open(option).add("Status", "Enabled").close();
    }
    xml.open("Destination").add("Bucket", marks::arn(peer, bucket)).close();
    xml.open("SourceSelectionCriteria").open("ReplicaModifications").add("Status", "Enabled");
    xml.close().close().open("Filter").add("Prefix", "").close().close();
  }
  return xml.add("Role", "").finish();
}

Reply get_replication(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  const std::vector<Uuid> peers = context.store.peers();
  if (peers.empty()) return api_error(kNoRules, "this site has no peer");
  return xml_response(replication_rules(peers, call.bucket));
}

Reply change_replication(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  return api_error(kRulesAreFixed,
                   "buckets have no replication rules of their own; whole sites replicate, through "
                   "'xlfs peer' or 'mc admin replicate'");
}

Reply get_acl(Context& context, Call& call) {
  XLFS_TRY(need_target(context, call));
  return xml_response(
      "<AccessControlPolicy><Owner><ID></ID><DisplayName></DisplayName></Owner><AccessControlList>"
      "<Grant><Grantee xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" "
      "xsi:type=\"CanonicalUser\"><Type>CanonicalUser</Type></Grantee>"
      "<Permission>FULL_CONTROL</Permission></Grant></AccessControlList></AccessControlPolicy>");
}

// check_headers() has refused any canned ACL that is not private.
Reply put_acl(Context& context, Call& call) {
  XLFS_TRY(need_target(context, call));
  if (call.body.empty() && call.request.headers.has("x-amz-acl")) return http::Response{};
  const XmlElement policy = XLFS_TRY(parse_xml(call.body, "AccessControlPolicy"));
  const XmlElement* grants = policy.find("AccessControlList");
  if (grants == nullptr || grants->children.size() != 1 ||
      !is_owners(grants->children.front(), context.store.deployment_id().str())) {
    return not_implemented("an ACL other than private; use a bucket policy");
  }
  return http::Response{};
}

Reply get_fixed_setting(Context& context, Call& call) {
  XLFS_TRY(context.store.bucket(call.bucket));
  const auto asks = [&call](const char* name) { return call.request.query.contains(name); };
  if (asks("website")) return api_error(kNoWebsite, "the bucket is not a web site");
  if (asks("logging")) return XmlWriter("BucketLoggingStatus").response();
  if (asks("accelerate")) return XmlWriter("AccelerateConfiguration").response();
  return XmlWriter("RequestPaymentConfiguration").add("Payer", "BucketOwner").response();
}

}  // namespace xlfs::s3

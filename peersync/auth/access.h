#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/base/clock.h"
#include "engine/base/result.h"
#include "peersync/auth/credentials.h"
#include "peersync/http/message.h"

// Who a caller is, and what the caller may do. authenticate() turns a request's signature into a
// Caller, and Identities::authorize() checks an Access against that caller. Fixed rules decide for
// root, for peers and for the local administrator. For accounts and anonymous callers, the policies
// in the Directory decide. Whatever is not allowed is denied.
//
// Authenticating a request does not verify its body. Payload does that as the body is read.
namespace xlfs {

// The account under which MinIO sites and the rest of their group call each other.
constexpr std::string_view kReplicatorAccount = "site-replicator-0";
// Where MinIO's API seals a body with the caller's secret key, this is the key for a request that
// is inside a sealed call already.
constexpr std::string_view kSealedCallPassword = "in a sealed call";

// The policies that bind one access key.
struct Rights;

struct Caller {
  // kLocalAdmin is root or the daemon's own user, on the Unix socket. kAccount is a user, a
  // service account, or temporary credentials, even those of root.
  enum class Kind { kAnonymous, kRoot, kReplicator, kLocalAdmin, kAccount };

  Kind kind = Kind::kAnonymous;
  // What the request was signed with, which is also the password of sealed admin bodies.
  Credentials credentials;
  // The user who owns the key. For a service account, this is its parent.
  std::string user;
  // Null unless the caller is a kAccount.
  std::shared_ptr<const Rights> rights;
  // What the caller's tokens are signed with (tokens.h). Empty if it may have none.
  std::string token_secret;
  // When the credentials stop working, if they ever do.
  std::optional<Timestamp> expires;
  // Only temporary credentials have these: the access key that they were made from, and the
  // policies that limit them to less than its rights.
  std::string parent_key;
  std::vector<std::string> session_policies;

  bool is_temporary() const { return !parent_key.empty(); }
  // The access key that an administrator knows the caller by.
  const std::string& lasting_key() const {
    return is_temporary() ? parent_key : credentials.access_key;
  }
};

// The actions that are not S3's own. Any other of MinIO's, such as "admin:Heal", works too.
namespace actions {
constexpr std::string_view kProbeHealth = "xlfs:ProbeHealth";
constexpr std::string_view kLearnOfMissingRoute = "xlfs:LearnOfMissingRoute";
// As a route's action: the handler calls Call::authorize or Call::may itself, before it changes or
// reveals anything. An anonymous caller gets that far only in a bucket that has a policy.
constexpr std::string_view kHandlerDecides = "xlfs:HandlerDecides";
// Covers the admin calls for which MinIO has no action. "admin:*" grants it.
constexpr std::string_view kAdminister = "admin:XlfsAdminister";
constexpr std::string_view kServerInfo = "admin:ServerInfo";
constexpr std::string_view kAddSites = "admin:SiteReplicationAdd";
constexpr std::string_view kRemoveSites = "admin:SiteReplicationRemove";
constexpr std::string_view kResyncSite = "admin:SiteReplicationResync";
constexpr std::string_view kSiteInfo = "admin:SiteReplicationInfo";
constexpr std::string_view kSiteOperation = "admin:SiteReplicationOperation";
// Only a peer may take this action, whatever a policy says.
constexpr std::string_view kReplicate = "s3:ReplicateObject";
}  // namespace actions

// Values by condition key, such as "s3tables:namespace" or "s3:RequestObjectTag/colour".
using Conditions = std::map<std::string, std::vector<std::string>, std::less<>>;

// Something that a caller wants to do.
struct Access {
  std::string_view action;
  std::string_view bucket;
  std::string_view key;
  // If set, an action on an object is judged as its form for versions, such as s3:GetObjectVersion.
  std::string_view version_id;
  // If set, it replaces `bucket` and `key`. An example is "arn:aws:s3tables:::bucket/W/table/UUID".
  std::string arn;
  // Condition values besides those from the request's headers and query and the object's tags.
  Conditions conditions;
};

// Users, service accounts and policies. Thread-safe.
class Directory {
 public:
  enum class Verdict { kUnmentioned, kAllowed, kDenied };

  virtual ~Directory() = default;
  // Nothing for a key that is unknown, disabled or expired.
  virtual std::optional<Caller> find(std::string_view access_key) const = 0;
  // The rights of temporary credentials that are made from `parent`, which is root or an account.
  virtual std::shared_ptr<const Rights> limit(const Caller& parent,
                                              std::span<const std::string> policies) const = 0;
  // Only accounts and anonymous callers are judged here.
  virtual Verdict judge(const Caller& caller, const Access& access,
                        const http::Request& request) const = 0;
  virtual bool has_policy(std::string_view bucket) const = 0;
};

// The access keys of a site, and who may do what. Thread-safe.
class Identities {
 public:
  explicit Identities(std::optional<Credentials> root) : root_(std::move(root)) {}

  const std::optional<Credentials>& root() const { return root_; }
  // Call this before any request. The directory must outlive all requests.
  void set_directory(const Directory& directory) { directory_ = &directory; }
  // An empty secret turns kReplicatorAccount off.
  void set_replicator_secret(std::string secret);
  std::optional<Caller> find(std::string_view access_key) const;
  // The caller that temporary credentials stand for. Each of the policies must allow what it does.
  Caller temporary(Caller parent, Credentials credentials, std::vector<std::string> policies) const;
  // Call both before any request. kReplicatorAccount is also off unless a peer may be a MinIO site.
  void set_minio_probe(std::function<bool()> may_have_minio_peer) {
    may_have_minio_peer_ = std::move(may_have_minio_peer);
  }
  void set_passive_probe(std::function<bool()> is_passive) { is_passive_ = std::move(is_passive); }
  bool is_passive() const { return is_passive_ && is_passive_(); }

  Directory::Verdict judge(const Caller& caller, const Access& access,
                           const http::Request& request) const;
  // Also checks that the bucket and key are ones that a client may name.
  Result<void> authorize(const Caller& caller, const Access& access,
                         const http::Request& request) const;

 private:
  const std::optional<Credentials> root_;
  const Directory* directory_ = nullptr;
  std::function<bool()> may_have_minio_peer_;
  std::function<bool()> is_passive_;
  mutable std::mutex mutex_;
  std::string replicator_secret_;
};

}  // namespace xlfs

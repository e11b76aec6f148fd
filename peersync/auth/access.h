#pragma once

#include <mutex>
#include <optional>
#include <string_view>

#include "engine/base/result.h"
#include "peersync/auth/credentials.h"

namespace xlfs {

// The account under which the sites of a group call each other.
constexpr std::string_view kReplicatorAccount = "site-replicator-0";

struct Caller {
  // kLocalAdmin is root or the daemon's own user, on the Unix socket.
  enum class Kind { kAnonymous, kRoot, kReplicator, kLocalAdmin };

  Kind kind = Kind::kAnonymous;
  // What the request was signed with, which is also the password of sealed admin bodies.
  Credentials credentials;
};

// The actions that are not S3's own.
namespace actions {
constexpr std::string_view kProbeHealth = "xlfs:ProbeHealth";
constexpr std::string_view kLearnOfMissingRoute = "xlfs:LearnOfMissingRoute";
constexpr std::string_view kAdminister = "xlfs:Administer";
constexpr std::string_view kServerInfo = "admin:ServerInfo";
constexpr std::string_view kAddSites = "admin:SiteReplicationAdd";
constexpr std::string_view kSiteInfo = "admin:SiteReplicationInfo";
constexpr std::string_view kSiteOperation = "admin:SiteReplicationOperation";
constexpr std::string_view kReplicate = "s3:ReplicateObject";
}  // namespace actions

// Who may do what. Everything that it does not allow is denied.
Result<void> authorize(const Caller& caller, std::string_view action, std::string_view bucket = {},
                       std::string_view key = {});

// The access keys of a site. Thread-safe.
class Identities {
 public:
  explicit Identities(std::optional<Credentials> root) : root_(std::move(root)) {}

  const std::optional<Credentials>& root() const { return root_; }
  // An empty secret turns the account off.
  void set_replicator_secret(std::string secret);
  std::optional<Caller> find(std::string_view access_key) const;

 private:
  const std::optional<Credentials> root_;
  mutable std::mutex mutex_;
  std::string replicator_secret_;
};

}  // namespace xlfs

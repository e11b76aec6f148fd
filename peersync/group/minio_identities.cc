#include "peersync/group/minio_identities.h"

#include <algorithm>
#include <array>
#include <set>

#include "engine/base/time_format.h"
#include "peersync/group/documents.h"
#include "peersync/group/minio_clock.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/protocol/json.h"

namespace xlfs {
namespace {

using iam::Kind;
using iam::Record;
using iam::Subject;
namespace field = iam::field;

constexpr int kStateFormat = 1;

std::string state_name(const Uuid& peer) {
  return "identities-sent-" + peer.str();
}

// One subject's changes on their way to MinIO.
class Delivery {
 public:
  // MinIO has the subject up to the sequence `sent`. The changes are sent with the date `dated`.
  Delivery(PeerClient& peer, const Subject& subject, const Record& record, uint64_t sent,
           Timestamp dated)
      : peer_(peer),
        subject_(subject),
        record_(record),
        sent_(sent),
        dated_(format_rfc3339(dated)) {}

  Result<void> run() {
    const bool any = std::ranges::any_of(record_.fields,
                                         [this](const auto& entry) { return is_new(entry.first); });
    // MinIO keeps root's service accounts to one site.
    if (!any || record_.has(field::kOfRoot) || !record_.fields.contains(field::kMain)) return {};
    theirs_ = XLFS_TRY(look_up(subject_));
    // Send nothing if both sites lack the subject, or if a new detail would undo MinIO's removal.
    if (theirs_.is_null() && (!record_.exists() || !is_new(field::kMain))) return {};
    if (!record_.exists() && !is_new(field::kMain)) return {};
    const bool has_secret = subject_.kind == Kind::kUser
                                ? is_new(field::kMain)
                                : subject_.kind == Kind::kServiceAccount &&
                                      (is_new(field::kMain) || is_new(field::kSecret));
    if (has_secret && record_.exists() && !peer_.is_confidential()) {
      return Error(ErrorCode::kNotPermitted,
                   "its secret key would reach MinIO in clear; give that peer an https URL");
    }
    switch (subject_.kind) {
      case Kind::kPolicy:
        return send_policy();
      case Kind::kUser:
        return send_user();
      case Kind::kGroup:
        return send_group();
      case Kind::kServiceAccount:
        return send_account();
    }
    return {};
  }

 private:
  // Whether a field is to be sent. MinIO's own changes go back to it only in a first copy.
  bool is_new(std::string_view name) const {
    const auto found = record_.fields.find(name);
    return found != record_.fields.end() && found->second.sequence > sent_ &&
           (sent_ == 0 || !found->second.by_minio);
  }

  // Null if MinIO has no such subject.
  Result<Json> look_up(const Subject& subject) {
    constexpr std::array kRoutes = {"info-canned-policy", "user-info", "group",
                                    "info-service-account"};
    constexpr std::array kParameters = {"name", "accessKey", "group", "accessKey"};
    const auto kind = static_cast<size_t>(subject.kind);
    const auto reply = XLFS_TRY(peer_.send({.path = concat(kAdminPrefix, kRoutes.at(kind)),
                                            .query = {{kParameters.at(kind), subject.name}}}));
    if (reply.status == 404) return Json();
    if (!reply.ok()) return error_from_reply(reply);
    return subject.kind == Kind::kServiceAccount ? Json::object() : parse_json(reply.body);
  }

  // MinIO always applies an undated item.
  Result<void> send(const char* type, Json item, bool dated = true) {
    item["type"] = type;
    item["updatedAt"] = dated ? dated_ : kZeroTime;
    XLFS_TRY(peer_.call(site_request("PUT", "peer/iam-item", dump_json(item))));
    return {};
  }

  // Gives MinIO's list, with this site's additions and removals applied.
  std::set<std::string> merged(const std::vector<std::string>& theirs,
                               std::string_view prefix) const {
    std::set<std::string> names(theirs.begin(), theirs.end());
    for (const auto& [name, its] : record_.fields) {
      if (!name.starts_with(prefix) || !is_new(name)) continue;
      if (its.value.empty()) {
        names.erase(name.substr(prefix.size()));
      } else {
        names.insert(name.substr(prefix.size()));
      }
    }
    return names;
  }

  Result<void> send_mapping(const char* their_field) {
    const std::vector<std::string> theirs = iam::split_names(text_at(theirs_, their_field));
    const std::set<std::string> names = merged(theirs, field::kAttached);
    if (names == std::set(theirs.begin(), theirs.end())) return {};
    const Json mapping = {{"userOrGroup", subject_.name},
                          {"userType", 0},
                          {"isGroup", subject_.kind == Kind::kGroup},
                          {"policy", iam::join_names({names.begin(), names.end()})}};
    return send("policy-mapping", {{"policyMapping", mapping}}, false);
  }

  Result<void> send_policy() {
    const std::string document = iam::value_for_minio(subject_.kind, record_, field::kMain);
    if (document == iam::canonical_policy(dump_json(theirs_))) return {};
    Json item = {{"name", subject_.name}, {"policy", json_or_null(document)}};
    // MinIO cannot remove a built-in policy, but it can be given its first text again.
    if (const auto built_in = iam::built_in_policies(iam::Edition::kMinio);
        document.empty() && built_in.contains(subject_.name)) {
      item["policy"] = json_or_null(built_in.at(subject_.name));
    }
    return send("policy", std::move(item));
  }

  const char* status() const {
    const bool disabled = is_new(field::kDisabled) || theirs_.is_null()
                              ? record_.has(field::kDisabled)
                              : text_at(theirs_, "status") == "disabled";
    return disabled ? "disabled" : "enabled";
  }

  Result<void> send_user() {
    Json user = {{"accessKey", subject_.name}, {"isDeleteReq", !record_.exists()}};
    if (!record_.exists()) return send("iam-user", {{"iamUser", user}});
    if (is_new(field::kMain) || is_new(field::kDisabled)) {
      user["userReq"] = {{"secretKey", is_new(field::kMain) ? record_.get(field::kMain) : ""},
                         {"status", status()}};
      XLFS_TRY(send("iam-user", {{"iamUser", user}}));
    }
    return send_mapping("policyName");
  }

  Result<void> update_group(const std::vector<std::string>& members, bool removes,
                            const char* new_status = "") {
    const Json update = {{"group", subject_.name},
                         {"members", members},
                         {"groupStatus", new_status},
                         {"isRemove", removes}};
    return send("group-info", {{"groupInfo", {{"updateReq", update}}}}, false);
  }

  Result<void> send_group() {
    std::vector<std::string> leaving = texts_at(theirs_, "members");
    std::vector<std::string> joining;
    if (record_.exists()) {
      for (const std::string& name : merged(leaving, field::kMember)) {
        if (std::erase(leaving, name) == 0 && !XLFS_TRY(look_up({Kind::kUser, name})).is_null())
          joining.push_back(name);
      }
    }
    if (!leaving.empty()) XLFS_TRY(update_group(leaving, true));
    if (!record_.exists()) return update_group({}, true);
    if (!joining.empty() || theirs_.is_null()) XLFS_TRY(update_group(joining, false));
    if (text_at(theirs_, "status") != status()) XLFS_TRY(update_group({}, false, status()));
    return send_mapping("policy");
  }

  Result<void> send_account() {
    const auto change = [this](const char* verb, const Json& body, bool dated) {
      return send("service-account", {{"serviceAccountChange", {{verb, body}}}}, dated);
    };
    Json account = {{"accessKey", subject_.name}};
    // An account that was made again under its name may have a new parent, which no update can set.
    const bool is_remade = !theirs_.is_null() && is_new(field::kMain) && sent_ > 0;
    if (!record_.exists() || is_remade) XLFS_TRY(change("crSvcAccDelete", account, !is_remade));
    if (!record_.exists()) return {};
    const bool is_made = theirs_.is_null() || is_remade;
    const auto add = [&](const char* name, std::string_view from) {
      if (record_.has(from) && (is_made || is_new(from))) account[name] = record_.get(from);
    };
    add("secretKey", field::kSecret);
    add("name", field::kName);
    add("description", field::kDescription);
    add("expiration", field::kExpires);
    if (record_.has(field::kSessionPolicy))
      account["sessionPolicy"] =
          json_or_null(iam::value_for_minio(subject_.kind, record_, field::kSessionPolicy));
    if (is_made) {
      Json creation = account;
      creation["parent"] = record_.get(field::kMain);
      XLFS_TRY(change("crSvcAccCreate", creation, false));
      // MinIO makes every account enabled.
      if (!record_.has(field::kDisabled)) return {};
    }
    if (is_made || is_new(field::kDisabled))
      account["status"] = record_.has(field::kDisabled) ? "off" : "on";
    if (!is_made && is_new(field::kExpires) && !record_.has(field::kExpires))
      account["expiration"] = format_rfc3339({});
    if (is_new(field::kSessionPolicy) && !record_.has(field::kSessionPolicy))
      account["sessionPolicy"] = Json::object();
    return change("crSvcAccUpdate", account, !is_made);
  }

  PeerClient& peer_;
  const Subject& subject_;
  const Record& record_;
  const uint64_t sent_;
  const std::string dated_;
  Json theirs_;
};

// A policy can be removed only once nothing has it attached.
std::vector<const iam::Records::value_type*> in_delivery_order(const iam::Records& records) {
  std::vector<const iam::Records::value_type*> order;
  for (const auto& entry : records) order.push_back(&entry);
  std::stable_partition(order.begin(), order.end(), [](const auto* entry) {
    return entry->first.kind != Kind::kPolicy || entry->second.exists();
  });
  return order;
}

}  // namespace

Result<void> MinioIdentitySender::send(PeerClient& peer) {
  // Never 0, so that even a first copy of nothing counts as made.
  const uint64_t reached = std::max<uint64_t>(registry_.committed_sequence(), 1);
  const auto stored = store_.load_state(state_name(peer.peer()));
  if (!stored && !stored.is(ErrorCode::kNotFound)) return stored.error();
  const Json state = stored ? json_or_null(*stored) : Json();
  const uint64_t sent =
      member_at(state, "version") == kStateFormat ? count_at(state, "sequence") : 0;
  if (reached <= sent) return {};
  std::map<Subject, uint64_t> ahead;
  if (const std::lock_guard lock(mutex_); state.contains("delivered")) ahead = ahead_[peer.peer()];

  const http::ClientRequest greeting = site_request("GET", "metainfo");
  const Timestamp minio_now = time_after_reply(XLFS_TRY(peer.call(greeting)), registry_.now());
  const Timestamp now = registry_.now();
  const iam::Records changed = registry_.read()->changed_after(sent);
  Result<void> outcome;
  for (const auto* entry : in_delivery_order(changed)) {
    const auto& [subject, record] = *entry;
    const Timestamp dated =
        date_for_minio(record.stamp_of(""), now, minio_now, time_at(state, "delivered"));
    const auto delivered =
        Delivery(peer, subject, record, std::max(sent, ahead[subject]), dated).run();
    if (delivered) {
      ahead[subject] = record.sequence();
      continue;
    }
    if (outcome)
      outcome = Error(delivered.error().code, "the ", iam::word_for(subject.kind), ' ',
                      subject.name, ": ", delivered.error().message);
    if (delivered.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut)) break;
  }
  {
    const std::lock_guard lock(mutex_);
    if (outcome) ahead.clear();
    ahead_[peer.peer()] = std::move(ahead);
  }
  const Timestamp delivered_at = minio_now + (registry_.now() - now);
  XLFS_TRY(store_.save_state(state_name(peer.peer()),
                             dump_json({{"version", kStateFormat},
                                        {"sequence", outcome ? reached : sent},
                                        {"delivered", format_rfc3339(delivered_at)}})));
  return outcome;
}

Result<void> forget_minio_deliveries(LocalStore& store, const Uuid& peer) {
  if (store.load_state(state_name(peer)).is(ErrorCode::kNotFound)) return {};
  return store.save_state(state_name(peer), dump_json({{"version", kStateFormat}}));
}

}  // namespace xlfs

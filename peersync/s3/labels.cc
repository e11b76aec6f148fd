#include "peersync/s3/labels.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "peersync/protocol/tags.h"
#include "peersync/protocol/xml.h"
#include "peersync/replication/wire/version_edits.h"
#include "peersync/s3/proxy.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

using edits::kHold;
using edits::kLabels;
using edits::kRetention;
using edits::kTags;
using edits::Label;

constexpr ApiCode kNoLockOnVersion{"NoSuchObjectLockConfiguration"};
constexpr std::chrono::nanoseconds kTick(1);

// Gives the epoch for a label that was never changed.
Timestamp change_time(std::string_view text) {
  return std::max(parse_rfc3339(text).value_or(Timestamp()), Timestamp());
}

Metadata with_tags(const Tags& tags) {
  if (tags.empty()) return {};
  return {{std::string(keys::kTagging), format_tag_header(tags)}};
}

Result<void> need_object_lock(Context& context, const Call& call) {
  if (!XLFS_TRY(context.store.bucket(call.bucket)).object_lock) {
    return api_error(ApiCode::kInvalidRequest, "the bucket was not made with object lock");
  }
  return {};
}

// A directory has one version, which the mount rewrites whenever a name in it changes.
Result<void> need_lockable_key(Context& context, const Call& call) {
  if (call.key.ends_with('/')) return not_implemented("a lock on a key that ends in '/'");
  return need_object_lock(context, call);
}

// Gives nothing if `mode` and `until` are empty. For a peer, `now` is the earliest time, since the
// date may have passed on the way.
Result<std::optional<Retention>> parse_retention(std::string_view mode, std::string_view until,
                                                 Timestamp now, const ApiCode& refusal) {
  if (mode.empty() && until.empty()) return std::optional<Retention>();
  const auto known_mode = parse_retention_mode(mode);
  const auto date = parse_retain_until(until);
  if (!known_mode || !date) {
    return api_error(refusal,
                     "a retention needs a mode, GOVERNANCE or COMPLIANCE, and a date such as "
                     "2040-01-01T00:00:00Z");
  }
  if (*date <= now) return api_error(refusal, "a retention must end in the future");
  return std::optional(Retention{*known_mode, *date});
}

Result<bool> parse_hold(std::string_view status, const ApiCode& refusal) {
  const std::string word = to_lower(status);
  if (word != "on" && word != "off") return api_error(refusal, "a legal hold is ON or OFF");
  return word == "on";
}

Result<Metadata> labels_in_headers(Context& context, const Call& call) {
  const bool from_peer = is_replication(call);
  const bool keeps_sources_tags = !from_peer && call.request.headers.has(kCopySource) &&
                                  call.header(kTaggingDirective) != "REPLACE";
  const std::string_view tags = keeps_sources_tags ? "" : call.header(keys::kTagging);
  Metadata user;
  if (!from_peer) user = with_tags(XLFS_TRY(parse_tag_header(tags)));
  if (from_peer && !tags.empty()) user.emplace(keys::kTagging, tags);
  const Timestamp now = from_peer ? Timestamp::min() : context.clock.now();
  const auto retention = XLFS_TRY(parse_retention(
      call.header(keys::kLockMode), call.header(keys::kLockUntil), now, ApiCode::kInvalidRequest));
  if (retention) set_retention(user, retention);
  if (const std::string_view hold = call.header(keys::kLegalHold); !hold.empty()) {
    set_legal_hold(user, XLFS_TRY(parse_hold(hold, ApiCode::kInvalidRequest)));
  }
  return user;
}

Result<void> authorize_with(const Call& call, std::string_view action, Conditions conditions) {
  return call.authorize({.action = action,
                         .bucket = call.bucket,
                         .key = call.key,
                         .version_id = call.parameter("versionId"),
                         .conditions = std::move(conditions)});
}

// The error for a malformed body. Only a caller who is authorised learns of the fault.
Error refuse_body(const Call& call, std::string_view action, const Error& fault) {
  const auto allowed = authorize_with(call, action, {});
  return allowed ? fault : allowed.error();
}

Reply change_label(Context& context, const Call& call, const Label& label, const Metadata& wanted,
                   std::string_view event) {
  const auto id = XLFS_TRY(version_parameter(call));
  // Without the lease, the mount could settle a newer version that lacks the change.
  auto lease = XLFS_TRY(context.fence.lease({{call.bucket, call.key}}));
  auto found = context.store.stat(call.bucket, call.key, id);
  if (found && found->delete_marker && is_lock_key(label.keys[0])) {
    return api_error(ApiCode::kMethodNotAllowed, "a delete marker cannot be locked");
  }
  const ObjectVersion target = XLFS_TRY(live_version(std::move(found), call));
  UpdateVersion update{.bucket = call.bucket,
                       .key = key_holding(call.key, target),
                       .id = target.id,
                       .tell_peers = true};
  update.bypass_governance = bypasses_governance(call, call.key);
  update.precondition = [](const ObjectVersion& version) -> Result<void> {
    if (version.delete_marker || marks::is_hidden(version)) return no_such_key();
    return {};
  };
  update.edit = [&, now = context.clock.now()](ObjectVersion& version) {
    edits::assign(label, wanted, version.user);
    std::string& changed_at = version.system[std::string(label.timestamp_key)];
    const Timestamp last = std::min(change_time(changed_at), Timestamp::max() - kTick);
    changed_at = format_rfc3339(std::max(now, last + kTick));
  };
  const CommittedBatch batch = XLFS_TRY(commit_for(context, call, {std::move(update)}, event));
  lease.reset();
  if (batch.changes.at(0).kind == Change::Kind::kNothing) return no_such_key();
  http::Response response{.status = call.request.method == "DELETE" ? 204 : 200};
  return confirmed(context, call, batch.id, target.id, std::move(response));
}

}  // namespace

bool bypasses_governance(const Call& call, std::string_view key) {
  return to_lower(call.header("x-amz-bypass-governance-retention")) == "true" &&
         call.may("s3:BypassGovernanceRetention", call.bucket, key);
}

void hide_lock_headers(const Call& call, http::Headers& headers) {
  for (const auto& [label, action] :
       {std::pair(kRetention, "s3:GetObjectRetention"), {kHold, "s3:GetObjectLegalHold"}}) {
    if (!headers.has(label.keys[0]) || authorize_with(call, action, {})) continue;
    for (const std::string_view key : label.keys) headers.erase(key);
  }
}

Result<void> read_labels(Context& context, const Call& call, Metadata& user, Metadata& system) {
  Metadata labels = XLFS_TRY(labels_in_headers(context, call));
  if (is_replication(call)) {
    for (const Label& label : kLabels) {
      const Timestamp changed_at = change_time(call.header(label.timestamp_header));
      if (changed_at > Timestamp()) system.emplace(label.timestamp_key, format_rfc3339(changed_at));
    }
  } else {
    for (const auto& [key, action] : {std::pair(keys::kTagging, "s3:PutObjectTagging"),
                                      {keys::kLockMode, "s3:PutObjectRetention"},
                                      {keys::kLegalHold, "s3:PutObjectLegalHold"}}) {
      if (!labels.contains(key)) continue;
      XLFS_TRY(call.authorize(action, call.bucket, call.key));
      if (key != keys::kTagging) XLFS_TRY(need_lockable_key(context, call));
    }
  }
  user.merge(labels);
  return {};
}

Result<void> merge_labels(Context& context, const Call& call, const VersionId& id) {
  const Metadata sent = XLFS_TRY(labels_in_headers(context, call));
  // The peer has already checked that its client may bypass governance retention.
  UpdateVersion update{.bucket = call.bucket, .key = call.key, .id = id, .bypass_governance = true};
  update.edit = [&](ObjectVersion& version) {
    for (const Label& label : kLabels) {
      const Timestamp theirs = change_time(call.header(label.timestamp_header));
      // MinIO deletes tags without moving their time on, so a tie goes to the peer.
      if (theirs < change_time(value_of(version.system, label.timestamp_key))) continue;
      const bool is_dated = theirs > Timestamp();
      // A peer that sends neither a lock nor a time for it does not lift the lock.
      if (!is_dated && !sent.contains(label.keys[0]) && is_lock_key(label.keys[0])) continue;
      edits::assign(label, sent, version.user);
      if (is_dated) version.system[std::string(label.timestamp_key)] = format_rfc3339(theirs);
    }
  };
  const auto lease = XLFS_TRY(context.fence.lease({{call.bucket, call.key}}));
  XLFS_TRY(context.store.commit({Writer::kPeer, {std::move(update)}}));
  return {};
}

Reply get_tags(Context& context, Call& call) {
  const auto version = requested_version(context, call);
  if (!version) return proxy_tags(context, call, version.error());
  http::Response response = xml_response(format_tagging(tags_of(*version)));
  if (!version->id.is_nil()) response.headers.add(kVersionIdHeader, version->id.str());
  return response;
}

Reply put_tags(Context& context, Call& call) {
  constexpr std::string_view kAction = "s3:PutObjectTagging";
  const auto tags = parse_tagging(call.body, kMaxObjectTags);
  if (!tags) return refuse_body(call, kAction, tags.error());
  Conditions conditions;
  for (const auto& [key, value] : *tags) {
    conditions["s3:RequestObjectTagKeys"].push_back(key);
    conditions["s3:RequestObjectTag/" + key] = {value};
  }
  XLFS_TRY(authorize_with(call, kAction, std::move(conditions)));
  return change_label(context, call, kTags, with_tags(*tags), "PutTagging");
}

Reply delete_tags(Context& context, Call& call) {
  return change_label(context, call, kTags, {}, "DeleteTagging");
}

Reply get_retention(Context& context, Call& call) {
  XLFS_TRY(need_object_lock(context, call));
  const ObjectVersion version = XLFS_TRY(requested_version(context, call));
  const auto retention = retention_of(version.user);
  if (!retention) return api_error(kNoLockOnVersion, "the version has no retention");
  XmlWriter xml("Retention");
  xml.add("Mode", name_of(retention->mode));
  return xml.add("RetainUntilDate", value_of(version.user, keys::kLockUntil)).response();
}

Reply put_retention(Context& context, Call& call) {
  constexpr std::string_view kAction = "s3:PutObjectRetention";
  const auto xml = parse_xml(call.body, "Retention");
  const auto retention =
      xml ? parse_retention(trim(xml->text_of("Mode")), trim(xml->text_of("RetainUntilDate")),
                            context.clock.now(), ApiCode::kMalformedXml)
          : xml.error();
  if (!retention) return refuse_body(call, kAction, retention.error());
  Metadata wanted;
  set_retention(wanted, *retention);
  Conditions conditions;
  if (*retention) {
    conditions["s3:object-lock-mode"] = {std::string(name_of((*retention)->mode))};
    conditions["s3:object-lock-retain-until-date"] = {format_retain_until((*retention)->until)};
  }
  XLFS_TRY(authorize_with(call, kAction, std::move(conditions)));
  XLFS_TRY(need_lockable_key(context, call));
  return change_label(context, call, kRetention, wanted, "PutRetention");
}

Reply get_legal_hold(Context& context, Call& call) {
  XLFS_TRY(need_object_lock(context, call));
  const ObjectVersion version = XLFS_TRY(requested_version(context, call));
  if (value_of(version.user, keys::kLegalHold).empty()) {
    return api_error(kNoLockOnVersion, "the version has no legal hold");
  }
  XmlWriter xml("LegalHold");
  return xml.add("Status", has_legal_hold(version.user) ? "ON" : "OFF").response();
}

Reply put_legal_hold(Context& context, Call& call) {
  constexpr std::string_view kAction = "s3:PutObjectLegalHold";
  const auto xml = parse_xml(call.body, "LegalHold");
  const auto on =
      xml ? parse_hold(trim(xml->text_of("Status")), ApiCode::kMalformedXml) : xml.error();
  if (!on) return refuse_body(call, kAction, on.error());
  XLFS_TRY(authorize_with(call, kAction, {{"s3:object-lock-legal-hold", {*on ? "ON" : "OFF"}}}));
  XLFS_TRY(need_lockable_key(context, call));
  Metadata wanted;
  set_legal_hold(wanted, *on);
  return change_label(context, call, kHold, wanted, "PutLegalHold");
}

}  // namespace xlfs::s3

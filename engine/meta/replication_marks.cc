#include "engine/meta/replication_marks.h"

#include <algorithm>

#include "engine/base/time_format.h"

namespace xlfs::marks {
namespace {

std::string_view terms_key(const ObjectVersion& version) {
  return is_hidden(version) ? kPurgeStatus : kReplicationStatus;
}

}  // namespace

std::string arn(const Uuid& peer, std::string_view bucket) {
  return concat("arn:minio:replication::", peer.str(), ":", bucket);
}

Terms parse_terms(std::string_view text) {
  Terms terms;
  for (const std::string_view term : split(text, ';')) {
    const size_t equals = term.rfind('=');
    if (equals == std::string_view::npos || equals == 0) continue;
    terms[std::string(term.substr(0, equals))] = term.substr(equals + 1);
  }
  return terms;
}

std::string format_terms(const Terms& terms) {
  std::string text;
  for (const auto& [target, status] : terms) text += concat(target, "=", status, ";");
  return text;
}

std::string pending_terms(std::span<const Uuid> peers, std::string_view bucket) {
  Terms terms;
  for (const Uuid& peer : peers) terms[arn(peer, bucket)] = kPending;
  return format_terms(terms);
}

bool is_replica(const ObjectVersion& version) {
  return value_of(version.system, kReplicaStatus) == kReplica ||
         value_of(version.user, kUserStatus) == kReplica;
}

bool is_hidden(const Metadata& system) {
  return !value_of(system, kPurgeStatus).empty();
}

std::string status_for(const ObjectVersion& version, const Uuid& peer, std::string_view bucket) {
  const Terms terms = parse_terms(value_of(version.system, terms_key(version)));
  return std::string(value_of(terms, arn(peer, bucket)));
}

void set_status(ObjectVersion& version, const Uuid& peer, std::string_view bucket,
                std::string_view status, Timestamp now) {
  const std::string key(terms_key(version));
  Terms terms = parse_terms(value_of(version.system, key));
  terms[arn(peer, bucket)] = status;
  version.system[key] = format_terms(terms);
  if (is_hidden(version)) return;
  set_value(version.system, kReplicationTimestamp, format_rfc3339(now));
  if (!version.delete_marker && !is_replica(version)) {
    set_value(version.user, kUserStatus, overall_status(terms));
  }
}

std::string_view overall_status(const Terms& terms) {
  if (terms.empty()) return {};
  bool all_completed = true;
  for (const auto& [target, status] : terms) {
    if (status == kFailed || status == kDiscarded) return kFailed;
    all_completed = all_completed && status == kCompleted;
  }
  return all_completed ? kCompleted : kPending;
}

bool is_owed(const ObjectVersion& version, std::span<const Uuid> peers, std::string_view bucket) {
  return std::ranges::any_of(peers, [&](const Uuid& peer) {
    const std::string status = status_for(version, peer, bucket);
    return status == kPending || status == kFailed;
  });
}

void erase_all(Metadata& user, Metadata& system) {
  std::erase_if(user, [](const auto& field) { return field.first == kUserStatus; });
  std::erase_if(system, [](const auto& field) {
    const std::string& key = field.first;
    return key == kReplicationStatus || key == kReplicationTimestamp || key == kPurgeStatus ||
           key == kReplicaStatus || key == kReplicaTimestamp || key.starts_with(kResetPrefix);
  });
}

}  // namespace xlfs::marks

#pragma once

#include "engine/api/object.h"
#include "peersync/iam/policy.h"

// An identity is a set of fields, each with the stamp of its last change. Two sites merge theirs
// field by field, so disabling a user on one is not undone by attaching a policy on the other.
namespace xlfs::iam {

// A kind depends only on the kinds before it.
enum class Kind : uint8_t { kPolicy, kUser, kGroup, kServiceAccount };

struct Subject {
  Kind kind = Kind::kPolicy;
  std::string name;

  friend auto operator<=>(const Subject&, const Subject&) = default;
};

// These names are part of the stored format and of the protocol.
namespace field {
// Its value says that the subject exists: a policy's document, a user's secret key, a service
// account's parent, and kSet for a group.
constexpr std::string_view kMain = "main";
constexpr std::string_view kDisabled = "disabled";
// These two are followed by the name of an attached policy, or of a member of an IAM group.
constexpr std::string_view kAttached = "policy/";
constexpr std::string_view kMember = "member/";
// Only a policy has this field.
constexpr std::string_view kCreated = "created";
// Only a service account has these. With kOfRoot it belongs to root, whatever root's name is.
constexpr std::string_view kSecret = "secret";
constexpr std::string_view kOfRoot = "of-root";
constexpr std::string_view kSessionPolicy = "session-policy";
constexpr std::string_view kName = "name";
constexpr std::string_view kDescription = "description";
constexpr std::string_view kExpires = "expires";

// The value of a field that is a flag: it is either set or absent.
constexpr std::string_view kSet = "1";
}  // namespace field

struct Field {
  // Empty for a tombstone.
  std::string value;
  Timestamp stamp;
  // MinIO made the change, and tells its peers itself.
  bool by_minio = false;
  // Grows with each change that this site stores.
  uint64_t sequence = 0;

  // The field with the later stamp wins. If the stamps are equal, a removal wins.
  bool beats(const Field& other) const;
};

struct Record {
  std::map<std::string, Field, std::less<>> fields;
  // A policy's document or a service account's session policy, parsed. Not stored.
  std::shared_ptr<const Policy> policy;

  std::string_view get(std::string_view name) const;
  bool has(std::string_view name) const { return !get(name).empty(); }
  bool exists() const { return has(field::kMain); }
  bool was_removed() const { return !exists() && fields.contains(field::kMain); }
  // What follows `prefix` in the fields that are set.
  std::vector<std::string> names(std::string_view prefix) const;
  // The values of the fields that are set.
  Metadata values() const;
  // The newest stamp among the fields that start with `prefix`, or among those that do not.
  Timestamp stamp_of(std::string_view prefix) const;
  Timestamp stamp_besides(std::string_view prefix) const;
  uint64_t sequence() const;
};

using Records = std::map<Subject, Record>;

// "policy", "user", "group" or "service-account".
std::string_view word_for(Kind kind);
// Whether MinIO's drive layout and its lists can hold the name. The error says why not.
Result<void> check_name(const Subject& subject);

std::string join_names(const std::vector<std::string>& names);
// Allows blanks around the commas.
std::vector<std::string> split_names(std::string_view list);

}  // namespace xlfs::iam

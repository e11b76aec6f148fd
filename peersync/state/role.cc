#include "peersync/state/role.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"

namespace xlfs {
namespace {

constexpr std::string_view kStateName = "role";
constexpr uint64_t kRoleFormat = 1;

// A stored role that cannot be read may have been passive, so passive is the safe guess.
Role stored_role(LocalStore& store) {
  const auto stored = store.load_state(kStateName);
  if (!stored) return stored.is(ErrorCode::kNotFound) ? Role::kActive : Role::kPassive;
  Decoder in(*stored);
  const bool is_active = in.number() == kRoleFormat && in.bytes() == name_of(Role::kActive);
  return is_active ? Role::kActive : Role::kPassive;
}

}  // namespace

std::string_view name_of(Role role) {
  return role == Role::kActive ? "active" : "passive";
}

Result<Role> parse_role(std::string_view name) {
  for (const Role role : {Role::kActive, Role::kPassive}) {
    if (name == name_of(role)) return role;
  }
  return invalid("'", name, "' is no role; use active or passive");
}

RoleGuard::RoleGuard(LocalStore& store) : store_(store), role_(stored_role(store)) {
  store_.add_guard(*this);
}

RoleGuard::~RoleGuard() {
  store_.remove_guard(*this);
}

Result<void> RoleGuard::set(Role role) {
  const std::lock_guard lock(change_mutex_);
  // Writes must stop even if the drives cannot record that.
  if (role == Role::kPassive) role_ = role;
  XLFS_TRY(
      store_.save_state(kStateName, Encoder().number(kRoleFormat).bytes(name_of(role)).take()));
  role_ = role;
  return {};
}

Result<void> RoleGuard::admit(const WriteIntent& intent) {
  const bool is_local = intent.writer == Writer::kClient || intent.writer == Writer::kMount;
  if (role_ == Role::kActive || !is_local || intent.bucket == keys::kSystemBucket) return {};
  return Error(ErrorCode::kReadOnly,
               "this site is passive; write to the active one, or promote this one with "
               "`xlfs role SITE active`");
}

}  // namespace xlfs

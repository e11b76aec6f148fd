#pragma once

#include <atomic>
#include <mutex>

#include "engine/store/local_store.h"

namespace xlfs {

enum class Role {
  kActive,
  // Takes what peers send, and nothing from clients or the mount.
  kPassive,
};

std::string_view name_of(Role role);
Result<Role> parse_role(std::string_view name);

// Keeps a site's role on its drives, and enforces it. Thread-safe.
class RoleGuard : WriteGuard {
 public:
  // The store must outlive the guard.
  explicit RoleGuard(LocalStore& store);
  ~RoleGuard() override;

  Role role() const { return role_; }
  Result<void> set(Role role);

 private:
  Result<void> admit(const WriteIntent& intent) override;

  LocalStore& store_;
  std::mutex change_mutex_;
  std::atomic<Role> role_;
};

}  // namespace xlfs

#pragma once

#include <list>

#include "engine/api/activity.h"
#include "fusefs/admin/audit_log.h"
#include "fusefs/admin/json.h"
#include "fusefs/admin/mount_holder.h"
#include "peersync/http/message.h"

namespace xlfs {

// Hears what is done on the mount, over S3 and by administrators. It writes the audit log, and
// answers `xlfs top`. Thread-safe.
class Activity final : public ActivityWatch {
 public:
  // `audit_log` may be null. The logger must outlive this.
  Activity(std::unique_ptr<AuditLog> audit_log, const Logger& logger)
      : audit_log_(std::move(audit_log)), logger_(logger) {}

  bool wants_changes_and_refusals() const override { return audit_log_ != nullptr; }
  bool wants_all() const override { return sample_count_ > 0; }
  void note(Act act) override;

  // Null without the option audit_log.
  AuditLog* audit_log() const { return audit_log_.get(); }
  // The member "audit_log" of a status, and its warning or "".
  Json audit_fields() const;
  std::string audit_warning() const;

  // Watches for as long as the parameter "interval" says, and gives the document of `xlfs top`.
  Result<Json> top(const http::Request& request, const MountHolder& mount);

 private:
  struct Sample;

  const std::unique_ptr<AuditLog> audit_log_;
  const Logger& logger_;
  std::atomic<size_t> sample_count_ = 0;
  std::mutex mutex_;
  std::list<Sample*> samples_;
};

}  // namespace xlfs

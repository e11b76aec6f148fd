#pragma once

#include "peersync/admin/heal_job.h"
#include "peersync/gateway/gateway.h"

namespace xlfs {

// `mc admin heal`, which starts one HealJob at a time and then asks for its results. Thread-safe.
class HealRoutes {
 public:
  // The references must outlive this object, and it must outlive the gateway's use.
  HealRoutes(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  void add_to(Gateway& gateway);
  // Ends the job that is running, and starts no other.
  void stop();

 private:
  struct Started {
    std::string token;
    Timestamp at;
    std::shared_ptr<HealJob> job;
  };

  Result<http::Response> start(const Call& call);
  Result<http::Response> report(const Call& call);

  LocalStore& store_;
  const Clock& clock_;
  std::mutex mutex_;
  Started last_;
  bool is_stopped_ = false;
};

}  // namespace xlfs

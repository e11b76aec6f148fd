#pragma once

#include <functional>
#include <memory>
#include <string>

#include "peersync/http/server.h"
#include "peersync/replication/replicator.h"
#include "peersync/service.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {

// A volume and its replication, on drives in memory and a loopback port.
class SimulatedSite {
 public:
  // Whether a call of that site gets through to this one. It runs on any thread.
  using Reachability = std::function<bool(const Uuid& caller)>;

  SimulatedSite(std::string name, uint64_t seed, Reachability is_reachable);
  ~SimulatedSite();

  const std::string& name() const { return name_; }
  const Uuid& id() const { return id_; }
  TestSite& mount() { return mount_; }
  LocalStore& store() { return mount_.store().store(); }
  Service& service() { return *service_; }
  Replicator& replicator() { return service_->replicator(); }
  bool is_up() const { return service_ != nullptr; }
  bool is_active() { return is_up() && !replicator().standing().is_passive; }

  void add_peer(const SimulatedSite& other);
  enum class End { kStop, kKill, kPowerCut };
  void end(End how);
  void start();
  void set_full(bool is_full);
  // Spoils a key's metadata on every drive. The site must have been stopped. False if it has none.
  bool damage(const std::string& key);
  // Whether `xlfs status --check` would find nothing, conflicts and the scanner's findings aside.
  bool says_ok();

 private:
  std::string url() const;
  void serve();
  http::Response handle(http::Request& request);

  const std::string name_;
  const Reachability is_reachable_;
  TestSite mount_;
  Uuid id_;
  uint16_t port_ = 0;
  std::unique_ptr<Service> service_;
  // Peers call this one, which can lose their calls, and not the service's own.
  std::unique_ptr<http::Server> front_;
};

}  // namespace xlfs

#pragma once

#include <filesystem>

#include "peersync/auth/signed_client.h"
#include "peersync/service.h"

namespace xlfs {

// A site with no mount, on two drives in a scratch directory and a loopback port. Its methods
// abort on a failure.
class TestSite {
 public:
  static Credentials root() { return {"test-admin", "test-secret-key"}; }

  TestSite();
  ~TestSite();

  // Only the service stops, so the store can still be changed. It starts again on the same port.
  void stop() { service_.reset(); }
  void start(MountProbe mount = {});

  LocalStore& store() { return *store_; }
  Service& service() { return *service_; }
  Replicator& replicator() { return service_->replicator(); }
  std::string url() const;
  SignedClient client(std::optional<Credentials> credentials = root()) const;

  Result<void> add_peer(const TestSite& other, std::string name = "other");
  // Waits until the peers have everything.
  Result<void> sync(std::chrono::milliseconds patience = std::chrono::minutes(2));

  Change commit(Operation operation);
  void make_bucket(const std::string& bucket);
  PutVersion version(const std::string& bucket, const std::string& key, std::string bytes);
  VersionId put(const std::string& bucket, const std::string& key, std::string bytes);
  // The current bytes, or "(absent)".
  std::string read(const std::string& bucket, const std::string& key);

 private:
  std::filesystem::path directory_;
  Clock clock_;
  Logger logger_{Logger::Level::kOff};
  Fence fence_;
  uint16_t port_ = 0;
  std::unique_ptr<LocalStore> store_;
  std::unique_ptr<Service> service_;
};

// Two sites that replicate to each other, with the bucket "bkt".
struct TestPair {
  TestPair();

  TestSite a;
  TestSite b;
};

// Aborts if it takes minutes.
void wait_until(const std::function<bool()>& condition);

}  // namespace xlfs

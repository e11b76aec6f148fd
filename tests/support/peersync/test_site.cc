#include "tests/support/peersync/test_site.h"

#include <thread>

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/base/text.h"
#include "peersync/protocol/part_streams.h"

namespace xlfs {

TestSite::TestSite()
    : directory_(std::filesystem::temp_directory_path() / ("xlfs-site." + Uuid::random().str())) {
  const std::vector<std::string> drives = {directory_ / "d1", directory_ / "d2"};
  for (const std::string& drive : drives) std::filesystem::create_directories(drive);
  store_ = LocalStore::open_directories(drives, {.ballast = false}, clock_, logger_).take();
  start();
}

TestSite::~TestSite() {
  service_.reset();
  store_.reset();
  std::filesystem::remove_all(directory_);
}

void TestSite::start(MountProbe mount) {
  // Below the ephemeral range, so that no connection takes the port while the service is stopped.
  ServiceOptions options{root()};
  const bool is_first = port_ == 0;
  while (!options.listener) {
    if (is_first) port_ = static_cast<uint16_t>(15000 + random_u64() % 17000);
    auto listener = http::Listener::bind_tcp(concat("127.0.0.1:", port_));
    if (!is_first || !listener.is(ErrorCode::kBusy)) options.listener = listener.take();
  }
  service_ = Service::open(*store_, clock_, logger_, std::move(options)).take();
  service_->start(fence_, std::move(mount));
}

std::string TestSite::url() const {
  return concat("http://127.0.0.1:", port_);
}

SignedClient TestSite::client(std::optional<Credentials> credentials) const {
  return {{.url = url()}, std::move(credentials), clock_};
}

Result<void> TestSite::add_peer(const TestSite& other, std::string name) {
  return service_->add_peer({std::move(name), other.url()});
}

Result<void> TestSite::sync(std::chrono::milliseconds patience) {
  return replicator().wait_for(store_->last_batch(), std::chrono::steady_clock::now() + patience,
                               {});
}

Change TestSite::commit(Operation operation) {
  return store_->commit({.operations = {std::move(operation)}}).take().changes.at(0);
}

void TestSite::make_bucket(const std::string& bucket) {
  commit(MakeBucket{bucket, clock_.now()});
}

PutVersion TestSite::version(const std::string& bucket, const std::string& key, std::string bytes) {
  PutVersion put{bucket, key, clock_.now()};
  put.user.emplace(keys::kEtag, to_hex(md5(bytes)));
  if (!bytes.empty()) put.parts.push_back(store_->hold(std::move(bytes)));
  return put;
}

VersionId TestSite::put(const std::string& bucket, const std::string& key, std::string bytes) {
  return commit(version(bucket, key, std::move(bytes))).version;
}

std::string TestSite::read(const std::string& bucket, const std::string& key) {
  const auto opened = store_->open(bucket, key);
  if (!opened || (*opened)->version.delete_marker) return "(absent)";
  const uint64_t size_bytes = (*opened)->version.size_bytes;
  return PartsReader((*opened)->parts, {0, size_bytes}).read_all(size_bytes).take();
}

TestPair::TestPair() {
  a.add_peer(b).take();
  b.sync().take();
  a.sync().take();
  a.make_bucket("bkt");
  a.sync().take();
}

void wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    invariant(std::chrono::steady_clock::now() < deadline, "a test waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace xlfs

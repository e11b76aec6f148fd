#include "tests/support/group/simulated_site.h"

#include <unistd.h>

#include "engine/base/text.h"
#include "peersync/gateway/gateway.h"
#include "peersync/gateway/sealed_call.h"
#include "peersync/replication/group_health.h"

namespace xlfs {
namespace {

constexpr int kDrives = 2;

// Each process has a loopback address of its own, so that none takes the port of a site that is
// down.
std::string own_address() {
  const auto process = static_cast<unsigned>(getpid());
  return concat("127.", 1 + (process >> 16), '.', (process >> 8) & 255, '.', process & 255);
}

}  // namespace

SimulatedSite::SimulatedSite(std::string name, uint64_t seed, Reachability is_reachable)
    : name_(std::move(name)),
      is_reachable_(std::move(is_reachable)),
      mount_(Versioning::kEnabled, {.drives = kDrives, .seed = seed}),
      id_(store().deployment_id()) {
  mount_.drop_volume();
  serve();
}

SimulatedSite::~SimulatedSite() {
  if (is_up()) end(End::kKill);
}

std::string SimulatedSite::url() const {
  return concat("http://", own_address(), ':', port_);
}

void SimulatedSite::serve() {
  TestStore& drives = mount_.store();
  ServiceOptions options{Credentials{"test-admin", "test-secret-key"}};
  options.listener = http::Listener::bind_tcp(own_address() + ":0").take();
  service_ = Service::open(store(), drives.clock(), drives.logger(), std::move(options)).take();
  mount_.options().peers = &replicator();

  mount_.open_volume().take();
  Volume& volume = mount_.volume();
  service_->start(volume.fence(), {[&volume] { return volume.oldest_unsettled(); },
                                   [&volume] { std::ignore = volume.cut(); }});
  // Below the ephemeral range.
  for (const bool is_first = port_ == 0; !front_;) {
    if (is_first) port_ = static_cast<uint16_t>(15000 + random_u64() % 17000);
    auto listener = http::Listener::bind_tcp(concat(own_address(), ':', port_));
    if (is_first && listener.is(ErrorCode::kBusy)) continue;
    front_ = http::Server::start(listener.take(),
                                 [this](http::Request& request) { return handle(request); },
                                 drives.logger(), {});
  }
}

http::Response SimulatedSite::handle(http::Request& request) {
  if (request.path != kSealedPath) return service_->gateway().handle(request);
  // Both must last until this thread has sent the reply.
  thread_local std::string body;
  thread_local std::optional<http::MemoryReader> reader;
  auto read = request.body->read_all(kGiB);
  if (!read) return {.status = 503};
  body = read.take();
  const Uuid caller = Uuid::from_bytes(std::string_view(body).substr(0, 16)).value_or(Uuid());
  if (!is_reachable_(caller)) return {.status = 503};
  request.body = &reader.emplace(body);
  http::Response reply = service_->gateway().handle(request);
  return is_reachable_(caller) ? std::move(reply) : http::Response{.status = 503};
}

void SimulatedSite::add_peer(const SimulatedSite& other) {
  service_->add_peer({.name = other.name_, .url = other.url(), .own_name = name_, .own_url = url()})
      .take();
}

void SimulatedSite::end(End how) {
  TestStore& drives = mount_.store();
  if (how != End::kStop) drives.power().fail_now();
  front_.reset();
  service_->stop();
  // Parked changes stay in the journal.
  if (how == End::kStop) std::ignore = mount_.volume().close();
  mount_.drop_volume();
  service_.reset();
  how == End::kStop ? drives.stop() : how == End::kKill ? drives.kill() : drives.cut_power();
}

void SimulatedSite::start() {
  mount_.store().start().take();
  serve();
}

void SimulatedSite::set_full(bool is_full) {
  for (int i = 0; i < kDrives; ++i) {
    FaultyDrive& drive = mount_.store().drive(i);
    is_full ? drive.fill_bytes() : drive.limit(uint64_t{1} << 40, uint64_t{1} << 24);
  }
  if (is_up()) std::ignore = store().maintain();
}

bool SimulatedSite::damage(const std::string& key) {
  const std::string directory = concat(TestSite::kBucket, '/', key);
  const std::string path = directory + "/xl.meta";
  for (int i = 0; i < kDrives; ++i) {
    const std::vector<std::string> files = mount_.store().drive(i).files(directory);
    if (std::count(files.begin(), files.end(), path) == 0) return false;
  }
  for (int i = 0; i < kDrives; ++i) mount_.store().drive(i).flip_bit(path, 20 + i);
  return true;
}

bool SimulatedSite::says_ok() {
  if (!is_up()) return false;
  const VolumeStatus volume = mount_.volume().status();
  const GroupHealth group =
      group_health(replicator(), replicator().statuses(), true, mount_.store().clock().now());
  return volume.settle_error.empty() && volume.parked_files == 0 && store().status().writable &&
         store().check_room(kMiB, 1) && group.problems.empty() && group.warnings.empty();
}

}  // namespace xlfs

#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "peersync/replication/send/transport.h"
#include "peersync/replication/wire/compression.h"
#include "tests/support/peersync/test_site.h"

namespace xlfs {
namespace {

TEST_CASE("a part is sent in its stated length, and compressed unless that gains nothing") {
  TestSite site;
  const auto sent_size = [&site](const std::string& plain) {
    auto reader = wire::CompressingReader::open(site.store().hold(plain)).take();
    const std::string sent = reader.read_all(reader.size_bytes()).take();
    CHECK(sent.size() == reader.size_bytes());
    CHECK((wire::expand(sent, plain.size()).take() == plain));
    return sent.size();
  };
  const std::string noise = random_bytes(5 * kMiB);
  for (const size_t size : {size_t{1}, 4 * kMiB, 4 * kMiB + 1, 4 * kMiB + 128 * kKiB, 5 * kMiB - 1})
    CHECK(sent_size(noise.substr(0, size)) < size + kKiB);
  CHECK(sent_size(noise + std::string(kMiB, 'x')) < noise.size() + kKiB);
  // This is more than the reader keeps in memory.
  CHECK(sent_size(noise + std::string(4 * kMiB, 'x') + noise) < 2 * noise.size() + 2 * kKiB);
}

TEST_CASE_FIXTURE(TestPair, "the parts of large versions arrive in place, and shared ones once") {
  std::string whole;
  PutVersion first = a.version("bkt", "first", "");
  for (int number = 0; number < 3; ++number) {
    const std::string bytes = random_bytes(kMinPartBytes + number);
    first.parts.push_back(a.store().hold(bytes, PartId{Uuid::random()}));
    whole += bytes;
  }
  PutVersion second = first;
  second.key = "second";
  REQUIRE(a.store().commit({.operations = {first, second}}).ok());
  REQUIRE(a.sync().ok());
  CHECK(b.store().stat("bkt", "first")->parts.size() == 3);
  CHECK((b.read("bkt", "first") == whole));
  CHECK((b.read("bkt", "second") == whole));
  CHECK(a.replicator().statuses().at(0).sent_bytes < whole.size() + kMiB);
}

TEST_CASE("shares are split by weight, and never inside a key") {
  std::vector<Shipment> shipments;
  for (const char* key : {"a", "b", "b", "c", "d", "e"}) shipments.push_back({"bkt", key});
  const auto sizes = [](const Shares& shares) {
    std::vector<size_t> counts;
    for (const std::span<Shipment> share : shares) counts.push_back(share.size());
    return counts;
  };
  CHECK(sizes(split_between_keys(shipments)) == std::vector<size_t>{1, 2, 1, 1, 1});
  const auto weight = [](const Shipment& one) -> uint64_t { return one.key == "c" ? 2 : 1; };
  CHECK(sizes(split_between_keys(shipments, 2, weight)) == std::vector<size_t>{3, 1, 2});
}

}  // namespace
}  // namespace xlfs

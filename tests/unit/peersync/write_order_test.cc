#include "peersync/remote/write_order.h"

#include <doctest/doctest.h>

#include "engine/api/shared_store.h"

namespace xlfs::remote {
namespace {

using Waves = std::vector<std::vector<size_t>>;

PutVersion continuing(std::string from, std::string to) {
  return {.bucket = "b",
          .key = std::move(to),
          .system = {{std::string(kContinuedKey), std::move(from)}}};
}

bool continues(const Operation& operation) {
  return std::get<PutVersion>(operation).system.contains(kContinuedKey);
}

TEST_CASE("independent writes go at once, after their bucket") {
  std::vector<Operation> operations{MakeBucket{.bucket = "b"}, continuing("x", "x"),
                                    continuing("y", "z"), DeleteKey{.bucket = "c", .key = "y"}};
  CHECK(waves_of(operations) == Waves{{0}, {1, 2, 3}});
}

TEST_CASE("a key stays as it is until the put that continues it has been made") {
  std::vector<Operation> operations{DeleteKey{.bucket = "b", .key = "1/"}, continuing("1/", "2/"),
                                    continuing("2/", "3/")};
  CHECK(waves_of(operations) == Waves{{2}, {1}, {0}});
  CHECK(continues(operations[1]));
  CHECK(continues(operations[2]));
}

TEST_CASE("of two puts that continue each other, the later continues nothing") {
  std::vector<Operation> operations{continuing("1/", "2/"), continuing("2/", "1/")};
  CHECK(waves_of(operations) == Waves{{0}, {1}});
  CHECK(continues(operations[0]));
  CHECK(!continues(operations[1]));
}

}  // namespace
}  // namespace xlfs::remote

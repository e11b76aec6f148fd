#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

// Keeps every node until it is asked to prune it.
class HoardingKernel final : public KernelCache {
 public:
  void forget_entry(NodeId, std::string) override {}
  void forget_attributes(NodeId) override {}
  void prune(std::vector<Surplus> nodes) override {
    for (const Surplus& surplus : nodes) pruned.push_back(surplus.node);
  }
  void count_waiting_directory(int) override {}
  void drain() override {}

  std::vector<NodeId> pruned;
};

TEST_CASE("the nodes that the kernel keeps are bounded, and an open file is never one to go") {
  constexpr size_t kBound = 50;
  TestSite site(Versioning::kOff, {.drives = 1}, {.timers = false, .max_nodes = kBound});
  for (size_t i = 0; i < 6 * kBound; ++i) site.write(concat(i), "").take();
  site.volume().sync().take();
  const auto kernel = std::make_shared<HoardingKernel>();
  site.files().nodes.attach(kernel);
  const NodeId open = site.open("0");
  for (size_t i = 1; i < 6 * kBound; ++i) {
    site.look_up(concat(i)).take();
    for (const NodeId id : std::exchange(kernel->pruned, {})) {
      REQUIRE(id != open);
      site.files().nodes.forget(id, 1);
    }
    REQUIRE(site.volume().status().nodes < kBound + 10);
  }
}

TEST_CASE("S3 sees a new file once it is closed, though the kernel has yet to release it") {
  TestSite site;
  const NodeId file = site.open("report");
  site.files().data.write(file, 0, "first").take();
  site.files().data.flush(file).take();
  site.files().data.write(file, 5, " and second").take();
  site.volume().fence().settle({"files", "report"}).take();
  CHECK(site.store().get("files", "report").is(ErrorCode::kNotFound));

  site.files().data.flush(file).take();
  site.volume().fence().settle({"files", "report"}).take();
  CHECK(site.store().get("files", "report").take() == "first and second");
}

TEST_CASE("a directory that the mount made finds what has left memory, and what S3 has added") {
  TestSite site;
  site.apply({Step::Kind::kMkdir, "d"}).take();
  site.look_up("d").take();
  site.write("d/ours", "settled").take();
  site.volume().sync().take();
  CHECK(site.apply({Step::Kind::kCreate, "d/ours"}).is(ErrorCode::kExists));
  CHECK(site.read("d/theirs").is(ErrorCode::kNotFound));
  site.store().put("files", "d/theirs", "uploaded").take();
  site.store().put("files", "d/below/theirs", "deeper").take();
  CHECK(site.read("d/theirs").take() == "uploaded");
  CHECK(site.read("d/below/theirs").take() == "deeper");
}

}  // namespace
}  // namespace xlfs

#include <doctest/doctest.h>

#include <variant>

#include "engine/base/text.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

using Kind = Step::Kind;

enum class Barrier { kFsync, kSync, kUpkeep };
using Program = std::vector<std::variant<Step, Barrier>>;

Step write(std::string path, uint64_t offset, size_t size) {
  return {Kind::kWrite, std::move(path), "", offset, pattern_bytes(size, offset + size)};
}

// The trees that a program passed through, from the last one that it was promised.
struct Run {
  ReferenceTree reference;
  std::vector<TreeImage> allowed{TreeImage()};

  void play(TestSite& site, const Program& program) {
    for (const auto& action : program) {
      if (const auto* step = std::get_if<Step>(&action)) {
        REQUIRE(reference.apply(*step));
        allowed.push_back(reference.image());
        if (!site.apply(*step)) return;
      } else if (std::get<Barrier>(action) == Barrier::kUpkeep) {
        std::ignore = site.store()->maintain();
      } else if (std::get<Barrier>(action) == Barrier::kFsync ? site.fsync()
                                                              : site.volume().sync()) {
        allowed = {reference.image()};
      } else {
        return;
      }
    }
  }
};

// Cuts the power at each write point of `program` in turn, and often again during recovery.
void cut_everywhere(const Program& before, const Program& program, bool encrypts = false) {
  for (const Versioning versioning : {Versioning::kOff, Versioning::kEnabled}) {
    if (encrypts && versioning == Versioning::kOff) continue;
    bool finished = false;
    uint64_t point = 0;
    for (; !finished; ++point) {
      INFO("write point ", point, std::string(versioning == Versioning::kOff ? "" : ", versioned"));
      TestSite site(versioning, {.parity = 2, .seed = point, .encrypts = encrypts});
      Run run;
      run.play(site, before);
      site.store().power().fail_after(point);
      run.play(site, program);
      finished = !site.store().power().has_failed();
      site.cut_power();
      if (point % 3 == 0) {
        site.store().power().fail_after(point * 7 % 150);
        std::ignore = site.start();
        site.cut_power();
      }
      site.start().take();
      const TreeImage found = site.image().take();
      INFO(first_difference(run.allowed.front(), found));
      REQUIRE(std::find(run.allowed.begin(), run.allowed.end(), found) != run.allowed.end());

      site.stop();
      const int lost = static_cast<int>(point % 4);
      site.store().lose_drives({lost, static_cast<int>(lost + 1 + point / 4 % 3) % 4});
      site.start().take();
      REQUIRE(first_difference(found, site.image().take()) == "");
    }
    CHECK(point > 20);
  }
}

TEST_CASE("a long write that goes on while its file is being committed survives a crash") {
  TestSite site;
  const NodeId file = site.open("long");
  uint64_t size_bytes = 0;
  const auto append = [&] {
    site.files()
        .data.write(file, std::exchange(size_bytes, size_bytes + kMiB), std::string(kMiB, 'x'))
        .take();
  };
  while (size_bytes < 18 * kMiB) append();
  struct Writer final : ChangeListener {
    void on_commit(const CommittedBatch&) override {
      if (once) std::exchange(once, nullptr)();
    }
    std::function<void()> once;
  } writer;
  writer.once = append;
  site.store()->add_listener(writer);
  site.files().data.fsync(file).take();
  site.volume().fence().settle({TestSite::kBucket, "long"}).take();
  site.store()->remove_listener(writer);
  REQUIRE(size_bytes == 19 * kMiB);
  site.files().data.flush(file).take();
  site.kill();
  site.start().take();
  CHECK((*site.read("long") == std::string(size_bytes, 'x')));
}

TEST_CASE("power loss at any point of creating and settling files loses nothing fsynced") {
  cut_everywhere(
      {}, {Step{Kind::kMkdir, "d"}, Step{Kind::kCreate, "d/.tmp"}, write("d/.tmp", 0, 900),
           Step{Kind::kChmod, "d/.tmp", "", 0600}, Step{Kind::kRename, "d/.tmp", "d/f"},
           Barrier::kFsync, Step{Kind::kLink, "d/f", "g"}, Barrier::kSync, Step{Kind::kCreate, "h"},
           Barrier::kUpkeep});
}

TEST_CASE("power loss at any point of overwriting a large file tears nothing") {
  cut_everywhere({Step{Kind::kCreate, "f"}, write("f", 0, kMiB + 10), Barrier::kSync},
                 {write("f", 5, 100), Barrier::kFsync, write("f", 0, kMiB + 500),
                  Step{Kind::kMkdir, "after"}, Barrier::kFsync,
                  Step{Kind::kTruncate, "f", "", kMiB + 7}, Barrier::kSync, Barrier::kUpkeep});
}

TEST_CASE("power loss at any point of writing encrypted files loses nothing fsynced") {
  cut_everywhere({Step{Kind::kCreate, "f"}, write("f", 0, 70'000), Barrier::kSync},
                 {write("f", 5, 100), Step{Kind::kCreate, "g"}, write("g", 0, 2 * kMiB + 500),
                  Barrier::kFsync, Step{Kind::kRename, "f", "h"}, Barrier::kSync},
                 true);
}

TEST_CASE("power loss at any point of renaming files and directories leaves no half rename") {
  cut_everywhere({Step{Kind::kMkdir, "a"}, Step{Kind::kMkdir, "a/sub"}, Step{Kind::kMkdir, "b"},
                  Step{Kind::kCreate, "a/f"}, write("a/f", 0, 10), Step{Kind::kCreate, "a/sub/g"},
                  Step{Kind::kCreate, "b/f"}, write("b/f", 0, 20), Barrier::kSync},
                 {Step{Kind::kExchange, "a", "b"}, Barrier::kSync,
                  Step{Kind::kRename, "a/f", "b/f"}, Step{Kind::kRemove, "a"},
                  Step{Kind::kRename, "b/sub", "a"}, Barrier::kSync, Barrier::kUpkeep});
}

TEST_CASE("fsynced bytes survive power loss and two lost drives") {
  for (int first = 0; first < 4; ++first) {
    for (int second = first + 1; second < 4; ++second) {
      TestSite site(Versioning::kOff, {.parity = 2});
      const std::string streamed = pattern_bytes(3 * kMiB + 5, 1);
      site.write("ledger", "paid").take();
      site.write("streamed", streamed).take();
      site.fsync().take();
      site.cut_power();
      site.store().lose_drives({first, second});
      site.start().take();
      CHECK(site.read("ledger").take() == "paid");
      CHECK((site.read("streamed").take() == streamed));
      CHECK(site.write("refused", "x").is(ErrorCode::kNoQuorum));
    }
  }
}

TEST_CASE("a link journals one name, however many the file has, and all survive a kill") {
  TestSite site;
  site.write("file", "shared").take();
  site.apply({Kind::kMkdir, "d"}).take();
  std::vector<uint64_t> costs;
  for (int i = 100; i < 200; ++i) {
    if (i == 130) site.volume().sync().take();
    const uint64_t before = site.volume().status().journal_bytes;
    site.apply({Kind::kLink, "file", concat("d/", i)}).take();
    costs.push_back(site.volume().status().journal_bytes - before);
  }
  CHECK(costs.back() < costs.front() + 50);
  const TreeImage image = site.image().take();
  site.kill();
  site.start().take();
  CHECK((site.image().take() == image));
  CHECK(site.files().lookups.status(site.look_up("d/199").take()).take().stat.st_nlink == 101);
}

TEST_CASE("a removed hard-linked file that cannot settle gives an error") {
  TestSite site(Versioning::kOff, {.parity = 2});
  site.write("one", "linked").take();
  site.apply(Step{Kind::kLink, "one", "two"}).take();
  site.volume().sync().take();
  site.apply(Step{Kind::kRemove, "one"}).take();
  site.apply(Step{Kind::kRemove, "two"}).take();
  site.store().lose_drives({0, 1, 2});
  CHECK(!site.volume().sync());
}

TEST_CASE("a later call never survives kill -9 without the streamed write before it") {
  TestSite site;
  site.write("stream", "").take();
  const NodeId stream = site.look_up("stream").take();
  site.files().data.open(stream, true).take();
  const std::string bytes = pattern_bytes(2 * kMiB + 300 * kKiB, 2);
  for (size_t at = 0; at < bytes.size(); at += 100 * kKiB) {
    site.files().data.write(stream, at, std::string_view(bytes).substr(at, 100 * kKiB)).take();
  }
  site.apply({Kind::kMkdir, "later"}).take();
  site.kill();
  site.start().take();
  CHECK((site.read("stream").take() == bytes));
}

TEST_CASE("after a crash, the past shows no directory that is half renamed") {
  TestSite site(Versioning::kEnabled);
  site.apply({Kind::kMkdir, "old"}).take();
  site.write("old/file", "bytes").take();
  site.volume().sync().take();
  const TreeImage before = site.image().take();
  site.apply({Kind::kRename, "old", "new"}).take();
  const TreeImage renamed = site.image().take();
  site.apply(write("new/file", 0, 10)).take();
  const Timestamp during = site.store().clock().now();
  site.apply(write("new/file", 0, 20)).take();
  site.volume().fence().settle({TestSite::kBucket, "new"}).take();
  site.kill();
  site.start().take();
  site.volume().sync().take();
  const TreeImage shown = site.image(".at/" + format_rfc3339(during)).take();
  INFO(first_difference(renamed, shown));
  CHECK((shown == before || shown == renamed));
}

TEST_CASE("a flush that fails is an error, and the same bytes are flushed once it works") {
  TestSite site;
  site.write("file", "bytes").take();
  for (int i = 0; i < 4; ++i) site.store().drive(i).fail_all(FaultyDrive::Call::kSync);
  CHECK(!site.fsync().ok());
  CHECK(!site.volume().sync().ok());
  CHECK(site.read("file").take() == "bytes");
  for (int i = 0; i < 4; ++i) site.store().drive(i).set_fault({});
  std::ignore = site.store()->maintain();
  REQUIRE(site.fsync().ok());
  site.cut_power();
  site.start().take();
  CHECK(site.read("file").take() == "bytes");
}

TEST_CASE("a file that cannot settle holds back no other, and can be removed") {
  TestSite site;
  site.write("lost", pattern_bytes(2 * kMiB, 3)).take();
  site.stop();
  for (int i = 0; i < 3; ++i) {
    for (const std::string& path : site.store().drive(i).files("files/lost")) {
      if (!path.ends_with("xl.meta")) site.store().drive(i).flip_bit(path, 100);
    }
  }
  site.start().take();
  // A small file is stored whole, which needs the damaged bytes.
  site.apply({Kind::kTruncate, "lost", "", kMiB}).take();
  site.write("sound", "bytes").take();
  CHECK(!site.volume().sync().ok());
  CHECK(site.volume().status().settle_error.find("files/lost") != std::string::npos);
  CHECK(site.store().get("files", "sound").take() == "bytes");
  site.apply({Kind::kRemove, "lost"}).take();
  CHECK(site.volume().sync().ok());
  CHECK(site.volume().status().settle_error == "");
}

}  // namespace
}  // namespace xlfs

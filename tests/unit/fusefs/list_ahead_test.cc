#include "fusefs/posix/list_ahead.h"

#include <doctest/doctest.h>

#include <set>

namespace xlfs {
namespace {

TEST_CASE("a walk has the directories ahead of it listed, further ahead the longer it goes on") {
  std::mutex mutex;
  std::condition_variable grown;
  std::multiset<std::string> listed;
  const auto await = [&](const std::string& directory) {
    std::unique_lock lock(mutex);
    REQUIRE(
        grown.wait_for(lock, std::chrono::minutes(1), [&] { return listed.contains(directory); }));
  };
  {
    ListAhead ahead([&](const std::string& directory) {
      const std::lock_guard lock(mutex);
      listed.insert(directory);
      grown.notify_all();
    });
    ahead.note_begun("top/");
    ahead.note_subdirectories({"a/", "b/", "c/", "d/", "e/", "f/", "g/"});
    ahead.note_begun("a/");
    await("b/");
    ahead.note_begun("b/");
    await("d/");
    ahead.note_subdirectories({"b/1/", "b/2/"});
    await("b/2/");
    // Out of turn, so it falls back.
    ahead.note_begun("g/");
  }
  CHECK(listed == std::multiset<std::string>{"b/", "b/1/", "b/2/", "c/", "d/"});
}

}  // namespace
}  // namespace xlfs

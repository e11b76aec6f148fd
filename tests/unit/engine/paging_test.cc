#include <doctest/doctest.h>

#include <random>
#include <set>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

TEST_CASE("each page of a large directory shows what was committed before it") {
  TestStore site({.drives = 1});
  site.make_bucket("books");
  std::mt19937 random(1);
  // The endings sort on both sides of '/'.
  const auto any_key = [&random] {
    const std::vector<std::string> endings = {"", "", "-a", "/", "/b", "0"};
    return concat("d/", random() % 3000, endings[random() % endings.size()]);
  };
  std::set<std::string> keys;
  while (keys.size() < 2500) keys.insert(any_key());
  Batch batch;
  for (const std::string& key : keys) batch.operations.emplace_back(site.put_of("books", key, {}));
  site->commit(std::move(batch)).take();

  for (const std::string prefix : {"", "d/2"}) {
    ListQuery query{.bucket = "books", .prefix = prefix, .limit = 300};
    for (bool more = true; more;) {
      const ListPage page = site->list(query).take();
      auto expected = keys.upper_bound(std::max(query.after_key, prefix));
      if (query.after_key.empty()) expected = keys.lower_bound(prefix);
      for (const ListEntry& entry : page.entries) REQUIRE(entry.key == *expected++);
      more = expected != keys.end() && expected->starts_with(prefix);
      REQUIRE(page.truncated == more);
      if (more) query.after_key = page.entries.back().key;
      for (int i = 0; i < 10; ++i) {
        const std::string key = any_key();
        (keys.erase(key) > 0 ? site.erase("books", key)
                             : site.put("books", *keys.insert(key).first, ""))
            .take();
      }
      site->maintain().take();
    }
  }
}

}  // namespace
}  // namespace xlfs

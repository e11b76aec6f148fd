#include "fusefs/mapping/name_escape.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "engine/base/text.h"
#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

std::string random_name(std::mt19937& random) {
  static const std::vector<std::string> kPieces = {"a",
                                                   ".",
                                                   "..",
                                                   " ",
                                                   "\u3000",
                                                   "%",
                                                   "%25",
                                                   "%ff",
                                                   "\xff",
                                                   "%xlfs%",
                                                   "%xlfs#",
                                                   "xl.meta",
                                                   "\n",
                                                   "__XLDIR__",
                                                   "\xc3",
                                                   ".xlfs.sys",
                                                   std::string(64, 'e'),
                                                   std::string(120, 'x')};
  std::string name;
  for (auto left = 1 + random() % 4; left > 0; --left) name += kPieces[random() % kPieces.size()];
  return name == "." || name == ".." ? "dots" : name.substr(0, kMaxNameBytes);
}

TEST_CASE("ordinary names are stored as they are") {
  for (const char* name :
       {"a b", "100%", "ünï", "a\\b", "line\nbreak", "...", "part.1", "%xlfs%x"}) {
    CHECK(segment_for(name, false) == name);
    CHECK(name_for(name) == name);
  }
  CHECK(segment_for(std::string(255, 'f'), false) == std::string(255, 'f'));
}

TEST_CASE("names that a key cannot hold get the documented escape") {
  CHECK(segment_for("xl.meta", false) == "%xlfs%xl.meta");
  CHECK(segment_for("caf\xe9", false) == "%xlfs%caf%e9");
  CHECK(segment_for(".. ", true) == "%xlfs%.. ");
  CHECK(segment_for("x__XLDIR__", false) == "%xlfs%x__XLDIR_%5f");
  CHECK(segment_for("%xlfs%xl.meta", false) == "%xlfs%%25xlfs%25xl.meta");
  CHECK(is_hashed(segment_for(std::string(247, 'd'), true)));
}

TEST_CASE("every name has a valid key that leads back to it") {
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    const std::string name = random_name(random);
    const bool is_directory = i % 2 == 0;
    const std::string segment = segment_for(name, is_directory);
    INFO(printable(name));
    REQUIRE(check_key(concat("d/", segment, is_directory ? "/" : "")).ok());
    REQUIRE(name_for(segment, name) == name);
  }
}

TEST_CASE("every key has a name that leads back to it") {
  std::mt19937 random(2);
  for (int i = 0; i < 5000; ++i) {
    const std::string segment = random_name(random);
    if (!is_valid_segment(segment)) continue;
    const std::vector<std::string> candidates = segments_for(name_for(segment));
    INFO(printable(segment));
    REQUIRE(std::find(candidates.begin(), candidates.end(), segment) != candidates.end());
  }
}

}  // namespace
}  // namespace xlfs

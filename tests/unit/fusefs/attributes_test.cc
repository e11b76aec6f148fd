#include "fusefs/mapping/attributes.h"

#include <doctest/doctest.h>

namespace xlfs {
namespace {

Attributes attributes_of(Metadata user, uint64_t size_bytes = 3) {
  const ObjectVersion version{
      .stamp = from_unix_ns(5000000007), .size_bytes = size_bytes, .user = std::move(user)};
  return read_attributes(&version, false, {.uid = 7, .gid = 8, .umask = 027});
}

TEST_CASE("modes and times are read as s3fs and rclone write them") {
  CHECK(attributes_of({{"x-amz-meta-mode", "33184"}}).mode == (S_IFREG | 0640));
  CHECK(attributes_of({{"X-Amz-Meta-Mode", "100640"}}).mode == (S_IFREG | 0640));
  CHECK(attributes_of({{"X-Amz-Meta-Mode", "41471"}}).mode == (S_IFLNK | 0777));
  CHECK(attributes_of({{"X-Amz-Meta-Mtime", "1700000000.5"}}).mtime ==
        FileTime{1700000000, 500000000});
  CHECK(attributes_of({{"X-Amz-Meta-Atime", "1970-01-01T01:00:01+01:00"}}).atime == FileTime{1, 0});
}

TEST_CASE("missing or malformed metadata gives the defaults") {
  const Attributes attributes = attributes_of(
      {{"X-Amz-Meta-Mode", "rwx"}, {"X-Amz-Meta-Uid", "-1"}, {"X-Amz-Meta-Mtime", "1.x"}});
  CHECK(attributes.mode == (S_IFREG | 0640));
  CHECK(attributes.uid == 7);
  CHECK(attributes.gid == 8);
  CHECK(attributes.mtime == FileTime{5, 7});
}

TEST_CASE("a mode cannot hide an object's bytes") {
  CHECK(S_ISREG(attributes_of({{"X-Amz-Meta-Mode", "010644"}}, 3).mode));
  CHECK(S_ISFIFO(attributes_of({{"X-Amz-Meta-Mode", "010644"}}, 0).mode));
  CHECK(S_ISREG(attributes_of({{"X-Amz-Meta-Mode", "040755"}}, 3).mode));
}

TEST_CASE("attributes survive the store, at any time and with binary xattrs") {
  const Attributes attributes{.mode = S_IFCHR | 04751,
                              .uid = 4000000000,
                              .gid = 5,
                              .device = 0x0103,
                              .atime = {-1, 250000000},
                              .mtime = {INT64_MAX, 999999999},
                              .ctime = {INT64_MIN, 1},
                              .xattrs = {{"user.k", std::string("\0\xff", 2)}}};
  ObjectVersion version{.user = {{"x-amz-meta-mode", "0"}}};
  write_attributes(attributes, version.user, version.system);
  CHECK(read_attributes(&version, false, {}) == attributes);
  CHECK(value_of(version.user, "X-Amz-Meta-Mode") == "024751");
  CHECK(value_of(version.user, "X-Amz-Meta-Atime") == "-0.750000000");
  CHECK(!version.user.contains("x-amz-meta-mode"));
}

}  // namespace
}  // namespace xlfs

#include "peersync/s3/upload_table.h"

#include <doctest/doctest.h>

#include "engine/api/metadata_keys.h"
#include "tests/support/engine/test_store.h"

namespace xlfs::s3 {
namespace {

using std::chrono::hours;

UploadName begin(UploadTable& uploads, const std::string& bucket, const std::string& key) {
  return {bucket, key, uploads.begin(bucket, key, {}).take()};
}

void add_part(TestStore& site, UploadTable& uploads, const UploadName& name,
              std::string_view bytes) {
  const UploadedPart part{
      .number = 1, .bytes = site.part(bytes).take(), .uploaded_at = site.clock().now()};
  uploads.add_part(name, {}, part).take();
}

TEST_CASE("an acknowledged part survives power loss and two lost drives") {
  TestStore site;
  site.make_bucket("bkt");
  const std::string bytes = pattern_bytes(kMiB + 1, 1);
  std::optional<UploadTable> uploads(std::in_place, site.store(), site.clock());
  const UploadName name = begin(*uploads, "bkt", "k");
  add_part(site, *uploads, name, bytes);
  site.cut_power();
  site.lose_drives({0, 3});
  site.restart();

  uploads.emplace(site.store(), site.clock());
  CHECK(uploads->find(name).ok());
  std::string read(bytes.size(), '\0');
  CHECK(uploads->open_part(name, 1)->bytes->read(0, read).ok());
  CHECK((read == bytes));
}

TEST_CASE("uploads end by rule, with their bucket, or a day after their last part") {
  TestStore site;
  site.make_bucket("bkt");
  site.make_bucket("gone");
  UploadTable uploads(site.store(), site.clock());
  const UploadName busy = begin(uploads, "bkt", "busy");
  for (const char* key : {"idle", "ruled"})
    add_part(site, uploads, begin(uploads, "bkt", key), "x");
  begin(uploads, "gone", "k");
  site.commit(RemoveBucket{"gone"}).take();
  CHECK(*uploads.expire("bkt", [](std::string_view key, Timestamp) { return key == "ruled"; }) ==
        1);

  site.clock().advance(hours(20));
  add_part(site, uploads, busy, "x");
  uploads.drop_abandoned();
  CHECK(uploads.list("bkt")->size() == 2);
  site.clock().advance(hours(20));
  uploads.drop_abandoned();
  CHECK(uploads.list("bkt")->size() == 1);
  CHECK(uploads.find(busy).ok());
  const ListQuery stored{.bucket = std::string(keys::kSystemBucket), .prefix = "xlfs/uploads/"};
  CHECK(site->list(stored)->entries.size() == 2);
}

}  // namespace
}  // namespace xlfs::s3

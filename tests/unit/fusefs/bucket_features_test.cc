// Encryption, quota, role and object lock as the mount meets them.

#include <doctest/doctest.h>

#include "engine/api/bucket_settings.h"
#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"
#include "engine/meta/object_lock.h"
#include "tests/support/engine/test_guard.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

using Kind = Step::Kind;

constexpr std::string_view kSecret = "nothing of this may be on a drive. ";

std::string secrets(size_t size_bytes) {
  std::string bytes;
  while (bytes.size() < size_bytes) bytes += concat(kSecret, bytes.size());
  return bytes.substr(0, size_bytes);
}

void write_in_pieces(TestSite& site, NodeId file, std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += 128 * kKiB) {
    site.files().data.write(file, at, bytes.substr(at, 128 * kKiB)).take();
  }
}

TEST_CASE("a rewritten journal needs no retired key, even for what it cannot settle") {
  TestSite site(Versioning::kOff, {.encrypts = true},
                {.timers = false, .max_unsettled_bytes = 2 * kMiB});
  const std::string large = secrets(3 * kMiB + 77);
  write_in_pieces(site, site.open("streamed"), large);
  site.write("small", secrets(300)).take();
  site.fsync().take();
  site.kill();

  MasterKey key = test_key(2, "new");
  key.retired = {test_key()};
  site.store().options().master_key = key;
  site.store().start().take();
  // A site that starts below its write quorum leaves the changes in the journal.
  const auto set_away = [&site](bool is_away) {
    for (const int index : {0, 1}) site.store().drive(index).vanish(is_away);
    std::ignore = site.store()->maintain();
  };
  set_away(true);
  site.open_volume().take();
  set_away(false);
  site.volume().rewrite_journal().take();
  REQUIRE(site.volume().status().unsettled_files > 0);
  site.cut_power();

  site.store().options().master_key = test_key(2, "new");
  site.start().take();
  CHECK((site.read("streamed").take() == large));
  CHECK(site.read("small").take() == secrets(300));
}

TEST_CASE("an encrypted bucket's bytes are in clear nowhere, and its journal waits for the key") {
  for (const bool encrypts : {false, true}) {
    TestSite site(Versioning::kOff, {.encrypts = encrypts},
                  {.timers = false, .max_unsettled_bytes = 2 * kMiB});
    const std::string large = secrets(3 * kMiB + 77);
    site.write("settled", secrets(5000)).take();
    site.volume().sync().take();
    site.write("small", secrets(300)).take();
    write_in_pieces(site, site.open("streamed"), large);
    const NodeId nameless = site.open("nameless");
    site.apply({Kind::kRemove, "nameless"}).take();
    write_in_pieces(site, nameless, large);
    site.fsync().take();
    site.kill();
    CHECK(site.store().drives_hold(kSecret) == !encrypts);
    if (!encrypts) continue;

    for (const auto& key : {std::optional<MasterKey>(), std::optional(test_key(2, "other"))}) {
      site.store().options().master_key = key;
      const Result<void> started = site.start();
      REQUIRE(started.is(ErrorCode::kUnsupported));
      CHECK(started.error().message.find("master key 'key'") != std::string::npos);
      site.store().stop();
    }
    site.store().options().master_key = test_key();
    site.start().take();
    CHECK((site.read("streamed").take() == large));
    CHECK(site.read("small").take() == secrets(300));
    site.stop();
    CHECK(!site.store().drives_hold(kSecret));

    site.store().options().master_key.reset();
    site.start().take();
    CHECK(site.read("small").is(ErrorCode::kUnsupported));
    CHECK(site.write("refused", "bytes").is(ErrorCode::kUnsupported));
    site.apply({Kind::kRemove, "small"}).take();
    CHECK(site.volume().sync().ok());
  }
}

TEST_CASE("a file keeps its tags and encryption when a read of its metadata fails for a moment") {
  TestSite site(Versioning::kOff, {.encrypts = true});
  TestStore& store = site.store();
  store.set("files", settings::kEncryption, "").take();
  PutVersion put = store.put_of("files", "f", {store->hold("old")});
  put.encrypt = true;
  put.user.emplace(keys::kTagging, "class=secret");
  store.commit(std::move(put)).take();
  site.apply({Kind::kWrite, "f", "", 0, "new bytes"}).take();

  // Each drive is asked without waiting, and then with.
  for (int i = 0; i < 4; ++i) {
    store.drive(i).set_fault([left = 2](auto, const std::string& path) mutable {
      return path == "files/f/xl.meta" && left-- > 0 ? EIO : 0;
    });
  }
  CHECK_FALSE(site.volume().sync().ok());
  site.volume().sync().take();
  const ObjectVersion stored = store->stat("files", "f").take();
  CHECK(stored.size_bytes == 9);
  CHECK(is_encrypted(stored));
  CHECK(value_of(stored.user, keys::kTagging) == "class=secret");
}

TEST_CASE("a large encrypted file is written once, and a change or a rename copies no other part") {
  TestSite site(Versioning::kEnabled, {.encrypts = true});
  const auto stored_mib = [&] {
    FaultyDrive& drive = site.store().drive(0);
    uint64_t bytes = drive.used_bytes();
    for (const std::string& path : drive.files(".xlfs.sys/logs"))
      bytes -= drive.contents(path).size();
    return bytes * 2 / kMiB;
  };
  std::string bytes = pattern_bytes(18 * kMiB, 1);
  const NodeId file = site.open("f");
  write_in_pieces(site, file, bytes);
  site.files().data.release(file, true);
  site.volume().sync().take();
  CHECK(stored_mib() < 19);

  site.apply({Kind::kWrite, "f", "", 17 * kMiB, "patch"}).take();
  bytes.replace(17 * kMiB, 5, "patch");
  site.volume().sync().take();
  site.apply({Kind::kRename, "f", "g"}).take();
  site.volume().sync().take();
  CHECK(stored_mib() < 21);
  CHECK((site.store().get("files", "g").take() == bytes));
}

TEST_CASE("a file stays encrypted when its bucket no longer asks for that") {
  TestSite site(Versioning::kOff, {.encrypts = true});
  site.write("f", secrets(2 * kMiB)).take();
  site.volume().sync().take();
  site.store().set("files", settings::kEncryption, "").take();
  site.apply({Kind::kWrite, "f", "", 9, secrets(2 * kMiB)}).take();
  site.write("plain", "bytes").take();
  site.volume().sync().take();
  CHECK(!is_encrypted(site.store()->stat("files", "plain").take()));
  CHECK(!site.store().drives_hold(kSecret));
}

TEST_CASE("a quota counts unsettled bytes, and deleting makes room at once") {
  TestSite site;
  TestGuard guard(site.store().store());
  guard.quota_bytes = 1000;
  const NodeId open = site.open("open");
  CHECK(site.files().data.write(open, 0, std::string(600, 'a')).ok());
  CHECK(site.write("b", std::string(401, 'b')).is(ErrorCode::kOverQuota));
  CHECK(site.write("b", std::string(400, 'b')).ok());
  CHECK(site.apply({Kind::kTruncate, "b", "", 401}).is(ErrorCode::kOverQuota));
  CHECK(site.files().data.allocate(open, 0, 601, Allocation::kExtend).is(ErrorCode::kOverQuota));
  CHECK(site.apply({Kind::kLink, "b", "c"}).is(ErrorCode::kOverQuota));
  site.volume().sync().take();
  CHECK(site.store()->used_bytes("files") == 1000);

  guard.quota_bytes = 700;
  CHECK(site.files().data.write(open, 0, "in place").ok());
  CHECK(site.apply({Kind::kRename, "b", "c"}).ok());
  CHECK(site.apply({Kind::kRemove, "c"}).ok());
  CHECK(site.files().data.write(open, 600, std::string(100, 'a')).ok());
  CHECK(site.files().data.write(open, 700, "a").is(ErrorCode::kOverQuota));
}

TEST_CASE("where versions are kept, a quota counts the whole of a changed file") {
  TestSite site(Versioning::kEnabled);
  TestGuard guard(site.store().store());
  guard.quota_bytes = 1000;
  site.write("f", std::string(600, 'a')).take();
  site.volume().sync().take();
  CHECK(site.write("f", "b").is(ErrorCode::kOverQuota));
  CHECK(site.apply({Kind::kTruncate, "f", "", 0}).ok());
  CHECK(site.write("f", std::string(400, 'b')).ok());
}

TEST_CASE("a passive site takes no change, but settles those that it took before") {
  TestSite site;
  TestGuard guard(site.store().store());
  site.write("f", "bytes").take();
  const NodeId open = site.open("f");
  guard.is_passive = true;
  for (const Step& step :
       {Step{Kind::kCreate, "g"}, Step{Kind::kMkdir, "g"}, Step{Kind::kWrite, "f", "", 0, "x"},
        Step{Kind::kTruncate, "f"}, Step{Kind::kChmod, "f"}, Step{Kind::kLink, "f", "g"},
        Step{Kind::kRename, "f", "g"}, Step{Kind::kRemove, "f"}}) {
    INFO(step.str());
    CHECK(site.apply(step).is(ErrorCode::kReadOnly));
  }
  CHECK(site.files().data.write(open, 0, "x").is(ErrorCode::kReadOnly));
  site.volume().sync().take();
  CHECK(site.store().get("files", "f").take() == "bytes");
}

TEST_CASE("under default retention an open file keeps one checkpoint, and is locked when closed") {
  TestSite site;
  TestStore& store = site.store();
  store
      .set("files", settings::kObjectLock,
           "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>"
           "<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>"
           "</ObjectLockConfiguration>")
      .take();
  const NodeId log = site.open("log");
  for (uint64_t i = 0; i < 3; ++i) {
    site.files().data.write(log, i, "x").take();
    site.volume().sync().take();
    const std::vector<ObjectVersion> versions = store->versions("files", "log").take();
    REQUIRE(versions.size() == 1);
    CHECK(store.commit(RemoveVersion{"files", "log", versions[0].id}).is(ErrorCode::kLocked));
  }
  site.files().data.release(log, true);
  site.volume().sync().take();
  const ObjectVersion closed = store->stat("files", "log").take();
  CHECK(retention_of(closed.user).has_value());
  CHECK(store->versions("files", "log")->size() == 1);

  // A checkpoint that is given a hold of its own outlasts the next one.
  const NodeId again = site.open("log");
  site.files().data.write(again, 0, "y").take();
  site.volume().sync().take();
  const VersionId held = store->stat("files", "log")->id;
  store
      .commit(UpdateVersion{"files", "log", held,
                            [](ObjectVersion& it) { set_legal_hold(it.user, true); }})
      .take();
  site.files().data.write(again, 0, "z").take();
  site.volume().sync().take();
  site.files().data.release(again, true);
  site.apply({Kind::kRemove, "log"}).take();
  site.volume().sync().take();
  CHECK(store.get("files", "log", closed.id).take() == "xxx");
  CHECK(store.get("files", "log", held).take() == "yxx");
}

}  // namespace
}  // namespace xlfs

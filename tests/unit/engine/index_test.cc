#include <doctest/doctest.h>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/index/page_tree.h"
#include "engine/index/row.h"
#include "tests/support/engine/seed_count.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

using Names = std::vector<std::string>;

std::map<std::string, std::string> items_of_tree(PageFiles& files, const TreeTop& top) {
  std::map<std::string, std::string> items;
  std::string from;
  while (const auto found = seek_in_tree(files, top, from, PageFiles::Reach::kDrives).take()) {
    items.emplace(found->item.key, found->item.value);
    from = concat(found->item.key, '\0');
  }
  return items;
}

uint64_t bytes_of_pages(PageFiles& files, const PageRef& top) {
  uint64_t bytes = top.size_bytes;
  if (const auto page = files.read(top).take(); page->height() > 0) {
    for (const Page::Item& item : page->items())
      bytes += bytes_of_pages(files, Page::child_of(item));
  }
  return bytes;
}

TEST_CASE("a tree of pages agrees with a map, and leaves no page behind") {
  const Logger logger(Logger::Level::kOff);
  for (uint64_t seed = 0; seed < seed_count(3); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const auto drive = std::make_shared<FaultyDrive>("d");
    DriveSet drives({drive}, 0, std::nullopt, logger);
    drives.set_online(0);
    PageFiles files(drives);
    std::map<std::string, std::string> expected;
    TreeTop top;
    TreeUpdate update{drives.all()};
    int greatest_height = 0;
    for (int round = 0; round < 25; ++round) {
      TreeChanges changes;
      if (random() % 4 == 0) changes.cleared.insert(concat(random() % 3, '/'));
      std::erase_if(expected, [&](const auto& item) { return changes.is_cleared(item.first); });
      for (uint64_t left = round == 0 ? 400 : random() % 2 == 0 ? 2 : 60; left > 0; --left) {
        // Long keys make a high tree of few items.
        const std::string key = concat(random() % 3, '/', random() % 200, std::string(4000, 'k'));
        const bool removes = random() % 3 == 0;
        changes.values[key] = removes ? std::nullopt : std::optional(concat(round));
        removes ? void(expected.erase(key)) : void(expected[key] = concat(round));
      }
      top = update_tree(files, top, changes, update).take();
      files.remove(std::exchange(update.replaced, {}));
      REQUIRE((items_of_tree(files, top) == expected));
      REQUIRE(drive->files(paths::kIndex).size() == files_of_tree(files, top).take().size());
      uint64_t stored_bytes = 0;
      for (const auto& path : drive->files(paths::kIndex))
        stored_bytes += drive->contents(path).size();
      REQUIRE(stored_bytes == (top ? bytes_of_pages(files, *top) : 0));
      if (top) greatest_height = std::max(greatest_height, files.read(*top).take()->height());
    }
    CHECK(greatest_height >= 2);
    CHECK(!update_tree(files, top, {.cleared = {""}}, update).take());
  }
}

TEST_CASE("neighbouring pages share a file until one changes, and a dead page leaves memory") {
  const Logger logger(Logger::Level::kOff);
  const auto drive = std::make_shared<FaultyDrive>("d");
  DriveSet drives({drive}, 0, std::nullopt, logger);
  drives.set_online(0);
  PageFiles files(drives);
  TreeChanges changes;
  for (int i = 1000; i < 2000; ++i) changes.values[concat(i)] = std::string(500, 'v');
  TreeUpdate update{drives.all()};
  const TreeTop first = update_tree(files, {}, changes, update).take();
  REQUIRE(files.read(*first).take()->items().size() > 10);
  CHECK(drive->files(paths::kIndex).size() == 2);

  const TreeTop second = update_tree(files, first, {.values = {{"1500", "new"}}}, update).take();
  files.remove(update.replaced);
  // The top, the changed page, and the pages on either side of it.
  CHECK(drive->files(paths::kIndex).size() == 4);
  CHECK(items_of_tree(files, second).size() == 1000);
  CHECK(files.read(*first, PageFiles::Reach::kMemoryOnly).is(ErrorCode::kBusy));
}

TEST_CASE("a row gives back common and uncommon metadata alike") {
  const ObjectVersion version{
      .user = {{"etag", "REPLICA"}, {"ETAG", ""}, {"content-type", "application/octet-stream"}},
      .system = {{"", "etag"}, {"x-minio-internal-xlfs-inode", "\x17"}}};
  const auto back = version_in(*row_of(version));
  REQUIRE(back.has_value());
  CHECK(back->user == version.user);
  CHECK(back->system == version.system);
  CHECK(row_of(version)->find("x-minio-internal") == std::string::npos);
}

void put_keys(TestStore& site, const Names& keys) {
  Batch batch;
  for (const std::string& key : keys) batch.operations.emplace_back(site.put_of("books", key, {}));
  site->commit(std::move(batch)).take();
}

Names numbered(std::string_view prefix, int count) {
  Names names;
  for (int i = 0; i < count; ++i) names.push_back(concat(prefix, 10000 + i));
  return names;
}

void forbid_reading_metadata(TestStore& site, bool forbids = true) {
  for (int i = 0; i < 4; ++i) {
    site.drive(i).set_fault([forbids](FaultyDrive::Call call, const std::string& path) {
      return forbids && call == FaultyDrive::Call::kRead && path.starts_with("books") ? EIO : 0;
    });
  }
}

Names listed_keys(TestStore& site, ListQuery query) {
  Names keys;
  for (bool has_more = true; has_more; query.after_key = keys.empty() ? "" : keys.back()) {
    const ListPage page = site->list(query).take();
    for (const ListEntry& entry : page.entries) keys.push_back(entry.key);
    has_more = page.truncated;
  }
  return keys;
}

// A look at the far future, and a listing of all versions, always go to the drives.
void check_index_against_drives(TestStore& site, const std::string& prefix = "") {
  const auto row = [](const auto& version) { return version ? row_of(*version) : Row(); };
  Names live;
  for (const std::string& name : site->child_names("books", prefix).take()) {
    CAPTURE(prefix + name);
    const Child truth = site->child("books", prefix, name, Moment(Timestamp::max())).take();
    const Child told = site->child("books", prefix, name).take();
    REQUIRE(told.is_directory == truth.is_directory);
    REQUIRE((row(told.object) == row(truth.object) && row(told.marker) == row(truth.marker)));
    if (truth.object || truth.is_directory) live.push_back(name);
    check_index_against_drives(site, concat(prefix, name, '/'));
  }
  if (site->status().has_whole_index) REQUIRE(site->live_names("books", prefix).take() == live);

  Names keys;
  Names groups;
  for (const ListEntry& entry :
       site->list({.bucket = "books", .prefix = prefix, .all_versions = true, .limit = SIZE_MAX})
           .take()
           .entries) {
    if (!entry.is_current || entry.version->delete_marker) continue;
    keys.push_back(entry.key);
    const size_t slash = entry.key.find('/', prefix.size());
    const std::string group = entry.key.substr(0, slash == std::string::npos ? slash : slash + 1);
    if (groups.empty() || groups.back() != group) groups.push_back(group);
  }
  REQUIRE(listed_keys(site, {.bucket = "books", .prefix = prefix, .limit = 3}) == keys);
  REQUIRE(listed_keys(site, {.bucket = "books", .prefix = prefix, .delimiter = "/", .limit = 2}) ==
          groups);
}

void erase_everywhere(TestStore& site, const std::string& path) {
  for (int i = 0; i < 4; ++i) remove_tree(site.drive(i), path).take();
}

TEST_CASE("the index agrees with the drives through changes, power cuts and its own loss") {
  for (uint64_t seed = 0; seed < seed_count(6); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const Versioning versioning = seed % 2 == 0 ? Versioning::kOff : Versioning::kEnabled;
    TestStore site({.seed = seed});
    site.make_bucket("books", versioning);
    for (int step = 0; step < 80; ++step) {
      std::string key;
      for (uint64_t depth = 1 + random() % 3; depth > 0; --depth)
        key += concat(std::array{"a", "a-", "b"}[random() % 3], '/');
      if (random() % 3 != 0) key.pop_back();
      const uint64_t kind = random() % 24;
      if (kind < 10) {
        site.put("books", key, key.ends_with('/') ? "" : concat(step)).take();
      } else if (kind < 18) {
        site.erase("books", key).take();
      } else if (kind < 21) {
        // The first round may only find out that pages are lost.
        for (int round = 0; round < 2; ++round) site->maintain().take();
        REQUIRE(site->status().has_whole_index);
      } else if (kind == 21) {
        site.commit(RemoveBucket{"books", true}).take();
        site.make_bucket("books", versioning);
      } else {
        site.power().fail_after(random() % 60);
        std::ignore = site->flush();
        site.cut_power();
        site.restart();
        if (kind == 22) erase_everywhere(site, paths::kIndex);
      }
      if (step % 4 == 3) check_index_against_drives(site);
    }
  }
}

TEST_CASE("a directory is listed without its xl.meta files, and without its deleted names") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  put_keys(site, numbered("d/", 300));
  site->flush().take();
  site.erase("books", "d/10000").take();
  put_keys(site, {"d/sub/"});
  SUBCASE("after a stop") {}
  SUBCASE("after a power cut") {
    site.cut_power();
  }
  SUBCASE("after the loss of a drive") {
    site.stop();
    site.drive(1).replace();
  }
  site.restart();
  forbid_reading_metadata(site);
  const Names names = site->live_names("books", "d/").take();
  CHECK(names.size() == 300);
  CHECK(names.front() == "10001");
  CHECK(site->child("books", "d/", "10299").take().object.has_value());
  CHECK(site->child("books", "d/", "sub").take().marker.has_value());
  CHECK(!site->child("books", "d/", "10000").take().object);
  CHECK(listed_keys(site, {"books"}).size() == 300);
}

TEST_CASE("an index that is out of date is not trusted, and is built again") {
  TestStore site;
  site.make_bucket("books");
  put_keys(site, {"kept", "removed"});
  site.restart();
  std::array<std::map<std::string, std::string>, 4> old_files;
  const std::string roots = paths::log_directory(1, "index");
  for (int i = 0; i < 4; ++i) {
    for (const std::string& directory : {std::string(paths::kIndex), roots}) {
      for (const std::string& path : site.drive(i).files(directory))
        old_files[i][path] = site.drive(i).contents(path);
    }
  }
  const auto old_file_in = [&](std::string_view directory) {
    for (const auto& files : old_files) {
      for (const auto& [path, bytes] : files) {
        if (path.starts_with(directory)) return bytes;
      }
    }
    broken_invariant("the index was not saved");
  };
  const auto put_old_bytes_in = [&](const std::string& directory) {
    for (int i = 0; i < 4; ++i) {
      for (const std::string& path : site.drive(i).files(directory))
        write_file(site.drive(i), path, old_file_in(directory)).take();
    }
  };
  put_keys(site, {"added"});
  SUBCASE("writes to the index were lost") {
    site.erase("books", "removed").take();
    site.stop();
    SUBCASE("to its pages") {
      put_old_bytes_in(paths::kIndex);
    }
    SUBCASE("to its root") {
      put_old_bytes_in(roots);
    }
    SUBCASE("to all of it") {
      erase_everywhere(site, roots);
      for (int i = 0; i < 4; ++i) {
        for (const auto& [path, bytes] : old_files[i])
          replace_file(site.drive(i), path, bytes, Flush::kYes).take();
      }
    }
  }
  SUBCASE("MinIO has run") {
    site.stop();
    erase_everywhere(site, paths::kSentinel);
    erase_everywhere(site, "books/removed");
  }
  site.restart();
  CHECK(site->live_names("books", "").take() == Names{"added", "kept"});
  CHECK(!site->status().has_whole_index);

  for (int round = 0; round < 2; ++round) site->maintain().take();
  size_t pages = 0;
  for (int i = 0; i < 4; ++i) pages += site.drive(i).files(paths::kIndex).size();
  CHECK(pages == 2);
  site.restart();
  forbid_reading_metadata(site);
  CHECK(site->live_names("books", "").take() == Names{"added", "kept"});
}

TEST_CASE("a build of the index takes in the changes that are made meanwhile") {
  TestStore site({.drives = 1, .background = true});
  site.make_bucket("books");
  const Names keys = numbered("", 5000);
  put_keys(site, keys);
  site.stop();
  remove_tree(site.drive(0), paths::log_directory(1, "index")).take();
  site.restart();
  std::set<std::string> expected(keys.begin(), keys.end());
  for (size_t i = 0; !site->status().has_whole_index; i += 37) {
    const std::string& key = keys[i % keys.size()];
    const bool removes = expected.erase(key) > 0;
    removes ? void(site.erase("books", key).take()) : put_keys(site, {*expected.insert(key).first});
  }
  CHECK((site->live_names("books", "").take() == Names(expected.begin(), expected.end())));
}

TEST_CASE("the index gives way to the drives for a key that was changed behind its back") {
  TestStore site;
  site.make_bucket("books");
  put_keys(site, {"gone", "rotten"});
  site.restart();
  erase_everywhere(site, "books/gone");
  for (int i = 0; i < 4; ++i) {
    const std::string file = site.drive(i).contents("books/rotten/xl.meta");
    replace_file(site.drive(i), "books/copied/xl.meta", file, Flush::kNo).take();
    write_file(site.drive(i), "books/rotten/xl.meta", "rot").take();
  }
  REQUIRE(site->child("books", "", "gone").take().object.has_value());
  SUBCASE("once the key has been opened") {
    for (const char* key : {"copied", "gone", "rotten"}) std::ignore = site->open("books", key);
  }
  SUBCASE("once it has been healed") {
    site->heal({}, {}).take();
  }
  SUBCASE("once it has been deleted") {
    site.commit(DeleteKey{"books", "gone"}).take();
    for (const char* key : {"copied", "rotten"}) site->heal_key("books", key, {}).take();
  }
  CHECK(!site->child("books", "", "gone").take().object);
  CHECK(site->child("books", "", "copied").take().object.has_value());
  CHECK(site->child("books", "", "rotten").is(ErrorCode::kCorrupt));
}

TEST_CASE("a small version is opened from fewer drives only if they have the current one") {
  for (int first_stale = 0; first_stale < 4; ++first_stale) {
    TestStore site;
    site.make_bucket("books");
    site.put("books", "key", "old").take();
    const std::array stale{first_stale, (first_stale + 1) % 4};
    const std::array old{site.drive(stale[0]).contents("books/key/xl.meta"),
                         site.drive(stale[1]).contents("books/key/xl.meta")};
    site.put("books", "key", "new").take();
    std::set<int> drives_read;
    for (int i = 0; i < 4; ++i) {
      site.drive(i).set_fault([&drives_read, i](FaultyDrive::Call, const std::string& path) {
        if (path.starts_with("books")) drives_read.insert(i);
        return 0;
      });
    }
    CHECK(site.get("books", "key", VersionId()).take() == "new");
    CHECK(drives_read.size() == 2);
    forbid_reading_metadata(site, false);
    for (const int i : {0, 1}) write_file(site.drive(stale[i]), "books/key/xl.meta", old[i]).take();
    CHECK(site.get("books", "key", VersionId()).take() == "new");
  }
}

TEST_CASE("a bucket that was put on the drives by hand is not taken to be empty") {
  TestStore site;
  site.make_bucket("books");
  put_keys(site, {"key"});
  site.stop();
  for (int i = 0; i < 4; ++i) site.drive(i).rename("books", "moved").take();
  site.restart();
  CHECK(site->live_names("moved", "").take() == Names{"key"});
}

TEST_CASE("the index is not built from drives that have lost their contents unnoticed") {
  TestStore site;
  site.make_bucket("books");
  put_keys(site, {"key"});
  site.stop();
  erase_everywhere(site, paths::log_directory(1, "index"));
  site.restart();
  // Each drive seems empty from the moment at which the build first reads the bucket.
  for (int i = 0; i < 4; ++i) {
    site.drive(i).set_fault([is_gone = false](FaultyDrive::Call, const std::string& path) mutable {
      is_gone = is_gone || path.starts_with("books");
      return is_gone ? ENOENT : 0;
    });
  }
  std::ignore = site->maintain();
  forbid_reading_metadata(site, false);
  for (int round = 0; round < 2; ++round) site->maintain().take();
  CHECK(site->status().has_whole_index);
  CHECK(site->live_names("books", "").take() == Names{"key"});
}

TEST_CASE("changes are not lost to the index while its pages cannot be written") {
  TestStore site;
  site.make_bucket("books");
  put_keys(site, {"first", "second"});
  for (int i = 0; i < 4; ++i) {
    site.drive(i).set_fault([](FaultyDrive::Call call, const std::string& path) {
      return call == FaultyDrive::Call::kWrite && path.starts_with(paths::kIndex) ? ENOSPC : 0;
    });
  }
  site->flush().take();
  site.erase("books", "first").take();
  put_keys(site, {"third"});
  site->flush().take();
  forbid_reading_metadata(site, false);
  site.restart();
  forbid_reading_metadata(site);
  CHECK(site->live_names("books", "").take() == Names{"second", "third"});
}

}  // namespace
}  // namespace xlfs

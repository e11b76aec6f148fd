#include "tests/support/engine/test_store.h"

#include <cstdlib>
#include <cstring>

#include "engine/api/bucket_settings.h"
#include "engine/api/metadata_keys.h"
#include "engine/base/text.h"

namespace xlfs {

std::string pattern_bytes(size_t size_bytes, uint64_t seed) {
  std::string bytes(size_bytes + sizeof seed, '\0');
  for (size_t offset = 0; offset < size_bytes; offset += sizeof seed) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    const uint64_t word = seed ^ seed >> 29;
    std::memcpy(bytes.data() + offset, &word, sizeof word);
  }
  bytes.resize(size_bytes);
  return bytes;
}

Result<std::string> read_all(const OpenVersion& version) {
  std::string bytes(version.version.size_bytes, '\0');
  std::span<char> rest(bytes);
  for (const PartPtr& part : version.parts) {
    XLFS_TRY(part->read(0, rest.first(part->size_bytes())));
    rest = rest.subspan(part->size_bytes());
  }
  return bytes;
}

MasterKey test_key(uint64_t seed, std::string id) {
  return {std::move(id), pattern_bytes(32, seed)};
}

TestStore::TestStore(const TestStoreOptions& options)
    : encrypts_(options.encrypts),
      logger_(std::getenv("XLFS_TEST_LOG") != nullptr ? Logger::Level::kDebug
                                                      : Logger::Level::kOff),
      options_{.parity = options.parity,
               .background = options.background,
               .log_segment_bytes = 32 * kKiB,
               .trim_bytes = 8 * kMiB,
               .ballast = options.ballast,
               .master_key = options.encrypts ? std::optional(test_key()) : std::nullopt,
               .history = options.history},
      random_(options.seed),
      source_(0, options.drives) {
  options_.find_drive = [this](const std::string& name) {
    return drives_.at(parse_integer<size_t>(name.substr(1)).value());
  };
  make_drives(options.drives);
  restart();
}

std::vector<std::string> TestStore::make_drives(int count) {
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) {
    names.push_back(concat("d", drives_.size()));
    drives_.push_back(std::make_shared<FaultyDrive>(names.back(), power_));
  }
  return names;
}

void TestStore::add_pool(int drives, std::optional<int> parity) {
  store().add_pool(make_drives(drives), parity).take();
  restart();
}

LocalStore& TestStore::store() {
  invariant(store_ != nullptr, "the test's store is not running");
  return *store_;
}

void TestStore::stop() {
  if (store_) store_->close().take();
  store_.reset();
}

void TestStore::kill() {
  power_->fail_now();
  store_.reset();
  power_->restore();
}

void TestStore::cut_power() {
  kill();
  for (const auto& one : drives_) one->cut_power(random_());
}

void TestStore::lose_drives(const std::vector<int>& indexes) {
  for (const int index : indexes) drive(index).vanish();
}

Result<void> TestStore::start() {
  invariant(store_ == nullptr, "the test's store is already running");
  store_ = XLFS_TRY(LocalStore::open_drives(drives(), options_, clock_, logger_));
  return {};
}

void TestStore::restart() {
  if (store_) std::ignore = store_->close();
  store_.reset();
  start().take();
}

Result<CommittedBatch> TestStore::commit(Operation operation) {
  Batch batch;
  batch.operations.push_back(std::move(operation));
  return store().commit(std::move(batch));
}

void TestStore::make_bucket(const std::string& bucket, Versioning versioning) {
  commit(MakeBucket{bucket, clock_.now()}).take();
  if (encrypts_) {
    set(bucket, settings::kEncryption,
        "<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault>"
        "<SSEAlgorithm>AES256</SSEAlgorithm></ApplyServerSideEncryptionByDefault></Rule>"
        "</ServerSideEncryptionConfiguration>")
        .take();
  }
  if (versioning == Versioning::kOff) return;
  SetBucketSetting setting = enable_versioning(bucket, clock_.now());
  if (versioning == Versioning::kSuspended) {
    setting.setting.document =
        "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>";
  }
  commit(std::move(setting)).take();
}

Result<CommittedBatch> TestStore::set(const std::string& bucket, std::string_view setting,
                                      std::string document) {
  return commit(
      SetBucketSetting{bucket, std::string(setting), {std::move(document), clock_.now()}});
}

bool TestStore::drives_hold(std::string_view bytes) {
  for (const auto& one : drives_) {
    for (const std::string& path : one->files()) {
      if (one->contents(path).find(bytes) != std::string::npos) return true;
    }
  }
  return false;
}

Result<PartPtr> TestStore::part(std::string_view bytes) {
  if (bytes.size() <= kBlockBytes) return store().hold(std::string(bytes));
  const auto writer = XLFS_TRY(store().stage({.encrypt = encrypts_, .part_number = 1}));
  XLFS_TRY(writer->append(bytes));
  return writer->finish();
}

PutVersion TestStore::put_of(const std::string& bucket, const std::string& key,
                             std::vector<PartPtr> parts) {
  PutVersion put{bucket, key, clock_.now(), std::move(parts)};
  put.user.emplace(keys::kEtag, to_hex(random_bytes(16)) + "-1");
  return put;
}

Result<Change> TestStore::put(const std::string& bucket, const std::string& key,
                              std::string_view bytes) {
  PartPtr staged = XLFS_TRY(part(bytes));
  return XLFS_TRY(commit(put_of(bucket, key, {std::move(staged)}))).changes.front();
}

Result<Change> TestStore::erase(const std::string& bucket, const std::string& key) {
  return XLFS_TRY(commit(DeleteKey{bucket, key, clock_.now()})).changes.front();
}

Result<std::string> TestStore::get(const std::string& bucket, const std::string& key,
                                   std::optional<VersionId> id) {
  const auto version = XLFS_TRY(store().open(bucket, key, id));
  if (version->version.delete_marker) return Error{ErrorCode::kNotFound, key + " is deleted"};
  return read_all(*version);
}

Contents contents_of(TestStore& site) {
  Contents contents;
  for (const BucketInfo& bucket : site->buckets().take()) {
    contents[bucket.name] = "";
    for (const ListEntry& entry :
         site->list({.bucket = bucket.name, .all_versions = true}).take().entries) {
      std::string name = concat(bucket.name, "/", entry.key);
      while (contents.contains(name)) name += "~";
      const ObjectVersion& version = *entry.version;
      contents[name] =
          version.delete_marker ? "deleted" : site.get(bucket.name, entry.key, version.id).take();
    }
  }
  return contents;
}

}  // namespace xlfs

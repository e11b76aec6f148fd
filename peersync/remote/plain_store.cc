// The store for a plain S3 server, which takes a batch key by key.
#include "peersync/remote/endpoint_store.h"
#include "peersync/remote/remote_past.h"
#include "peersync/remote/write_order.h"

namespace xlfs::remote {
namespace {

constexpr size_t kWritesAtOnce = 32;

std::unique_ptr<Lister> make_s3_lister(S3Client& client) {
  return std::make_unique<S3Lister>(client);
}

class PlainStore final : public EndpointStore {
 public:
  explicit PlainStore(Ingredients given) : EndpointStore(std::move(given), make_s3_lister) {}

  Result<Capacity> capacity() override { return kNominalCapacity; }

  Result<void> refresh(std::string_view bucket, std::string_view key, Next next) override {
    if (next == Next::kDecide && was_cut_off_ && client_.product() == Product::kMinio)
      lister_.suspect(bucket, key);
    return EndpointStore::refresh(bucket, key, next);
  }

  Result<void> check_fits(std::string_view key, const Metadata& user,
                          const Metadata& system) const override {
    return check_fits_s3(key, user, system);
  }

  DirectoryMover* mover() override { return nullptr; }
  SharedPast* past() override { return past_.get(); }

  Result<void> find_abilities() override {
    if (!bucket_.empty()) XLFS_TRY(probe_.find_out(bucket_, prefix_));
    return {};
  }

 private:
  bool learn_from_read(const Location& known, const ObjectPtr& found, SteadyTime asked) override {
    names_.learn(known.bucket, known.key, found, asked);
    return true;
  }

  Result<std::vector<Change>> apply_all(std::vector<Operation> operations) override {
    const std::vector<std::vector<size_t>> waves = waves_of(operations);
    std::vector<Change> changes(operations.size());
    const auto apply_at = [&](size_t i) -> Result<void> {
      changes[i] = XLFS_TRY(apply(operations[i]));
      return {};
    };
    const auto apply_waves = [&]() -> Result<void> {
      for (const std::vector<size_t>& wave : waves) {
        const auto apply_member = [&](size_t i) { return apply_at(wave[i]); };
        XLFS_TRY(run_in_parallel(wave.size(), kWritesAtOnce, apply_member, is_outage));
      }
      return {};
    };
    XLFS_TRY(writer_.run_batch(apply_waves));
    return changes;
  }

  Result<Change> apply(const Operation& operation) {
    if (const auto* put = std::get_if<PutVersion>(&operation)) return apply_put(*put);
    const auto* deletion = std::get_if<DeleteKey>(&operation);
    return deletion != nullptr ? apply_deletion(*deletion) : change_bucket(operation);
  }

  Result<Change> apply_put(const PutVersion& put) {
    const ObjectWriter::Expectation expected = expectation_in(put.system);
    const std::string old_key = XLFS_TRY(stored_key(put.bucket, put.key, expected));
    Result<ObjectPtr> written = writer_.put(put, old_key == put.key ? expected : "");
    // Drop the change, or no sync could succeed, since each new file changes the root's times.
    if (!written && put.key == root_key() && is_refusal(written.error())) {
      warn_of_root(written.error().message);
      return Change{Change::Kind::kVersionAdded, put.bucket, put.key};
    }
    const ObjectPtr stored = XLFS_TRY(written);
    if (old_key != put.key) XLFS_TRY(writer_.remove(put.bucket, old_key, expected));
    return added(put.bucket, put.key, *stored);
  }

  Result<Change> apply_deletion(const DeleteKey& deletion) {
    const ObjectWriter::Expectation expected = expectation_in(deletion.system);
    const std::string key = XLFS_TRY(stored_key(deletion.bucket, deletion.key, expected));
    XLFS_TRY(writer_.remove(deletion.bucket, key, expected));
    return Change{Change::Kind::kVersionRemoved, deletion.bucket, deletion.key};
  }

  const std::unique_ptr<SharedPast> past_ =
      make_versioned_past(client_, lister_, objects_, freshness_);
};

}  // namespace

std::unique_ptr<RemoteStore> make_plain_store(EndpointStore::Ingredients given) {
  return std::make_unique<PlainStore>(std::move(given));
}

}  // namespace xlfs::remote

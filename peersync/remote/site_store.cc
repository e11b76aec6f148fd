// The store for an xlfs site, which takes a bucket's writes in one step, and moves directories.
#include "engine/api/metadata_keys.h"
#include "peersync/remote/endpoint_store.h"
#include "peersync/remote/remote_past.h"
#include "peersync/remote/site_lister.h"
#include "peersync/remote/site_mover.h"
#include "peersync/remote/site_writer.h"

namespace xlfs::remote {
namespace {

constexpr auto kSpaceLifetime = 1s;

std::unique_ptr<Lister> make_site_lister(S3Client& client) {
  return std::make_unique<SiteLister>(client);
}

class RemoteSiteStore final : public EndpointStore {
 public:
  RemoteSiteStore(Ingredients given, std::optional<DirectoryMove> open_move)
      : EndpointStore(std::move(given), make_site_lister),
        mover_(client_, names_, objects_, state_.drive(), std::move(open_move)) {
    objects_.set_move_wait([this](std::string_view bucket, std::string_view key) -> Result<void> {
      XLFS_TRY(mover_.locate(bucket, key));
      return {};
    });
  }

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override {
    return despite_moves(
        bucket, key, [&](std::string_view place) { return EndpointStore::stat(bucket, place); });
  }

  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                  std::string_view key) override {
    return despite_moves(bucket, key,
                         [&](std::string_view place) -> Result<std::shared_ptr<const OpenVersion>> {
                           return objects_.open(XLFS_TRY(require(bucket, place)), key);
                         });
  }

  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override {
    return despite_moves(bucket, prefix, [&](std::string_view place) {
      return EndpointStore::child_names(bucket, place);
    });
  }

  Result<void> refresh(std::string_view bucket, std::string_view key, Next next) override {
    return despite_moves(bucket, key, [&](std::string_view place) {
      return EndpointStore::refresh(bucket, place, next);
    });
  }

  // `df` must not hang in an outage, so it then shows the last answer.
  Result<Capacity> capacity() override {
    const std::lock_guard lock(space_mutex_);
    if (steady_now() > space_asked_at_ + kSpaceLifetime) {
      const Interruption limit = impatience();
      if (const auto space = ask_site_for_space(client_); space && *space) space_ = **space;
      space_asked_at_ = steady_now();
    }
    return space_;
  }

  Result<void> check_fits(std::string_view key, const Metadata&, const Metadata&) const override {
    if (key.size() <= site_wire::kMaxKeyBytes) return {};
    return Error(ErrorCode::kNameTooLong,
                 "a path on a mount of a site's URL may have 16,000 bytes");
  }

  DirectoryMover* mover() override { return &mover_; }
  SharedPast* past() override { return past_.get(); }
  // What a site can do is known without trying it.
  Result<void> find_abilities() override { return {}; }

 private:
  // Runs `read` on the key under which the site has `key` now.
  template <typename Read>
  auto despite_moves(std::string_view bucket, std::string_view key, const Read& read)
      -> decltype(read(key)) {
    for (;;) {
      const uint64_t moves = mover_.moves_begun();
      auto found = read(XLFS_TRY(mover_.locate(bucket, key)));
      if (mover_.moves_begun() == moves) return found;
    }
  }

  Result<Child> read_child(std::string_view bucket, std::string_view prefix,
                           std::string_view name) override {
    return despite_moves(bucket, prefix, [&](std::string_view place) -> Result<Child> {
      // A site can have a key that is too long to be asked for, which must not pass for absent.
      XLFS_TRY(check_fits(concat(place, name, '/'), {}, {}));
      return EndpointStore::read_child(bucket, place, name);
    });
  }

  // A site's reply to a GET lacks some of the metadata, and can only confirm the bytes.
  bool learn_from_read(const Location& known, const ObjectPtr& found, SteadyTime) override {
    return found->etag == known.object->etag;
  }

  // Gives each put and deletion that changes an rclone symlink the key that the link has.
  Result<void> aim_at_stored_keys(std::vector<Operation>& operations) {
    for (size_t i = 0, count = operations.size(); i < count; ++i) {
      if (auto* removal = std::get_if<DeleteKey>(&operations[i]))
        removal->key =
            XLFS_TRY(stored_key(removal->bucket, removal->key, expectation_in(removal->system)));
      auto* const put = std::get_if<PutVersion>(&operations[i]);
      if (put == nullptr) continue;
      std::string key = XLFS_TRY(stored_key(put->bucket, put->key, expectation_in(put->system)));
      DeleteKey link{put->bucket, std::move(key)};
      if (link.key == put->key) continue;
      set_value(link.system, kExpectedEtag,
                std::exchange(put->system[std::string(kExpectedEtag)], ""));
      operations.emplace_back(std::move(link));
    }
    return {};
  }

  Result<std::vector<Change>> apply_all(std::vector<Operation> operations) override {
    XLFS_TRY(aim_at_stored_keys(operations));
    std::vector<Change> changes;
    std::map<std::string, std::vector<const Operation*>> writes;
    for (Operation& operation : operations) {
      if (auto* put = std::get_if<PutVersion>(&operation)) {
        if (put->key == root_key()) set_value(put->system, kMayBeDropped, "1");
        writes[put->bucket].push_back(&operation);
        changes.push_back({Change::Kind::kVersionAdded, put->bucket, put->key});
      } else if (const auto* removal = std::get_if<DeleteKey>(&operation)) {
        writes[removal->bucket].push_back(&operation);
        changes.push_back({Change::Kind::kVersionRemoved, removal->bucket, removal->key});
      } else {
        changes.push_back(XLFS_TRY(change_bucket(operation)));
      }
    }
    for (const auto& [bucket, its_writes] : writes) {
      OpenObjects::Stored stored = XLFS_TRY(site_writer_.commit(bucket, its_writes));
      for (Change& change : changes) {
        if (change.bucket != bucket || change.kind != Change::Kind::kVersionAdded) continue;
        if (const ObjectPtr object = stored[change.key]) {
          change = added(bucket, change.key, *object);
        } else if (change.key == root_key()) {
          warn_of_root("this account may not write them");
        }
      }
    }
    return changes;
  }

  SiteWriter site_writer_{client_, names_, objects_};
  SiteMover mover_;
  const std::unique_ptr<SharedPast> past_ = make_site_past(client_, lister_, objects_, freshness_);
  std::mutex space_mutex_;
  Capacity space_ = kNominalCapacity;
  SteadyTime space_asked_at_ = SteadyTime::min();
};

}  // namespace

std::unique_ptr<RemoteStore> make_site_store(EndpointStore::Ingredients given,
                                             std::optional<DirectoryMove> open_move) {
  return std::make_unique<RemoteSiteStore>(std::move(given), std::move(open_move));
}

}  // namespace xlfs::remote

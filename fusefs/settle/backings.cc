#include "fusefs/settle/backings.h"

#include "fusefs/journal/file_parts.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/batch_builder.h"

namespace xlfs {
namespace {

// A site's drives hold any key and any metadata, and no version goes without the mount's knowing.
class SiteBacking final : public Backing {
 public:
  SiteBacking(SiteStore& store, bool stores_patches, StoreRepair* repair)
      : Backing(store,
                {.reports_changes = true,
                 .commits_atomically = true,
                 .has_hard_links = true,
                 .stores_patches = stores_patches,
                 .announces_waits = true,
                 .cache_lifetime = 24h,
                 .read_helpers = 7},
                &store, &store, repair),
        site_(store) {}

  uint64_t journal_mark() const override { return site_.journal_mark(); }
  bool is_damage(const Error& error) const override { return error.code == ErrorCode::kCorrupt; }
  std::string_view identifying_etag(std::string_view) const override { return {}; }
  Result<Timestamp> date_of_implied(std::string_view path) const override {
    return XLFS_TRY(site_.bucket(bucket_of(path))).created_at;
  }
  Result<void> refresh(std::string_view, bool) const override { return {}; }
  Result<BucketTraits> traits_of(std::string_view bucket) const override {
    const BucketInfo info = XLFS_TRY(site_.bucket(bucket));
    return BucketTraits{info.versioning == Versioning::kEnabled, info.encrypts};
  }
  bool journals_whole(uint64_t) const override { return false; }
  bool server_takes_patches() const override { return false; }
  Metadata fields_to_carry(const ObjectVersion&) const override { return {}; }
  uint32_t counted_metadata_bytes(const ObjectVersion&) const override { return 0; }
  Result<void> check_fits(std::string_view, std::string_view, const Attributes&,
                          uint32_t) const override {
    return {};
  }
  Result<void> check_key_fits(std::string_view) const override { return {}; }

 private:
  SiteStore& site_;
};

class SharedBacking final : public Backing {
 public:
  explicit SharedBacking(SharedStore& store)
      : Backing(store, {.commits_atomically = store.mover() != nullptr,
                        .has_hard_links = store.mover() != nullptr,
                        .has_size_limits = true,
                        .settling_makes_room = true,
                        .waits_out_outages = true,
                        .cache_lifetime = store.freshness(),
                        .read_helpers = 31}),
        server_(store) {}

  // A shared store keeps no mark. Recovery recognises a batch by its token instead.
  uint64_t journal_mark() const override { return 0; }
  // A malformed reply from a server does not prove that the object is damaged.
  bool is_damage(const Error&) const override { return false; }
  std::string_view identifying_etag(std::string_view etag) const override { return etag; }
  Result<Timestamp> date_of_implied(std::string_view path) const override {
    if (!key_of(path).empty()) return Timestamp();
    return XLFS_TRY(server_.bucket(bucket_of(path))).created_at;
  }
  Result<void> refresh(std::string_view path, bool will_be_read) const override {
    using Next = SharedStore::Next;
    return server_.refresh(bucket_of(path), key_of(path),
                           will_be_read ? Next::kRead : Next::kNothing);
  }
  // The server versions and encrypts by itself, unseen by the mount.
  Result<BucketTraits> traits_of(std::string_view) const override { return BucketTraits(); }
  bool journals_whole(uint64_t size_bytes) const override { return size_bytes <= kSmallFileBytes; }
  bool server_takes_patches() const override { return server_.takes_patches(); }
  Metadata fields_to_carry(const ObjectVersion& version) const override {
    Metadata fields = version.user;
    std::erase_if(fields,
                  [](const auto& field) { return !field.first.starts_with(kServerEncryption); });
    return fields;
  }
  uint32_t counted_metadata_bytes(const ObjectVersion& version) const override {
    return foreign_metadata_bytes(version);
  }
  Result<void> check_fits(std::string_view path, std::string_view name,
                          const Attributes& attributes, uint32_t counted_bytes) const override {
    if (mover() != nullptr) return check_key_fits(path);
    PutVersion put = empty_version(path, InodeNumber{INT64_MAX}, attributes, {});
    set_value(put.system, keys::kBatch, concat(UINT64_MAX));
    if (is_hashed(last_segment_of(path))) set_value(put.system, keys::kName, name);
    if (counted_bytes > 0) set_value(put.user, "X-Amz-Meta-X", std::string(counted_bytes, 'x'));
    return server_.check_fits(put.key, put.user, put.system);
  }
  Result<void> check_key_fits(std::string_view path) const override {
    // A site's mount asks for each name as a directory too.
    return server_.check_fits(concat(key_of(path), mover() != nullptr ? "/" : ""), {}, {});
  }

 private:
  SharedStore& server_;
};

}  // namespace

std::unique_ptr<Backing> backing_for(SiteStore& store, bool stores_patches, StoreRepair* repair) {
  return std::make_unique<SiteBacking>(store, stores_patches, repair);
}

std::unique_ptr<Backing> backing_for(SharedStore& store) {
  return std::make_unique<SharedBacking>(store);
}

}  // namespace xlfs

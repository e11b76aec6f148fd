#pragma once

#include "fusefs/history/snapshot_keeper.h"
#include "fusefs/posix/file_system.h"
#include "fusefs/posix/volume.h"
#include "tests/support/engine/test_store.h"
#include "tests/support/fusefs/reference_tree.h"
#include "tests/support/fusefs/test_server.h"

namespace xlfs {

// A volume on drives in memory, whose root is the bucket "files". It is driven by path, as the
// kernel would drive it, but forgets each node as soon as the call is over.
class TestSite {
 public:
  static constexpr const char* kBucket = "files";

  explicit TestSite(Versioning versioning = Versioning::kOff, const TestStoreOptions& store = {},
                    VolumeOptions volume = {.timers = false});

  struct Shared {
    uint64_t seed = 1;
    bool fsync_stores = false;
  };
  // Over a TestServer.
  explicit TestSite(const Shared& shared);

  TestStore& store() { return store_; }
  TestServer& server() { return *server_; }
  Volume& volume() { return *volume_; }
  FileSystem& files() { return volume_->files(); }

  // Gives whether the volume opens. If not, the store is left running.
  Result<void> start();
  void stop();
  void kill();
  void cut_power();

  // It lasts for as long as the volume does.
  SnapshotKeeper snapshots() {
    return SnapshotKeeper({store_.store(), *volume_,
                           options_.peers != nullptr ? *options_.peers : no_peers_,
                           store_.clock()});
  }

  // For a test that runs more on the store, between these two.
  void drop_volume() { volume_.reset(); }
  Result<void> open_volume();
  // Puts a volume on another store, which must outlive it, in the place of the present one.
  Result<void> open_volume_on(SiteStore& store, const VolumeOptions& options);
  VolumeOptions& options() { return options_; }

  // Counts a reference, which the caller may keep or forget.
  Result<NodeId> look_up(std::string_view path);
  // Closes what it opens.
  Result<void> apply(const Step& step);
  Result<void> write(const std::string& path, std::string bytes);
  Result<std::string> read(std::string_view path);
  // Makes the file if it is absent, and leaves it open for writing.
  NodeId open(const std::string& path);
  Result<void> fsync() { return files().data.fsync(kMountRoot); }
  // A damaged file is "damaged".
  Result<TreeImage> image(std::string_view directory = "");

 private:
  class Reference;

  Result<std::string> read(NodeId id, uint64_t size_bytes);
  Result<void> add_to_image(NodeId directory, const std::string& prefix, TreeImage& image);

  TestStore store_;
  std::optional<TestServer> server_;
  VolumeOptions options_;
  PeerView no_peers_;
  std::unique_ptr<Volume> volume_;
};

}  // namespace xlfs

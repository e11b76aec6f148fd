#pragma once

#include "engine/drive/drive.h"
#include "peersync/remote/name_cache.h"
#include "peersync/remote/open_objects.h"
#include "peersync/remote/site_wire.h"

namespace xlfs::remote {

// Keeps the open move in the state directory, and leads the store's readers to its keys.
class SiteMover final : public DirectoryMover {
 public:
  // The move that the last run left open, if any.
  static Result<std::optional<DirectoryMove>> read_open_move(Drive& state);

  // The references must outlive the mover.
  SiteMover(S3Client& client, NameCache& names, OpenObjects& objects, Drive& state,
            std::optional<DirectoryMove> open_move)
      : client_(client),
        names_(names),
        objects_(objects),
        state_(state),
        move_(std::move(open_move)) {}

  Result<void> begin(const DirectoryMove& move) override;
  std::optional<DirectoryMove> open_move() override;
  Result<Verdict> decide() override;
  Result<void> forget() override;

  // Where the site has what the mount knows under `key`. It decides a move that covers the key.
  Result<std::string> locate(std::string_view bucket, std::string_view key);
  // Differs once another move has begun. What was read meanwhile must then be read again.
  uint64_t moves_begun() const { return moves_begun_; }

 private:
  S3Client& client_;
  NameCache& names_;
  OpenObjects& objects_;
  Drive& state_;
  std::atomic<uint64_t> moves_begun_ = 0;

  std::mutex mutex_;
  std::condition_variable decided_;
  std::optional<DirectoryMove> move_;
  std::optional<Verdict> verdict_;
  bool is_deciding_ = false;
};

}  // namespace xlfs::remote

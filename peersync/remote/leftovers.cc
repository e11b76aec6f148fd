#include "peersync/remote/leftovers.h"

#include <array>

#include "engine/base/codec.h"
#include "engine/base/uuid.h"
#include "engine/drive/checked_file.h"
#include "peersync/remote/state_reserve.h"

namespace xlfs::remote {
namespace {

constexpr const char* kUploadsDirectory = "uploads";
// By Leftover::Kind.
constexpr std::array<std::string_view, 4> kFileKinds = {"XUPL", "XSPR", "XDEL", "XOWN"};

}  // namespace

Result<void> Leftover::save(Drive& state) {
  path = concat(kUploadsDirectory, '/', Uuid::random().str());
  const std::string bytes = wrap_checked(kFileKinds.at(static_cast<size_t>(kind)),
                                         Encoder().bytes(bucket).bytes(key).bytes(name).str());
  if (kind != Kind::kSpareCopy) return write_despite_full_disk(state, path, bytes, Flush::kNo);
  XLFS_TRY(write_despite_full_disk(state, path, bytes, Flush::kYes));
  return sync_directories(state, kUploadsDirectory);
}

Result<std::vector<Leftover>> Leftover::all_in(Drive& state) {
  std::vector<Leftover> all;
  for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(state, kUploadsDirectory))) {
    Leftover found{.path = concat(kUploadsDirectory, '/', entry.name)};
    const std::string bytes = XLFS_TRY(read_file(state, found.path));
    for (size_t kind = 0; kind < kFileKinds.size(); ++kind) {
      const auto record = unwrap_checked(kFileKinds[kind], bytes);
      if (!record) continue;
      Decoder in(*record);
      Leftover read{static_cast<Kind>(kind), in.string(), in.string(), in.string(), found.path};
      if (in.ok()) found = std::move(read);
    }
    // Without an id, the request that aborts an upload would delete the object.
    if (found.name.empty()) {
      XLFS_TRY(state.remove_file(found.path));
    } else {
      all.push_back(std::move(found));
    }
  }
  return all;
}

}  // namespace xlfs::remote

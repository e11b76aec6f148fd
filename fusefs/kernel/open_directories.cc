#include "fusefs/kernel/open_directories.h"

namespace xlfs {

OpenDirectories::OpenDirectories(KeptMemory& memory) : memory_(memory) {
  for (KeptBlock& block : memory.inherited(Kept::kCursor)) {
    Open& open = open_[block.word(0)];
    open.cursor = {.is_loaded = true};
    for (Decoder in(block.bytes()); !in.at_end();) open.cursor.segments.push_back(in.string());
    open.block = std::move(block);
  }
}

OpenDirectories::Open& OpenDirectories::find(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  return open_[handle];
}

DirectoryCursor& OpenDirectories::cursor(uint64_t handle) {
  return find(handle).cursor;
}

void OpenDirectories::keep(uint64_t handle) {
  Open& open = find(handle);
  if (std::exchange(open.kept_loads, open.cursor.loads) == open.cursor.loads) return;
  Encoder out;
  for (const std::string& segment : open.cursor.segments) out.bytes(segment);
  open.block = memory_.keep(Kept::kCursor, out.str(), {handle});
}

void OpenDirectories::close(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  open_.erase(handle);
}

}  // namespace xlfs

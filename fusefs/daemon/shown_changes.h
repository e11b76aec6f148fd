#pragma once

#include <thread>

#include "engine/store/local_store.h"
#include "fusefs/posix/volume.h"

namespace xlfs {

// The kernel caches what it knows of a site for a long time, and must be told of each change that
// S3 or a peer makes. This notes in kept memory how far that is sure to have happened, so that the
// next serving process can repeat the rest.
class ShownChanges {
 public:
  // Make it before anything releases the change log. The references must outlive it.
  ShownChanges(LocalStore& store, KeptMemory& memory);

  // Call this once, when the kernel can be told what to forget.
  void start(Volume& volume);

 private:
  LocalStore& store_;
  KeptMemory& memory_;
  std::jthread ticker_;
};

}  // namespace xlfs

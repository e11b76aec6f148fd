#pragma once

#include "fusefs/kept/kept_handles.h"
#include "fusefs/posix/attribute_calls.h"

namespace xlfs {

// POSIX calls in the shape of FUSE's. xlfs-semantics(7) says what each promises.
struct FileSystem {
  KernelNodes& nodes;
  LookupCalls& lookups;
  NameCalls& names;
  DataCalls& data;
  AttributeCalls& attributes;
  KeptHandles& handles;
  KeptMemory& memory;
};

}  // namespace xlfs

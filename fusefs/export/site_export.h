#pragma once

#include "engine/api/activity.h"
#include "engine/store/local_store.h"
#include "fusefs/posix/volume.h"
#include "peersync/service.h"

// This folder serves other hosts' mounts of the site's URL, by the calls of
// peersync/remote/site_wire.h. Each call needs the rights that S3 would ask for the same keys.
namespace xlfs {

// All of these must outlive the service's requests.
struct ExportParts {
  LocalStore& store;
  Volume& volume;
  Service& service;
  ActivityWatch& activity;
  const Clock& clock;
};

// Adds the routes. Call it before the service starts.
void export_site(const ExportParts& parts);

}  // namespace xlfs

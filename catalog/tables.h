#pragma once

#include "peersync/service.h"

namespace xlfs {

// A site's Iceberg catalog, and its replication. Thread-safe.
class Tables {
 public:
  // Finds the warehouses, guards them, and adds the routes, settings and hooks to the service,
  // which must not have started. The references must outlive the tables.
  static Result<std::unique_ptr<Tables>> open(LocalStore& store, Service& service,
                                              const Clock& clock, const Logger& logger);
  // Only once the service has stopped.
  virtual ~Tables() = default;

  // Before the service starts. The fence must last until stop().
  virtual void start(Fence& fence) = 0;
  // Makes long checks end, so that the service's handlers do.
  virtual void interrupt() = 0;
  // After the service has stopped: ends the threads and saves the pointers.
  virtual void stop() = 0;

  // For the site's status. Does no I/O.
  virtual std::vector<std::string> warnings() = 0;
};

}  // namespace xlfs

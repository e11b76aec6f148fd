#pragma once

#include "peersync/service.h"

namespace xlfs {

// How far a replica's catalog is behind the commits that have reached it. All 0 on a primary.
struct WarehouseLag {
  std::string name;
  uint64_t tables_behind = 0;
  uint64_t versions_behind = 0;
  uint64_t missing_files = 0;
  // When the oldest commit that is not shown yet arrived.
  std::optional<Timestamp> waiting_since;
};

struct TablesStatus {
  // As `xlfs tables status` names it.
  std::string_view role;
  std::vector<WarehouseLag> warehouses;
};

// A site's Iceberg catalog, and its replication. Thread-safe.
//
// A warehouse is a versioned bucket that holds both the tables' files and the catalog's records, so
// ordinary replication carries both to a second site. Only the primary writes records and sends
// warehouse data, and a replica shows a commit only after checking its files. This class builds the
// parts, and hooks them into the service's gateway and replicator. xlfs-tables(7) has more.
class Tables {
 public:
  // Finds the warehouses, guards them, and adds the routes, settings and hooks to the service,
  // which must not have started. The references must outlive the tables.
  static Result<std::unique_ptr<Tables>> open(LocalStore& store, Service& service,
                                              const Clock& clock, const Logger& logger);
  // Destroy this only once the service has stopped.
  virtual ~Tables() = default;

  // Call this before the service starts. The fence must last until stop().
  virtual void start(Fence& fence) = 0;
  // Ends long checks, so that the service's handlers can end.
  virtual void interrupt() = 0;
  // After the service has stopped: ends the threads and saves the pointers.
  virtual void stop() = 0;

  // Makes a site that has just opened a term the tables primary too. The old primary gives way.
  virtual Result<void> take_over() = 0;

  // These two do no I/O.
  virtual TablesStatus status() = 0;
  virtual std::vector<std::string> warnings() = 0;
};

}  // namespace xlfs

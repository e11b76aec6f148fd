#pragma once

#include "engine/base/logger.h"
#include "engine/store/local_store.h"
#include "peersync/iam/record.h"

// Identities on the drives. MinIO's files hold what is in force. Beside them a file of xlfs's own
// for each subject holds the stamps and tombstones.
namespace xlfs::iam {

struct StoredRecords {
  Records records;
  // Policies that exist but cannot be read.
  std::vector<std::string> damaged_policies;
};

// MinIO's files win wherever MinIO has changed them since xlfs wrote them. Writes nothing.
Result<StoredRecords> load_records(LocalStore& store, const Logger& logger, std::string_view root);

// Adds to `batch` the operations that replace `old` with `record` on the drives.
void store_record(LocalStore& store, const Subject& subject, const Record& old,
                  const Record& record, Timestamp now, Batch& batch);

// MinIO's identity.json of a service account, and its key.
std::string account_file_key(std::string_view access_key);
std::string format_account_file(std::string_view access_key, const Record& record);
Result<Metadata> parse_account_file(std::string_view text);

// The form in which records are sent between xlfs sites, and stored on the drives.
std::string format_records(const Records& records);
Result<Records> parse_records(std::string_view text);

}  // namespace xlfs::iam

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

// Where MinIO has changed its files since xlfs wrote them, they are right. Writes nothing.
Result<StoredRecords> load_records(LocalStore& store, const Logger& logger, std::string_view root);

// Adds what makes the drives hold `record` in place of `old`.
void store_record(LocalStore& store, const Subject& subject, const Record& old,
                  const Record& record, Timestamp now, Batch& batch);

// MinIO's identity.json of a service account, and its key.
std::string account_file_key(std::string_view access_key);
std::string format_account_file(std::string_view access_key, const Record& record);
Result<Metadata> parse_account_file(std::string_view text);

// Between xlfs sites, and on the drives.
std::string format_records(const Records& records);
Result<Records> parse_records(std::string_view text);

}  // namespace xlfs::iam

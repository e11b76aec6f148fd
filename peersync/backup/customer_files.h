#pragma once

#include "peersync/backup/file_fetch.h"

// A backup holds an SSE-C object as its ciphertext. Only the client's own key decrypts that.
namespace xlfs::backup {

// One key on each line, in base64. The error never quotes `text`.
Result<std::vector<std::string>> parse_customer_keys(std::string_view text);

// As fetch_file(), for a whole file whose details have a customer seal, and with the plain bytes.
// Fails with kAccessDenied unless one of `customer_keys` opens it.
Result<void> fetch_customer_file(Destination& destination, const BackupCipher* cipher,
                                 const Record& record, const Details& details,
                                 std::span<const std::string> customer_keys,
                                 const http::Sink& sink);

}  // namespace xlfs::backup

#pragma once

#include "engine/store/local_store.h"

// The small documents that MinIO keeps in its own bucket, under keys such as "config/config.json".
// They are encrypted if the site has a master key.
namespace xlfs {

enum class Secrecy { kPlain, kEncrypted };

// Fails with kNotFound if there is none. Other errors name the file.
Result<std::string> read_system_file(LocalStore& store, std::string_view key,
                                     Secrecy secrecy = Secrecy::kEncrypted);
Result<std::vector<std::string>> list_system_files(LocalStore& store, std::string_view prefix);

Operation put_system_file(LocalStore& store, std::string_view key, std::string text, Timestamp now,
                          Secrecy secrecy = Secrecy::kEncrypted);
Operation remove_system_file(std::string_view key);

}  // namespace xlfs

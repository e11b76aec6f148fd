#pragma once

#include "catalog/iceberg/manifests.h"

namespace xlfs {

std::string avro_long(int64_t value);
std::string avro_bytes(std::string_view bytes);
// A container file with one block for each row.
std::string avro_file(std::string_view schema, const std::vector<std::string>& rows,
                      std::string_view codec = "null");

std::string manifest_of(const std::vector<iceberg::NamedFile>& live,
                        const std::vector<iceberg::NamedFile>& deleted = {},
                        std::string_view codec = "null");
std::string manifest_list_of(const std::vector<iceberg::NamedFile>& manifests);

}  // namespace xlfs

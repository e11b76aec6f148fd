#pragma once

#include "engine/drive/drive.h"

namespace xlfs {

// The drive that is the directory `path`. Does no I/O.
std::shared_ptr<Drive> make_posix_drive(const std::string& path);

}  // namespace xlfs

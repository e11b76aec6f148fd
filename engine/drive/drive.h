#pragma once

#include <memory>
#include <string>

#include "engine/base/result.h"

namespace xlfs {

// The files of one drive: the seam through which tests inject faults.
class Drive;

}  // namespace xlfs

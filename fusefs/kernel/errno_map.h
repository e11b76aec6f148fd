#pragma once

#include "engine/base/result.h"

namespace xlfs {

int errno_for(ErrorCode code);

}  // namespace xlfs

#pragma once

#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {

// Completes a PUT that has the header kPatchedSize. `put.parts` must hold its body, and
// `put.encrypt` be set.
Result<void> apply_patch_body(Context& context, const Call& call, PutVersion& put);

}  // namespace xlfs::s3

#pragma once

#include "peersync/s3/routes.h"

// A version's labels: its tags, retention and legal hold. They alone can change after it is
// written, each on its own, and between sites the later change of each wins.
namespace xlfs::s3 {

// Adds to a new version the labels that the call's headers give, if the caller may set them.
Result<void> read_labels(Context& context, const Call& call, Metadata& user, Metadata& system);

// Takes from a peer's headers each label that it changed no earlier than this site did.
Result<void> merge_labels(Context& context, const Call& call, const VersionId& id);

// Whether the call asks to get round governance retention on this key, and may.
bool bypasses_governance(const Call& call, std::string_view key);
// Removes the lock headers that the caller may not see.
void hide_lock_headers(const Call& call, http::Headers& headers);

}  // namespace xlfs::s3

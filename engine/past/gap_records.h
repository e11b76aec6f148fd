#pragma once

#include "engine/api/gaps.h"
#include "engine/api/site_store.h"

namespace xlfs {

// A bucket's gaps are stored in the system bucket, in an empty object named kGapsPrefix + BUCKET,
// as the system metadata kGapsKey.
constexpr std::string_view kGapsPrefix = "xlfs/gaps/";
constexpr std::string_view kGapsKey = "x-minio-internal-xlfs-gaps";
Result<Gaps> read_gaps(StoreHistory& store, std::string_view bucket);
PutVersion gaps_record(std::string_view bucket, const Gaps& gaps, Timestamp now);

// Whether `versions`, newest first, lack the version that their key had at `moment`. This is judged
// from what each version's metadata says about those before it.
bool lacks_state_at(std::span<const ObjectVersion> versions, const Moment& moment);

}  // namespace xlfs

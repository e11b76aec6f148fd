#pragma once

#include "engine/api/gaps.h"
#include "engine/api/site_store.h"

namespace xlfs {

// The record is an empty object of the system bucket, with the gaps under kGapsKey.
constexpr std::string_view kGapsPrefix = "xlfs/gaps/";
constexpr std::string_view kGapsKey = "x-minio-internal-xlfs-gaps";
Result<Gaps> read_gaps(StoreHistory& store, std::string_view bucket);
PutVersion gaps_record(std::string_view bucket, const Gaps& gaps, Timestamp now);

// Whether `versions`, newest first, lack the one that their key had at `moment`. It goes by what
// each version says of those before it.
bool lacks_state_at(std::span<const ObjectVersion> versions, const Moment& moment);

}  // namespace xlfs

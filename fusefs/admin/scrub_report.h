#pragma once

#include "engine/scan/scrubber.h"
#include "fusefs/admin/json.h"

// What the status and the report say of the scrub, and of the drives' faults.
namespace xlfs {

Json describe_scrub(const ScrubStatus& scrub, Timestamp now);

// Whether the drive has had a fault so lately that a person should look at it.
bool is_faulty(const DriveStatus& drive, Timestamp now);
std::vector<std::string> fault_warnings(const StoreStatus& store, Timestamp now);
std::vector<std::string> scrub_warnings(const ScrubStatus& scrub, Timestamp now);

}  // namespace xlfs

#pragma once

#include "engine/store/local_store.h"
#include "peersync/bucket/event.h"

// The bucket features' JSON.
namespace xlfs {

// Both add the metadata of the event's version, if the store still has it.
std::string webhook_body(const Event& event, LocalStore& store);
std::string watch_line(const Event& event, LocalStore& store);

// In bytes; 0 for no limit.
Result<uint64_t> parse_quota(std::string_view document);
std::string format_quota(uint64_t bytes);

}  // namespace xlfs

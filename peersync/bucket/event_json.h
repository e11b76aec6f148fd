#pragma once

#include "engine/store/local_store.h"
#include "peersync/bucket/event.h"

// An event in the JSON that a webhook and `mc watch` are sent.
namespace xlfs {

// Both add the metadata of the event's version, if the store still has it.
std::string webhook_body(const Event& event, LocalStore& store);
std::string watch_line(const Event& event, LocalStore& store);

}  // namespace xlfs

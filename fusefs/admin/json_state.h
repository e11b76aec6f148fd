#pragma once

#include "engine/store/local_store.h"
#include "fusefs/admin/json.h"

namespace xlfs {

// JSON objects that are kept with LocalStore::save_state. One that is absent or damaged, and so can
// only be started afresh, reads as empty. One of a newer format is kUnsupported.
inline Result<Json> load_json_state(LocalStore& store, std::string_view name) {
  const auto bytes = store.load_state(name);
  if (!bytes && !bytes.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) return bytes.error();
  Json document = Json::parse(bytes ? *bytes : "", nullptr, false);
  if (!document.is_object()) return Json::object();
  if (document.value("format_version", Json()) == kJsonFormatVersion) return document;
  return Error(ErrorCode::kUnsupported, "a newer xlfs wrote the state ", name);
}

inline Result<void> save_json_state(LocalStore& store, std::string_view name, Json document) {
  document["format_version"] = kJsonFormatVersion;
  return store.save_state(name, to_text(document));
}

}  // namespace xlfs

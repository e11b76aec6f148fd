#pragma once

#include "engine/api/batch.h"
#include "engine/base/codec.h"

namespace xlfs {

// Who or what brought about a batch. It travels in Batch::note.
struct Cause {
  // The last word of the event's name, such as "Copy". Empty if the change alone gives the name.
  std::string operation;
  std::string principal;
  std::string address;
  std::string user_agent;

  // Long fields are cut short.
  std::string to_note() const;
  // Any other note gives an empty cause.
  static Cause from_note(std::string_view note);
};

struct Event {
  // Such as "s3:ObjectCreated:Put".
  std::string name;
  Timestamp time;
  // With `index`, orders the events of a site.
  BatchId batch{};
  uint64_t index = 0;
  std::string bucket;
  std::string key;
  VersionId version;
  Timestamp stamp;
  uint64_t size_bytes = 0;
  // Empty for an encrypted version, whose ETag must not be written down in the clear.
  std::string etag;
  Cause cause;
  // The rule that selected it.
  std::string rule_id;

  void encode(Encoder& out) const;
  static Event decode(Decoder& in);
};

// The events that a batch raises. Replicas, records and checkpoints raise none. Nor do the mount's
// directories, whose markers change with every file in them.
std::vector<Event> events_of(const CommittedBatch& batch);

}  // namespace xlfs

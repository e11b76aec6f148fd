#pragma once

#include "peersync/remote/name_cache.h"
#include "peersync/remote/open_objects.h"

namespace xlfs::remote {

// Makes single puts and deletions, each only if its key is as expected. Thread-safe.
class ObjectWriter {
 public:
  // The ETag that the key must have, or "" if it must be absent. Empty for anything.
  using Expectation = std::optional<std::string>;

  // The references must outlive it.
  ObjectWriter(S3Client& client, NameCache& names, OpenObjects& objects, Drive& state,
               const Clock& clock, const Logger& logger)
      : client_(client),
        names_(names),
        objects_(objects),
        state_(state),
        clock_(clock),
        logger_(logger) {}

  // Both fail with kPreconditionFailed if the key, or an object that is copied from, has changed.
  Result<ObjectPtr> put(const PutVersion& put, const Expectation& expected);
  Result<void> remove(const std::string& bucket, const std::string& key,
                      const Expectation& expected);

  // Aborts the uploads that a crash or an outage left. No put may be in progress.
  void tidy();

 private:
  struct Write;
  enum class Conditions { kUntried, kBeingTried, kHonoured, kIgnored };

  Result<ObjectPtr> upload(const Write& write);
  Result<ObjectPtr> conclude(const Write& write, S3Request request, std::string_view reply_root,
                             bool checks_first);
  Result<ObjectPtr> send_conditionally(const Write& write, const S3Request& request,
                                       std::string_view reply_root, bool checks_first);
  void try_conditions(S3Request stored);

  S3Client& client_;
  NameCache& names_;
  OpenObjects& objects_;
  Drive& state_;
  const Clock& clock_;
  const Logger& logger_;
  // Whether the store honours those of a PUT.
  std::atomic<Conditions> conditions_ = Conditions::kUntried;
  std::atomic<bool> may_have_leftovers_ = true;
};

}  // namespace xlfs::remote

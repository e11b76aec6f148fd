#include "fusefs/export/site_export.h"

#include "engine/base/memory_budget.h"
#include "fusefs/export/batch_intake.h"
#include "fusefs/export/directory_moves.h"
#include "fusefs/export/pages.h"
#include "peersync/gateway/gateway.h"
#include "peersync/iam/policy_directory.h"

namespace xlfs {
namespace {

using Reply = Result<http::Response>;

// How many times its own size a batch may take in memory once it is decoded.
constexpr uint64_t kBatchExpansion = 4;

template <typename Answer>
Reply encoded(Result<Answer> answer) {
  http::Response response{.body = site_wire::encode(XLFS_TRY(answer))};
  response.headers.add("Content-Type", "application/octet-stream");
  return response;
}

Reply take_batch(const ExportParts& parts, BatchIntake::Shared& shared, Call& call) {
  const uint64_t size_bytes = call.payload.size_bytes().value_or(site_wire::kMaxBatchBytes);
  const auto room =
      MemoryLease::await(MemoryUse::kParsedDocuments,
                         kBatchExpansion * std::min(size_bytes, site_wire::kMaxBatchBytes));
  site_wire::WriteBatch batch =
      XLFS_TRY(site_wire::decode_batch(XLFS_TRY(call.payload.read_all(site_wire::kMaxBatchBytes))));
  return encoded(BatchIntake(parts, shared, call, std::move(batch)).commit());
}

}  // namespace

void export_site(const ExportParts& parts) {
  using Target = Route::Target;
  const auto shared = std::make_shared<BatchIntake::Shared>();
  const auto add = [&parts](Route route) {
    route.handler = [parts, handler = std::move(route.handler)](Call& call) -> Reply {
      if (!call.bucket.empty() && XLFS_TRY(parts.store.bucket(call.bucket)).is_removed)
        return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", call.bucket);
      return handler(call);
    };
    parts.service.gateway().add(std::move(route));
  };
  add({"GET", Target::kPath, std::string(site_wire::kSpacePath), iam::kSelfService,
       [parts, shared](Call&) {
         shared->uploads.expire();
         return encoded(parts.store.capacity());
       }});
  add({"GET",
       Target::kBucket,
       site_wire::kList,
       "s3:ListBucket",
       [parts](Call& call) { return encoded(Pages(parts, call).list()); },
       {"prefix", "delimiter", "after", "max-keys", "at"}});
  add({"GET",
       Target::kBucket,
       site_wire::kVersions,
       "s3:ListBucketVersions",
       [parts](Call& call) { return encoded(Pages(parts, call).versions()); },
       {"prefix"}});
  add({"GET",
       Target::kObject,
       site_wire::kDescribe,
       "s3:GetObject",
       [parts](Call& call) { return encoded(Pages(parts, call).describe()); },
       {"versionId"}});
  add({.method = "PUT",
       .target = Target::kObject,
       .selector = site_wire::kUpload,
       .action = "s3:PutObject",
       .handler = [parts, shared](Call& call) -> Reply {
         XLFS_TRY(shared->uploads.take(parts.store, call));
         return http::Response();
       },
       .parameters = {"number", "partNumber"},
       .streams_body = true});
  add({.method = "POST",
       .target = Target::kBucket,
       .selector = site_wire::kBatch,
       .action = iam::kSelfService,
       .handler = [parts, shared](Call& call) { return take_batch(parts, *shared, call); },
       .streams_body = true});
  add({"POST", Target::kBucket, site_wire::kMove, iam::kSelfService,
       [parts](Call& call) { return encoded(move_directory(parts, call)); }});
}

}  // namespace xlfs

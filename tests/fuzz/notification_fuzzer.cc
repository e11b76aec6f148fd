#include "peersync/bucket/notification.h"
#include "peersync/bucket/quota_json.h"
#include "peersync/bucket/shared_targets.h"
#include "peersync/bucket/webhook.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view bytes) {
  const std::string input(bytes);
  const std::string in_a_rule =
      "<NotificationConfiguration><QueueConfiguration><Event>s3:ObjectCreated:*</Event>"
      "<Queue>arn:minio:sqs::a:webhook</Queue>" +
      input + "</QueueConfiguration></NotificationConfiguration>";
  for (const std::string* document : {&input, &in_a_rule}) {
    const auto stored = accept_notifications(*document);
    if (!stored || stored->empty()) continue;
    const auto kept = Notifications::parse(*stored);
    invariant(kept && kept->rules.size() == Notifications::parse(*document)->rules.size(),
              "storing lost a rule");
  }
  static_cast<void>(WebhookAddress::parse(input));
  static_cast<void>(parse_quota(input));
  if (const auto lists = parse_target_lists(input)) {
    const std::string text = format_target_lists(*lists);
    invariant(format_target_lists(*parse_target_lists(text)) == text, "webhook targets changed");
  }

  Decoder in(input);
  Encoder once;
  Event::decode(in).encode(once);
  Decoder again(once.str());
  Encoder twice;
  Event::decode(again).encode(twice);
  invariant(again.ok() && once.str() == twice.str(), "the queue changed an event");
}

Seeds seeds() {
  Encoder event;
  Event{.name = "s3:ObjectCreated:Put", .bucket = "bucket", .key = "key", .etag = "e"}.encode(
      event);
  const TargetList list{from_unix_ns(5), {{"hook", {{"endpoint", "http://host/in"}}}}};
  return {event.take(), format_target_lists({{"site", list}}),
          "<Filter><S3Key><FilterRule><Name>prefix</Name><Value>a/</Value></FilterRule></S3Key></"
          "Filter>",
          R"({"size":1000,"quotatype":"hard"})"};
}

const Fuzzer kFuzzer("notification", fuzz, seeds);

}  // namespace
}  // namespace xlfs

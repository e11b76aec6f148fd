#include "peersync/bucket/lifecycle.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view bytes) {
  const std::string input(bytes);
  const std::string in_a_rule = "<LifecycleConfiguration><Rule><Status>Enabled</Status>" + input +
                                "</Rule></LifecycleConfiguration>";
  for (const std::string* document : {&input, &in_a_rule}) {
    const auto stored = accept_lifecycle(*document);
    if (!stored) continue;
    const auto given = Lifecycle::parse(*document);
    const auto kept = Lifecycle::parse(*stored);
    invariant(given && kept && given->rules.size() == kept->rules.size(), "storing lost a rule");
    const ObjectVersion version{.stamp = from_unix_ns(INT64_MAX / 2), .size_bytes = input.size()};
    for (size_t i = 0; i < kept->rules.size(); ++i) {
      const LifecycleRule& rule = kept->rules[i];
      invariant(rule.prefix == given->rules[i].prefix && rule.tags == given->rules[i].tags,
                "storing changed a filter");
      invariant(!kept->expires_upload(rule.prefix, version.stamp, version.stamp),
                "a count of days overflowed");
      static_cast<void>(kept->expiry_of(rule.prefix, version));
    }
  }
}

Seeds seeds() {
  const std::string rule =
      "<Filter><Prefix>logs/</Prefix></Filter><Expiration><Days>30</Days></Expiration>";
  return {rule, accept_lifecycle(
                    concat("<LifecycleConfiguration><Rule><ID>a</ID><Status>Enabled</Status>", rule,
                           "</Rule></LifecycleConfiguration>"))
                    .take()};
}

const Fuzzer kFuzzer("lifecycle", fuzz, seeds);

}  // namespace
}  // namespace xlfs

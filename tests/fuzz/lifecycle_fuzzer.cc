#include <cstdint>

#include "peersync/bucket/lifecycle.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string input(reinterpret_cast<const char*>(data), size);
  const std::string in_a_rule = "<LifecycleConfiguration><Rule><Status>Enabled</Status>" + input +
                                "</Rule></LifecycleConfiguration>";
  for (const std::string* document : {&input, &in_a_rule}) {
    const auto stored = accept_lifecycle(*document);
    if (!stored) continue;
    const auto given = Lifecycle::parse(*document);
    const auto kept = Lifecycle::parse(*stored);
    invariant(given && kept && given->rules.size() == kept->rules.size(), "storing lost a rule");
    const ObjectVersion version{.stamp = from_unix_ns(INT64_MAX / 2), .size_bytes = size};
    for (size_t i = 0; i < kept->rules.size(); ++i) {
      const LifecycleRule& rule = kept->rules[i];
      invariant(rule.prefix == given->rules[i].prefix && rule.tags == given->rules[i].tags,
                "storing changed a filter");
      invariant(!kept->expires_upload(rule.prefix, version.stamp, version.stamp),
                "a count of days overflowed");
      static_cast<void>(kept->expiry_of(rule.prefix, version));
    }
  }
  return 0;
}

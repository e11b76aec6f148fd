#pragma once

#include "peersync/bucket/rule_cache.h"
#include "peersync/gateway/gateway.h"
#include "peersync/state/server_config.h"

namespace xlfs {

// Tells browsers which pages may use S3. A bucket's own rules decide if it has any, and otherwise
// the origins of the setting `api cors_allow_origin`.
//
// With neither, any page may make a request that is signed, since whoever has the signature could
// make it without a browser. But no page gets to use its visitor's way into a private network for
// what a bucket's policy allows without a signature. Thread-safe.
class Cors {
 public:
  // The references must outlive it, and it must outlive the gateway's use.
  Cors(RuleCache& rules, LocalStore& store) : rules_(rules), store_(store) {}

  ConfigSubsystem subsystem();
  void add_to(Gateway& gateway);

 private:
  struct Question {
    const http::Request& request;
    std::string_view method;
    std::string_view headers;
    bool is_signed = false;
  };

  std::optional<CorsRule> rule_for(const Question& question);
  Result<http::Response> answer_preflight(const http::Request& request);
  void mark_reply(const ServedCall& call, http::Headers& headers);

  RuleCache& rules_;
  LocalStore& store_;
  std::mutex mutex_;
  std::vector<std::string> site_origins_;
};

}  // namespace xlfs

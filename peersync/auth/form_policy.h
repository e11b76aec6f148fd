#pragma once

#include "engine/base/clock.h"
#include "peersync/protocol/form_data.h"

namespace xlfs {

// What the signer of a form lets its holder upload.
struct FormPolicy {
  struct Condition {
    // In lower case.
    std::string field;
    std::string value;
    bool is_prefix = false;
  };

  Timestamp expires;
  std::vector<Condition> conditions;
  uint64_t least_bytes = 0;
  uint64_t most_bytes = UINT64_MAX;

  // Takes the policy as the form has it, which is JSON in base64.
  static Result<FormPolicy> parse(std::string_view encoded);
  // Refuses a form that breaks a condition, or that has a field which no condition mentions.
  Result<void> check(const FormFields& fields, Timestamp now) const;
};

}  // namespace xlfs

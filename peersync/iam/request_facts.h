#pragma once

#include "engine/api/site_store.h"
#include "peersync/auth/access.h"

namespace xlfs::iam {

// What conditions can ask about one request. It looks up only what is asked.
struct RequestFacts {
  const http::Request& request;
  const Caller& caller;
  const std::vector<std::string>& groups;
  const Access& access;
  SiteStore& store;
  Timestamp now;

  // Answers as a Facts function does.
  std::optional<std::vector<std::string>> operator()(std::string_view key) const;
};

}  // namespace xlfs::iam

#pragma once

#include "peersync/group/group.h"
#include "peersync/replication/wire/greeting.h"

// The JSON in which MinIO's site replication describes a group, on the wire and on the drives.
namespace xlfs {

// How Go writes a time that is not set.
constexpr const char* kZeroTime = "0001-01-01T00:00:00Z";

// config/site-replication/state.json
std::string format_stored_group(const Group& group, const Uuid& self);
Result<Group> parse_stored_group(std::string_view text);

std::string format_notices(const std::vector<GroupNotice>& notices);
Result<std::vector<GroupNotice>> parse_notices(std::string_view text);

// PUT /peer/join
std::string format_invitation(const Invitation& invitation);
Result<Invitation> parse_invitation(std::string_view text);

// PUT /add
Result<std::vector<Candidate>> parse_candidates(std::string_view text);

// PUT /remove and /peer/remove
std::string format_departure(const Departure& departure, const Uuid& sender);
Result<Departure> parse_departure(std::string_view text);

// PUT /peer/edit. The document holds no mode or bandwidth.
std::string format_site(const SiteEntry& site);
Result<SiteEntry> parse_site(std::string_view text);

// PUT /edit and /resync/op
struct EditRequest {
  Uuid site;
  PeerEdit edit;
};
Result<EditRequest> parse_edit_request(std::string_view text);

// GET /info
struct GroupInfo {
  Group group;
  bool is_tables_replica = false;
  bool is_xlfs = true;
};
std::string format_group_info(const GroupInfo& info, const Uuid& self);
Result<GroupInfo> parse_group_info(std::string_view text);

// GET /minio/admin/v3/info
Result<Uuid> parse_server_info(std::string_view text);

// GET /metainfo without flags. format_summary() adds to this document.
std::string format_greeting(const Group& group, const Uuid& self);
}  // namespace xlfs

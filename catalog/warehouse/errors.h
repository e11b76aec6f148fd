#pragma once

#include "catalog/records/record.h"
#include "peersync/protocol/api_error.h"

// The errors of the REST spec that an ErrorCode cannot tell apart.
namespace xlfs::catalog {

constexpr ApiCode kNoSuchWarehouse{"NoSuchWarehouseException", 404, ErrorCode::kNotFound};
constexpr ApiCode kNoSuchNamespace{"NoSuchNamespaceException", 404, ErrorCode::kNotFound};
constexpr ApiCode kNoSuchTable{"NoSuchTableException", 404, ErrorCode::kNotFound};
constexpr ApiCode kNoSuchView{"NoSuchViewException", 404, ErrorCode::kNotFound};
constexpr ApiCode kAlreadyExists{"AlreadyExistsException", 409, ErrorCode::kExists};
constexpr ApiCode kNamespaceNotEmpty{"NamespaceNotEmptyException", 409, ErrorCode::kNotEmpty};
constexpr ApiCode kWarehouseNotEmpty{"WarehouseNotEmptyException", 409, ErrorCode::kNotEmpty};
constexpr ApiCode kUnprocessable{"UnprocessableEntityException", 422};
constexpr ApiCode kCommitStateUnknown{"CommitStateUnknownException", 500, ErrorCode::kIo};
constexpr ApiCode kUnreadable{"InternalServerErrorException", 500, ErrorCode::kIo};

inline Error no_such(Kind kind, const Name& name) {
  const ApiCode& of_leaf = kind == Kind::kView ? kNoSuchView : kNoSuchTable;
  return api_error(kind == Kind::kNamespace ? kNoSuchNamespace : of_leaf,
                   concat("the ", noun_of(kind), ' ', name.str(), " does not exist"));
}

inline Error name_taken(Kind kind, const Name& name) {
  return api_error(kAlreadyExists, "the ", noun_of(kind), ' ', name.str(), " already exists");
}

inline Error wrong_state(std::string_view why) {
  return api_error({"XlfsTablesWrongState", 409, ErrorCode::kBusy}, why);
}

inline Error not_primary() {
  return Error(ErrorCode::kReadOnly,
               "this site holds a replica of the tables; write to the primary, or run `xlfs tables "
               "failover` here");
}

}  // namespace xlfs::catalog

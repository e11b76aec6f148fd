#include "engine/base/result.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace xlfs {
namespace {

ErrorCode code_of(int error_number) {
  switch (error_number) {
    case ENOENT:
      return ErrorCode::kNotFound;
    case EEXIST:
      return ErrorCode::kExists;
    case ENOTEMPTY:
      return ErrorCode::kNotEmpty;
    case ENOTDIR:
      return ErrorCode::kNotDirectory;
    case EISDIR:
      return ErrorCode::kIsDirectory;
    case ENAMETOOLONG:
      return ErrorCode::kNameTooLong;
    case EACCES:
    case EPERM:
      return ErrorCode::kAccessDenied;
    case EROFS:
      return ErrorCode::kReadOnly;
    case ENOSPC:
    case EDQUOT:
      return ErrorCode::kNoSpace;
    case EMLINK:
      return ErrorCode::kTooManyLinks;
    case EBUSY:
    case EAGAIN:
    case EADDRINUSE:
      return ErrorCode::kBusy;
    case ETIMEDOUT:
      return ErrorCode::kTimedOut;
    default:
      return ErrorCode::kIo;
  }
}

}  // namespace

void broken_invariant(const char* what) {
  std::fprintf(stderr, "xlfs: internal error: %s\n", what);
  std::abort();
}

Error system_error(int error_number, const std::string& what) {
  return {code_of(error_number), what + ": " + std::generic_category().message(error_number)};
}

}  // namespace xlfs

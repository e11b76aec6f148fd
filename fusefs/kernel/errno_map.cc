#include "fusefs/kernel/errno_map.h"

#include <cerrno>

namespace xlfs {

int errno_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::kNotFound:
    case ErrorCode::kNoSuchVersion:
    case ErrorCode::kNoSuchBucket:
      return ENOENT;
    case ErrorCode::kExists:
      return EEXIST;
    case ErrorCode::kNotEmpty:
      return ENOTEMPTY;
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kInvalidName:
      return EINVAL;
    case ErrorCode::kNameTooLong:
      return ENAMETOOLONG;
    case ErrorCode::kTooLarge:
      return EFBIG;
    case ErrorCode::kUnsupported:
      return EOPNOTSUPP;
    case ErrorCode::kAccessDenied:
      return EACCES;
    case ErrorCode::kOverQuota:
      return EDQUOT;
    case ErrorCode::kLocked:
    case ErrorCode::kNotPermitted:
      return EPERM;
    case ErrorCode::kReadOnly:
      return EROFS;
    case ErrorCode::kNoSpace:
      return ENOSPC;
    case ErrorCode::kBusy:
      return EBUSY;
    case ErrorCode::kStale:
      return ESTALE;
    case ErrorCode::kNotDirectory:
      return ENOTDIR;
    case ErrorCode::kIsDirectory:
      return EISDIR;
    case ErrorCode::kCrossDevice:
      return EXDEV;
    case ErrorCode::kTooManyLinks:
      return EMLINK;
    case ErrorCode::kNoAttribute:
      return ENODATA;
    case ErrorCode::kOutOfRange:
      return ERANGE;
    case ErrorCode::kNoSuchOffset:
      return ENXIO;
    case ErrorCode::kInterrupted:
      return EINTR;
    case ErrorCode::kPreconditionFailed:
    case ErrorCode::kNoQuorum:
    case ErrorCode::kCorrupt:
    case ErrorCode::kIo:
    case ErrorCode::kNotConfirmed:
    case ErrorCode::kTimedOut:
    case ErrorCode::kUnavailable:
      break;
  }
  return EIO;
}

}  // namespace xlfs

#include "fusefs/daemon/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "engine/base/codec.h"

namespace xlfs {
namespace {

constexpr uint64_t kMessageFormat = 1;
constexpr size_t kMaxDescriptors = 16;
constexpr size_t kMaxFieldBytes = 32 * kKiB;
constexpr size_t kMaxMessageBytes = 256 * kKiB;

struct alignas(cmsghdr) Attachments {
  std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

}  // namespace

Result<std::pair<Channel, Channel>> Channel::make_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return system_error(errno, "cannot connect the daemon's processes");
  return std::pair(Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1])));
}

void Channel::send(std::string_view kind, const Metadata& fields,
                   const std::map<std::string, int>& descriptors) const {
  invariant(descriptors.size() <= kMaxDescriptors, "a message has too many descriptors");
  Encoder out;
  out.number(kMessageFormat).bytes(kind).number(fields.size());
  for (const auto& [name, value] : fields)
    out.bytes(name).bytes(std::string_view(value).substr(0, kMaxFieldBytes));
  std::vector<int> numbers;
  for (const auto& [name, number] : descriptors) {
    out.bytes(name);
    numbers.push_back(number);
  }
  std::string bytes = out.take();
  iovec data{bytes.data(), bytes.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Attachments attachments;
  if (const size_t size = numbers.size() * sizeof(int); size > 0) {
    header.msg_control = attachments.bytes.data();
    header.msg_controllen = CMSG_SPACE(size);
    cmsghdr* const rights = CMSG_FIRSTHDR(&header);
    *rights = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), numbers.data(), size);
  }
  sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
}

std::optional<Message> Channel::receive() const {
  const auto bytes = std::make_unique_for_overwrite<char[]>(kMaxMessageBytes);
  iovec data{bytes.get(), kMaxMessageBytes};
  Attachments attachments;
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = attachments.bytes.data(),
                .msg_controllen = attachments.bytes.size()};
  ssize_t size = -1;
  // ECONNRESET comes once, ahead of the last messages of a process that left some of ours unread.
  do {
    size = recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (size <= 0) return std::nullopt;
  Decoder in({bytes.get(), static_cast<size_t>(size)});
  if (in.number() != kMessageFormat) in.fail();
  Message message{in.string()};
  for (size_t left = in.count(); left > 0; --left) {
    std::string name = in.string();
    message.fields[std::move(name)] = in.string();
  }
  const cmsghdr* const rights = CMSG_FIRSTHDR(&header);
  for (size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
    message.descriptors[in.string()] = Descriptor(number);
  }
  return message;
}

}  // namespace xlfs

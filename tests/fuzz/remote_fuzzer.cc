#include <cstdint>

#include "engine/api/metadata_keys.h"
#include "peersync/remote/known_directory.h"

// What a remote store, its client cache and the files in ~/.aws may say.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  using namespace xlfs::remote;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  static_cast<void>(read_ini_section(input, "default"));

  KnownDirectory directory;
  directory.unpack(input);
  if (const auto listing = parse_listing(input, "d/")) {
    directory.learn(*listing, "", std::string(KnownDirectory::kEnd), {});
  }
  for (const std::string& name : directory.names()) {
    if (const ObjectPtr object = directory.last_known(name)) version_of(name, *object);
  }

  http::ClientResponse reply{.status = 206};
  for (const char* name : {"Content-Range", "ETag", "Last-Modified", "X-Amz-Meta-Xlfs"}) {
    reply.headers.add(name, input);
  }
  if (const auto object = object_from_reply(reply)) version_of("key", **object);

  if (input.empty()) return 0;
  RemoteObject object;
  object.set_fields(headers_for("key", {}, {{std::string(keys::kXattrs), std::string(input)}}));
  invariant(value_of(version_of("key", object).system, keys::kXattrs) == input,
            "the headers changed a file's xattrs");
  return 0;
}

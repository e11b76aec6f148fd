#include "engine/api/metadata_keys.h"
#include "peersync/remote/known_directory.h"
#include "peersync/remote/remote_past.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

using namespace remote;

// What a remote store, its client cache and the sources of credentials may say.
void fuzz(std::string_view input) {
  static_cast<void>(read_ini_section(input, "default"));
  static_cast<void>(parse_credentials_json(input));
  static_cast<void>(parse_credentials_xml(input));
  static_cast<void>(parse_version_listing(input, "d/"));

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

  if (input.empty()) return;
  RemoteObject object;
  object.set_fields(headers_for("key", {}, {{std::string(keys::kXattrs), std::string(input)}}));
  invariant(value_of(version_of("key", object).system, keys::kXattrs) == input,
            "the headers changed a file's xattrs");
}

Seeds seeds() {
  const std::string page =
      "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>d/f</Key><Size>5</"
      "Size><ETag>\"e\"</ETag><LastModified>2026-03-01T18:00:00Z</LastModified></Contents></"
      "ListBucketResult>";
  KnownDirectory directory;
  directory.learn(parse_listing(page, "d/").take(), "", std::string(KnownDirectory::kEnd), {});
  const std::string json =
      R"({"Version":1,"AccessKeyId":"k","SecretAccessKey":"s","SessionToken":"t",)"
      R"("Expiration":"2026-03-01T18:00:00Z"})";
  const std::string sts =
      "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
      "<AccessKeyId>k</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t"
      "</SessionToken><Expiration>2026-03-01T18:00:00Z</Expiration></Credentials>"
      "</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>";
  const std::string versions =
      "<ListVersionsResult><IsTruncated>false</IsTruncated><Version><Key>d/f</Key><VersionId>v"
      "</VersionId><IsLatest>true</IsLatest><Size>5</Size><ETag>e</ETag><LastModified>"
      "2026-03-01T18:00:00Z</LastModified></Version></ListVersionsResult>";
  return {page,
          directory.pack(),
          "[default]\naws_access_key_id = \"key\" # note\n[profile \"two words\"]\n",
          "bytes 0-4/5",
          json,
          sts,
          versions};
}

const Fuzzer kFuzzer("remote", fuzz, seeds);

}  // namespace
}  // namespace xlfs

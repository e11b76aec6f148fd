#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "peersync/admin/config_routes.h"
#include "peersync/auth/payload.h"
#include "peersync/auth/sealed_body.h"
#include "peersync/http/request_stream.h"
#include "peersync/protocol/checksum.h"
#include "peersync/protocol/xml.h"

namespace xlfs {
namespace {

TEST_CASE("any changed or missing byte of a signed aws-chunked body is noticed") {
  const std::string bytes = "some bytes";
  const sigv4::Signer signer("secret", "20260301T180000Z", "us-east-1");
  http::MemoryReader plain(bytes);
  const std::string framed = ChunkEncoder(plain, bytes.size(), signer).read_all(kMiB).take();
  CHECK(framed.size() == ChunkEncoder::encoded_size(bytes.size()));
  const auto decode = [&](std::string_view body) {
    http::MemoryReader input(body);
    return ChunkDecoder(input, signer).read_all(kMiB);
  };
  CHECK(*decode(framed) == bytes);
  for (size_t i = 0; i + 2 < framed.size(); ++i) {
    std::string changed = framed;
    changed[i] ^= 1;
    CHECK(!decode(changed).ok());
    CHECK(!decode(framed.substr(0, i)).ok());
  }
}

TEST_CASE("a checksum in the trailer is verified") {
  const auto decode = [](std::string_view crc) {
    const std::string body = concat("5\r\nhello\r\n0\r\nx-amz-checksum-crc32:", crc, "\r\n\r\n");
    http::MemoryReader input(body);
    http::Request request{.body = &input};
    request.headers.add("x-amz-trailer", "x-amz-checksum-crc32");
    request.headers.add(sigv4::kDecodedLengthHeader, "5");
    const PayloadClaim claim{std::string(sigv4::kUnsignedChunksWithTrailer)};
    return Payload::open(request, claim, true).take()->read_all(100);
  };
  CHECK(*decode("NhCmhg==") == "hello");
  CHECK(!decode("AAAAAA==").ok());
}

TEST_CASE("CRCs have their standard check values, and combine") {
  using Kind = Checksum::Kind;
  const std::map<Kind, std::string> expected = {{Kind::kCrc32, "cbf43926"},
                                                {Kind::kCrc32c, "e3069283"},
                                                {Kind::kCrc64Nvme, "ae8b14860a799888"}};
  for (const auto& entry : expected) {
    Checksum head(entry.first);
    Checksum tail(entry.first);
    head.update("12");
    head.update("34");
    tail.update("56789");
    CHECK(head.append(tail.finish(), 5));
    CHECK(to_hex(head.finish()) == entry.second);
  }
}

TEST_CASE("sealed bodies open in each of MinIO's three suites") {
  const std::vector<std::string> fragments = {
      "de1faae20edc178bf02f631aca917667b5827ef5422211d2d794f916f116dba26f88",
      "1f1ad1b9df06e8d4519e30b0e3679fdf24848b60c289c049e83817de7a900cbdf732",
      "4e306903e706d5750f4c98e56cd60077e86a56a4cd955876d3db59fcf27294cf3dd7"};
  std::string counting;
  for (char c = 0; c < 32; ++c) counting += c;
  for (char suite = 0; suite < 3; ++suite) {
    const std::string sealed =
        counting + suite + counting.substr(0, 8) + *from_hex(fragments[suite]);
    CHECK(*open_sealed_body("passworda", sealed) == "scanner speed=fast");
  }
  const std::string text(40000, 'x');
  const std::string sealed = seal_body("right", text).take();
  CHECK((*open_sealed_body("right", sealed) == text));
  CHECK(!open_sealed_body("wrong", sealed).ok());
}

TEST_CASE("requests are cut apart whatever their framing") {
  http::MemoryReader input(
      "PUT /a%20b?x=1+2 HTTP/1.1\r\nTransfer-Encoding: "
      "chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"
      "PUT /c HTTP/1.1\r\nContent-Length: 2\r\n\r\nde"
      "PUT /d HTTP/1.1\r\nContent-Length: 9\r\n\r\nshort");
  http::RequestStream stream(input, 1024);
  const http::Request first = stream.next().take();
  CHECK(first.path == "/a b");
  CHECK(first.parameter("x") == "1 2");
  CHECK(*stream.read_all(100) == "abc");
  CHECK(stream.next()->body_bytes == 2);
  CHECK(*stream.read_all(100) == "de");
  CHECK(stream.next().ok());
  CHECK(!stream.read_all(100).ok());

  const std::string huge = concat("GET /", std::string(2000, 'x'), " HTTP/1.1\r\n\r\n");
  http::MemoryReader too_long(huge);
  CHECK(http::RequestStream(too_long, 1024).next().is(ErrorCode::kTooLarge));
}

TEST_CASE("XML carries any key unchanged, and none that would be cut short") {
  const std::string key = " <&>\"\r\n\x01 ";
  CHECK(parse_xml(XmlWriter("A").add("Key", key).finish(), "A")->text_of("Key") == key);
  CHECK(!parse_xml("<A><Key>a&#0;b</Key></A>", "A").ok());
}

TEST_CASE("a line of settings keeps the blanks in its values") {
  const ConfigLine line =
      parse_config_line(R"(hook:one  url=http://h/?a=b token=Bearer x note="k=v w=x" empty=)")
          .take();
  CHECK(line.subsystem == "hook");
  CHECK(line.target == "one");
  CHECK(line.values ==
        Metadata{
            {"url", "http://h/?a=b"}, {"token", "Bearer x"}, {"note", "k=v w=x"}, {"empty", ""}});
  CHECK(!parse_config_line("hook stray a=b").ok());
}

}  // namespace
}  // namespace xlfs

#include "peersync/http/client.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>

#include "peersync/http/sockets.h"
#include "peersync/http/tls.h"

namespace xlfs::http {
namespace {

constexpr size_t kMaxIdleConnections = 32;
constexpr int kPollMs = 50;
constexpr long kBufferBytes = 256 * 1024;

using HeaderList = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

// The state of one call, which libcurl hands to the callbacks below.
struct Transfer {
  const Endpoint& endpoint;
  const ClientRequest& request;
  // The Unix socket that this connection opened last, perhaps during an earlier call.
  int& local_socket;
  MemoryReader unsent_body{request.body};
  ClientResponse response;
  std::optional<Error> error;
  SteadyTime last_progress = steady_now();
};

size_t on_header(char* data, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const std::string_view line(data, size);
  transfer.last_progress = steady_now();
  if (line.starts_with("HTTP/")) {
    const auto words = split(trim(line), ' ');
    transfer.response = {.status = words.size() < 2 ? 0 : parse_integer<int>(words[1]).value_or(0)};
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    transfer.response.headers.add(line.substr(0, colon), trim(line.substr(colon + 1)));
  }
  return size;
}

size_t on_body(char* data, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.request.sink && transfer.response.ok()) {
    if (const auto taken = transfer.request.sink({data, size}); !taken)
      transfer.error = taken.error();
  } else if (transfer.response.body.size() + size > transfer.request.max_reply_bytes) {
    transfer.error = {ErrorCode::kTooLarge, transfer.endpoint.url, " sent too long a reply"};
  } else {
    transfer.response.body.append(data, size);
  }
  transfer.last_progress = steady_now();
  return transfer.error ? 0 : size;
}

size_t on_upload(char* data, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  BodyReader* stream = transfer.request.stream;
  const auto count = (stream != nullptr ? *stream : transfer.unsent_body).read({data, size});
  transfer.last_progress = steady_now();
  if (count) return *count;
  transfer.error = count.error();
  return CURL_READFUNC_ABORT;
}

// libcurl starts over when a kept connection turns out to be dead.
int on_rewind(void* context, curl_off_t offset, int origin) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.request.stream != nullptr || offset != 0 || origin != SEEK_SET) {
    return CURL_SEEKFUNC_CANTSEEK;
  }
  transfer.unsent_body = MemoryReader(transfer.request.body);
  return CURL_SEEKFUNC_OK;
}

int on_local_socket(void* context, curl_socket_t socket, curlsocktype) {
  static_cast<Transfer*>(context)->local_socket = socket;
  return CURL_SOCKOPT_OK;
}

// Anyone can bind an abstract name, so its holder is checked before a byte is sent.
int on_local_connected(void* context, char*, char*, int, int) {
  auto& transfer = *static_cast<Transfer*>(context);
  const Endpoint& endpoint = transfer.endpoint;
  const auto holder = peer_uid(transfer.local_socket);
  if (holder == uid_t{0} || holder == endpoint.server_uid) return CURL_PREREQFUNC_OK;
  transfer.error = {ErrorCode::kAccessDenied, "the socket @", endpoint.socket_name,
                    " is not held by root or by user ", endpoint.server_uid};
  return CURL_PREREQFUNC_ABORT;
}

CURLcode on_tls_context(CURL*, void* context, void*) {
  apply_trust(static_cast<ssl_ctx_st*>(context));
  return CURLE_OK;
}

std::string_view remedy_for(CURLcode outcome) {
  if (outcome == CURLE_SSL_CONNECT_ERROR) return "; if that port speaks plain HTTP, use http://";
  if (outcome != CURLE_PEER_FAILED_VERIFICATION) return {};
  return "; its certificate must be valid for that host, and its issuer be in CAs/ under certs_dir "
         "or in the file that SSL_CERT_FILE names (for a mount of a URL, ca_file)";
}

// Null leaves it to libcurl, which reads all the variables but HTTP_PROXY. The AWS tools read that.
const char* proxy_for(const Endpoint& endpoint) {
  if (!endpoint.obeys_proxy_variables) return "";
  const bool is_plain = endpoint.url.starts_with("http:");
  return is_plain && std::getenv("http_proxy") == nullptr ? std::getenv("HTTP_PROXY") : nullptr;
}

Result<HeaderList> header_list(const Headers& headers) {
  HeaderList list(nullptr, curl_slist_free_all);
  const auto append = [&list](const std::string& line) {
    list.reset(curl_slist_append(list.release(), line.c_str()));
  };
  for (const auto& [name, value] : headers) {
    if (!is_valid_field(name, value)) {
      return invalid("HTTP cannot carry the header ", printable(name), " or its value");
    }
    append(trim(value).empty() ? name + ";" : concat(name, ": ", value));
  }
  append("Expect:");
  append("Accept:");
  return list;
}

}  // namespace

// An easy handle, and the multi handle that keeps its connection and lets a call be cancelled.
class Client::Connection {
 public:
  Result<ClientResponse> send(const Endpoint& endpoint, const ClientRequest& request) {
    Transfer transfer{endpoint, request, local_socket_};
    const HeaderList headers = XLFS_TRY(header_list(request.headers));
    std::array<char, CURL_ERROR_SIZE> detail{};
    configure(transfer);
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_ERRORBUFFER, detail.data());

    curl_multi_add_handle(multi_.get(), easy_.get());
    const CURLcode outcome = run(transfer);
    curl_multi_remove_handle(multi_.get(), easy_.get());
    curl_easy_reset(easy_.get());

    if (transfer.error) return *transfer.error;
    if (outcome == CURLE_OK) return std::move(transfer.response);
    return Error(ErrorCode::kUnavailable, "cannot reach ",
                 endpoint.socket_name.empty() ? endpoint.url : "the daemon", ": ",
                 detail[0] != '\0' ? detail.data() : curl_easy_strerror(outcome),
                 remedy_for(outcome));
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void configure(Transfer& transfer) {
    const ClientRequest& request = transfer.request;
    std::string url = transfer.endpoint.url + encode_path(request.path);
    if (!request.query.empty())
      url += "?" + format_query({request.query.begin(), request.query.end()});
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_PROXY, proxy_for(transfer.endpoint));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_USERAGENT, "xlfs");
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(request.connect_timeout.count()));
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, &transfer);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, &transfer);
    if (request.sink) set(CURLOPT_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
    const uint64_t body_bytes = request.stream ? request.stream_bytes : request.body.size();
    if (body_bytes > 0 || request.method == "PUT" || request.method == "POST") {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body_bytes));
      set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
      set(CURLOPT_READFUNCTION, on_upload);
      set(CURLOPT_READDATA, &transfer);
      set(CURLOPT_SEEKFUNCTION, on_rewind);
      set(CURLOPT_SEEKDATA, &transfer);
    }
    if (transfer.endpoint.url.starts_with("https://")) {
      set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
      set(CURLOPT_SSL_CTX_FUNCTION, on_tls_context);
    }
    if (!transfer.endpoint.socket_name.empty()) {
      set(CURLOPT_ABSTRACT_UNIX_SOCKET, transfer.endpoint.socket_name.c_str());
      set(CURLOPT_SOCKOPTFUNCTION, on_local_socket);
      set(CURLOPT_SOCKOPTDATA, &transfer);
      set(CURLOPT_PREREQFUNCTION, on_local_connected);
      set(CURLOPT_PREREQDATA, &transfer);
    }
  }

  CURLcode run(Transfer& transfer) {
    const ClientRequest& request = transfer.request;
    while (true) {
      int count = 0;
      if (curl_multi_perform(multi_.get(), &count) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
      if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count))
        return done->data.result;
      if (request.cancelled && request.cancelled()) {
        transfer.error = {ErrorCode::kUnavailable, "the request was cancelled"};
      } else if (request.stall_timeout.count() > 0 &&
                 steady_now() - transfer.last_progress > request.stall_timeout) {
        transfer.error = {ErrorCode::kTimedOut, transfer.endpoint.url, " stopped answering"};
      }
      if (transfer.error) return CURLE_ABORTED_BY_CALLBACK;
      curl_multi_poll(multi_.get(), nullptr, 0, kPollMs, nullptr);
    }
  }

  int local_socket_ = -1;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl_easy_init(), curl_easy_cleanup};
};

Result<Endpoint> Endpoint::parse(std::string_view url) {
  if (url.ends_with('/')) url.remove_suffix(1);
  const bool known_scheme = url.starts_with("http://") || url.starts_with("https://");
  const auto address =
      known_scheme ? HostAndPort::parse(url.substr(url.find('/') + 2)) : std::nullopt;
  if (!address || address->host.empty()) {
    // The URL is not quoted, because it may hold a password.
    return invalid(
        "a site's URL must be http://HOST:PORT or https://HOST:PORT, with no user or path");
  }
  return Endpoint{.url = std::string(url)};
}

Endpoint Endpoint::local(std::string socket_name, uid_t server_uid) {
  return {"http://localhost", std::move(socket_name), server_uid};
}

std::string Endpoint::authority() const {
  return url.substr(url.find('/') + 2);
}

Client::Client(Endpoint endpoint) : endpoint_(std::move(endpoint)) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  invariant(kStarted == CURLE_OK, "libcurl did not start");
}

Client::~Client() = default;

Result<ClientResponse> Client::send(const ClientRequest& request) {
  std::unique_ptr<Connection> connection;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      connection = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (!connection) connection = std::make_unique<Connection>();
  auto response = connection->send(endpoint_, request);
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(connection));
  return response;
}

}  // namespace xlfs::http

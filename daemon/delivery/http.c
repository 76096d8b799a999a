#include "daemon/delivery/http.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/libcurl.h"
#include "base/loopback.h"
#include "base/text.h"
#include "daemon/delivery/answer.h"

#define CONNECT_TIMEOUT_SECONDS 5L

/* A server's reason may come after the labels of the series, and after a secret. */
#define KEPT_RESPONSE (128 * KIB)
#define MAX_RESPONSE MIB

/* So that a load balancer can move hosts, and a new certificate is used in time. */
#define CONNECTION_LIFE (10 * MINUTE)

/* What HTTP/2 sends in one piece. */
#define ONE_FRAME (16 * KIB)

enum grpc_header {
	GRPC_STATUS,
	GRPC_MESSAGE,
	GRPC_DETAILS,
	GRPC_HEADERS,
};

struct transfer {
	CURL *curl;
	void *tag;
	uint64_t started;
	const struct protocol *protocol;
	struct credentials secrets;
	struct curl_slist *headers, *proxy_headers;
	struct buffer body, response;
	size_t received;
	char *grpc[GRPC_HEADERS]; /* each is NULL until it comes */
	bool lacks_http2;
	char error[CURL_ERROR_SIZE];
};

struct http {
	struct transport transport;
	CURLM *multi; /* NULL before the first request */
	uint64_t renew_at;
	VECTOR(struct transfer *) transfers; /* from the oldest */
};

static void library_init(void)
{
	libcurl()->global_init(CURL_GLOBAL_DEFAULT);
}

void http_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, library_init);
}

static void multi_renew(struct http *http)
{
	http_prepare();
	if (http->multi)
		libcurl()->multi_cleanup(http->multi);
	http->multi = libcurl()->multi_init();
	http->renew_at = clock_now() + CONNECTION_LIFE;
	libcurl()->multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)MAX_REQUESTS_IN_FLIGHT);
}

static void transfer_end(struct http *http, size_t index)
{
	struct transfer *transfer = http->transfers.items[index];

	vector_remove(&http->transfers, index, 1);
	libcurl()->multi_remove_handle(http->multi, transfer->curl);
	libcurl()->easy_cleanup(transfer->curl);
	libcurl()->slist_free_all(transfer->headers);
	libcurl()->slist_free_all(transfer->proxy_headers);
	credentials_deinit(&transfer->secrets);
	vector_free(&transfer->body);
	vector_free(&transfer->response);
	for (size_t i = 0; i < GRPC_HEADERS; i++)
		free(transfer->grpc[i]);
	free(transfer);
}

static void http_destroy(struct transport *transport)
{
	struct http *http = (struct http *)transport;

	while (http->transfers.count)
		transfer_end(http, 0);
	vector_free(&http->transfers);
	if (http->multi)
		libcurl()->multi_cleanup(http->multi);
	free(http);
}

static size_t body_take(const char *data, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;

	size *= count;
	buffer_append(&transfer->response, data,
		      MIN(size, KEPT_RESPONSE - transfer->response.count));
	transfer->received += size;
	return transfer->received > MAX_RESPONSE ? 0 : size;
}

/* gRPC's status comes among the headers, or as a trailer after the body. */
static size_t header_take(const char *data, size_t size, size_t count, void *context)
{
	static const char *const names[GRPC_HEADERS] = { [GRPC_STATUS] = "grpc-status",
							 [GRPC_MESSAGE] = "grpc-message",
							 [GRPC_DETAILS] =
								 "grpc-status-details-bin" };
	_cleanup_(freep) char *line = xasprintf("%.*s", (int)(size * count), data);
	struct transfer *transfer = context;

	for (size_t i = 0; i < GRPC_HEADERS; i++)
		if (!transfer->grpc[i] && header_is(line, names[i]))
			transfer->grpc[i] = xstrdup(text_trim(strchr(line, ':') + 1));
	transfer->received += size * count;
	return transfer->received > MAX_RESPONSE ? 0 : size * count;
}

/* Adds the header unless the user has given one of that name. */
static void header_add_default(struct transfer *transfer, const char *name, const char *value)
{
	_cleanup_(freep) char *header = xasprintf("%s: %s", name, value);

	if (!credentials_have_header(&transfer->secrets, name))
		transfer->headers = libcurl()->slist_append(transfer->headers, header);
}

static void protocol_headers_add(struct transfer *transfer, const struct endpoint *endpoint,
				 const struct message *message)
{
	const struct protocol *protocol = endpoint->protocol;
	char timeout[32];

	header_add_default(transfer, "Content-Type", protocol->content_type);
	if (message->is_gzipped)
		header_add_default(
			transfer, protocol->is_grpc ? "grpc-encoding" : "Content-Encoding", "gzip");
	if (protocol->is_otlp)
		header_add_default(transfer, "OTLP-Profiles-Development-Version", "1");
	if (!protocol->is_grpc)
		return;
	snprintf(timeout, sizeof(timeout), "%lum", endpoint_timeout(endpoint) / MILLISECOND);
	header_add_default(transfer, "grpc-timeout", timeout);
	header_add_default(transfer, "TE", "trailers");
}

/* The secrets are kept, so that they can be hidden if the answer repeats them. */
static void headers_set(struct transfer *transfer, const struct endpoint *endpoint,
			const struct credentials *credentials, const struct message *message)
{
	transfer->secrets = credentials_copy(credentials);
	transfer->headers = libcurl()->slist_append(NULL, "Expect:");
	vector_foreach(header, &credentials->headers) {
		struct curl_slist **list = header_is(*header, "Proxy-Authorization") ?
						   &transfer->proxy_headers :
						   &transfer->headers;

		*list = libcurl()->slist_append(*list, *header);
	}
	protocol_headers_add(transfer, endpoint, message);
	if (endpoint->parts[ENDPOINT_TENANT])
		header_add_default(transfer, TENANT_HEADER, endpoint->parts[ENDPOINT_TENANT]);
	libcurl()->easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, transfer->headers);
	libcurl()->easy_setopt(transfer->curl, CURLOPT_PROXYHEADER, transfer->proxy_headers);
	libcurl()->easy_setopt(transfer->curl, CURLOPT_USERAGENT, "lsprofd/" VERSION);
	if (credentials->password) {
		libcurl()->easy_setopt(transfer->curl, CURLOPT_USERNAME,
				       endpoint->parts[ENDPOINT_USERNAME]);
		libcurl()->easy_setopt(transfer->curl, CURLOPT_PASSWORD, credentials->password);
	}
}

static void route_set(CURL *curl, const struct endpoint *endpoint)
{
	const char *const *parts = endpoint->parts;

	if (parts[ENDPOINT_PROXY]) {
		libcurl()->easy_setopt(curl, CURLOPT_PROXY, parts[ENDPOINT_PROXY]);
		libcurl()->easy_setopt(curl, CURLOPT_NOPROXY, "");
	} else {
		loopback_bypass_proxy(curl, parts[ENDPOINT_URL]);
	}
	/* The system's folder of authorities would be trusted beside the file. */
	if (parts[ENDPOINT_CA_FILE]) {
		libcurl()->easy_setopt(curl, CURLOPT_CAINFO, parts[ENDPOINT_CA_FILE]);
		libcurl()->easy_setopt(curl, CURLOPT_CAPATH, NULL);
		libcurl()->easy_setopt(curl, CURLOPT_PROXY_CAINFO, parts[ENDPOINT_CA_FILE]);
	}
	libcurl()->easy_setopt(curl, CURLOPT_SSLCERT, parts[ENDPOINT_CERT_FILE]);
	libcurl()->easy_setopt(curl, CURLOPT_SSLKEY, parts[ENDPOINT_KEY_FILE]);
	/* Without a password, OpenSSL would ask the terminal about an encrypted key. */
	libcurl()->easy_setopt(curl, CURLOPT_KEYPASSWD, "");
	libcurl()->easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	libcurl()->easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, endpoint->is_insecure ? 0L : 1L);
	libcurl()->easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, endpoint->is_insecure ? 0L : 2L);
}

static void grpc_set(struct transfer *transfer, const struct endpoint *endpoint)
{
	bool is_plain = strncasecmp(endpoint->parts[ENDPOINT_URL], "http:", strlen("http:")) == 0;
	CURL *curl = transfer->curl;

	transfer->lacks_http2 = libcurl()->easy_setopt(curl, CURLOPT_HTTP_VERSION,
						       (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
	libcurl()->easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_HEADERFUNCTION, header_take);
	libcurl()->easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
	/* libcurl 7.88, which Debian 12 has, fails each reuse of such a connection without TLS. */
	libcurl()->easy_setopt(curl, CURLOPT_FORBID_REUSE, (long)is_plain);
	libcurl()->easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)is_plain);
}

static void http_post(struct transport *transport, const struct endpoint *endpoint,
		      const struct credentials *credentials, struct message *message, void *tag)
{
	_cleanup_(vector_freep) struct buffer url = {};
	struct http *http = (struct http *)transport;
	struct transfer *transfer = NEW(struct transfer);
	CURL *curl;

	if (!http->transfers.count && clock_now() >= http->renew_at)
		multi_renew(http);
	curl = libcurl()->easy_init();
	*transfer = (struct transfer){ .curl = curl,
				       .tag = tag,
				       .started = clock_now(),
				       .protocol = endpoint->protocol,
				       .body = message->body };
	message->body = (struct buffer){};
	endpoint_url_make(endpoint, &message->query, &url);
	headers_set(transfer, endpoint, credentials, message);
	route_set(curl, endpoint);
	if (endpoint->protocol->is_grpc)
		grpc_set(transfer, endpoint);
	libcurl()->easy_setopt(curl, CURLOPT_URL, buffer_string(&url));
	libcurl()->easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->body.count);
	libcurl()->easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->body.items);
	libcurl()->easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_TIMEOUT_MS,
			       (long)(endpoint_timeout(endpoint) / MILLISECOND));
	libcurl()->easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
	libcurl()->easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
	libcurl()->easy_setopt(curl, CURLOPT_WRITEFUNCTION, body_take);
	libcurl()->easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	libcurl()->multi_add_handle(http->multi, curl);
	vector_push(&http->transfers, transfer);
}

void http_wait(struct transport *transport, int wake_fd, uint64_t deadline)
{
	struct http *http = (struct http *)transport;
	int running;

	if (!http->multi) {
		poll(&(struct pollfd){ .fd = wake_fd, .events = POLLIN }, 1,
		     clock_timeout_ms(deadline));
		return;
	}
	libcurl()->multi_poll(http->multi,
			      &(struct curl_waitfd){ .fd = wake_fd, .events = CURL_WAIT_POLLIN }, 1,
			      clock_timeout_ms(deadline), NULL);
	libcurl()->multi_perform(http->multi, &running);
}

/* The server has reset the call without a status, as some do when they stop reading a request. */
static bool call_was_cut_short(const struct transfer *transfer, CURLcode code)
{
	return transfer->protocol->is_grpc && code == CURLE_HTTP2_STREAM &&
	       transfer->body.count > ONE_FRAME;
}

/* NULL, unless the failure shows that the two ends speak different protocols. */
static const char *mismatch_explain(const struct transfer *transfer, CURLcode code)
{
	if (transfer->lacks_http2)
		return "this libcurl has no HTTP/2, which gRPC needs";
	if (!transfer->protocol->is_grpc && code == CURLE_UNSUPPORTED_PROTOCOL)
		return "the answer is not HTTP/1.1; that port may be for gRPC";
	/* In the words of OpenSSL, and of GnuTLS. */
	if (code == CURLE_SSL_CONNECT_ERROR && (strstr(transfer->error, "wrong version number") ||
						strstr(transfer->error, "unexpected TLS packet")))
		return "the answer is not TLS; that port may be for a URL with http://";
	return NULL;
}

static void failure_explain(const struct transfer *transfer, CURLcode code, struct response *ret)
{
	const char *mismatch = mismatch_explain(transfer, code);
	bool is_tls = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
		      code == CURLE_SSL_CACERT_BADFILE;
	/* For these codes libcurl's message adds detail, and has no timings in it. */
	bool has_detail = is_tls || code == CURLE_SSL_CONNECT_ERROR || code == CURLE_RECV_ERROR ||
			  code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_BAD_FUNCTION_ARGUMENT;
	const char *text =
		has_detail && *transfer->error ? transfer->error : libcurl()->easy_strerror(code);

	ret->outcome = is_tls || mismatch ? OUTCOME_MISDIRECTED : OUTCOME_TRY_AGAIN;
	if (call_was_cut_short(transfer, code))
		ret->outcome = OUTCOME_TOO_LARGE;
	/* A server that is stopping gives these too, so they prove no mismatch. */
	if (transfer->protocol->is_grpc &&
	    (code == CURLE_GOT_NOTHING || code == CURLE_HTTP2 || code == CURLE_WEIRD_SERVER_REPLY))
		text = "no answer in HTTP/2; that port may not be for gRPC";
	ret->code = -(long)code;
	snprintf(ret->reason, sizeof(ret->reason), "%s", mismatch ?: text);
}

static void answer_explain(struct transfer *transfer, long status, struct response *ret)
{
	_cleanup_(freep) char *message = libcurl_unescape(transfer->grpc[GRPC_MESSAGE] ?: "");
	struct answer answer = { .reply = { .status = status,
					    .body = buffer_string(&transfer->response),
					    .size = transfer->response.count },
				 .grpc_status = transfer->grpc[GRPC_STATUS],
				 .grpc_message = message,
				 .grpc_details = transfer->grpc[GRPC_DETAILS] ?: "" };
	curl_off_t seconds = 0;
	char *type = NULL, *url = NULL;

	libcurl()->easy_getinfo(transfer->curl, CURLINFO_CONTENT_TYPE, &type);
	libcurl()->easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &seconds);
	libcurl()->easy_getinfo(transfer->curl, CURLINFO_EFFECTIVE_URL, &url);
	answer.url = url;
	answer.reply.content_type = type ?: "";
	answer.retry_after = MIN((uint64_t)MAX(seconds, 0), HOUR / SECOND) * SECOND;
	answer_judge(transfer->protocol, &answer, &transfer->secrets, ret);
}

/* A 2xx whose receipt never came is no answer, unless the protocol needs none. */
static bool transfer_is_answered(const struct transfer *transfer, long status, CURLcode code)
{
	if (status / 100 != 2 || code == CURLE_OK)
		return status >= 200 && !transfer->lacks_http2;
	if (transfer->protocol->is_grpc)
		return transfer->grpc[GRPC_STATUS];
	return !transfer->protocol->route || transfer->received;
}

static bool http_take_response(struct transport *transport, uint64_t cutoff, struct response *ret)
{
	struct http *http = (struct http *)transport;
	int left;
	const CURLMsg *message =
		http->multi ? libcurl()->multi_info_read(http->multi, &left) : NULL;

	for (size_t i = 0; i < http->transfers.count; i++) {
		struct transfer *transfer = http->transfers.items[i];
		CURLcode code = message ? message->data.result : CURLE_OPERATION_TIMEDOUT;
		long status = 0, tunnel_status = 0;

		if (message ? message->easy_handle != transfer->curl : transfer->started >= cutoff)
			continue;
		*ret = (struct response){ .tag = transfer->tag };
		libcurl()->easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
		libcurl()->easy_getinfo(transfer->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
		if (transfer_is_answered(transfer, status, code))
			answer_explain(transfer, status, ret);
		else
			failure_explain(transfer, code, ret);
		if (tunnel_status >= 300) {
			ret->outcome =
				tunnel_status < 500 ? OUTCOME_MISDIRECTED : OUTCOME_TRY_AGAIN;
			snprintf(ret->reason, sizeof(ret->reason), "HTTP %ld from the proxy",
				 tunnel_status);
		}
		transfer_end(http, i);
		return true;
	}
	return false;
}

static void http_reconnect(struct transport *transport)
{
	((struct http *)transport)->renew_at = 0;
}

struct transport *http_create(void)
{
	struct http *http = NEW(struct http);

	http->transport = (struct transport){ .post = http_post,
					      .take_response = http_take_response,
					      .reconnect = http_reconnect,
					      .destroy = http_destroy };
	return &http->transport;
}

#include "daemon/delivery/http.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/libcurl.h"
#include "base/loopback.h"
#include "base/text.h"

#define CONNECT_TIMEOUT_SECONDS 5L
#define MAX_RETRY_AFTER (5 * MINUTE)

/* A server's reason may come after the labels of the series, and after a secret. */
#define KEPT_RESPONSE (128 * KIB)
#define MAX_RESPONSE MIB

/* So that a load balancer can move hosts, and a new certificate is used in time. */
#define CONNECTION_LIFE (10 * MINUTE)

struct transfer {
	CURL *curl;
	void *tag;
	uint64_t started;
	const struct protocol *protocol;
	struct credentials secrets;
	struct curl_slist *headers, *proxy_headers;
	struct buffer body, response;
	size_t received;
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

static bool header_is(const char *header, const char *name)
{
	return strncasecmp(header, name, strlen(name)) == 0 && header[strlen(name)] == ':';
}

/* Adds the header unless the user has given one of that name. */
static void header_add_default(struct transfer *transfer, const char *name, const char *value)
{
	_cleanup_(freep) char *header = xasprintf("%s: %s", name, value);

	vector_foreach(given, &transfer->secrets.headers)
		if (header_is(*given, name))
			return;
	transfer->headers = libcurl()->slist_append(transfer->headers, header);
}

/* The secrets are kept, so that they can be hidden if the answer repeats them. */
static void headers_set(struct transfer *transfer, const struct endpoint *endpoint,
			const struct credentials *credentials)
{
	transfer->secrets = credentials_copy(credentials);
	transfer->headers = libcurl()->slist_append(NULL, "Expect:");
	vector_foreach(header, &credentials->headers) {
		struct curl_slist **list = header_is(*header, "Proxy-Authorization") ?
						   &transfer->proxy_headers :
						   &transfer->headers;

		*list = libcurl()->slist_append(*list, *header);
	}
	header_add_default(transfer, "Content-Type", endpoint->protocol->content_type);
	if (endpoint->parts[ENDPOINT_TENANT])
		header_add_default(transfer, "X-Scope-OrgID", endpoint->parts[ENDPOINT_TENANT]);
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
	headers_set(transfer, endpoint, credentials);
	route_set(curl, endpoint);
	libcurl()->easy_setopt(curl, CURLOPT_URL, buffer_string(&url));
	libcurl()->easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->body.count);
	libcurl()->easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->body.items);
	libcurl()->easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_TIMEOUT, (long)HTTP_TIMEOUT_SECONDS);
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

static void failure_explain(const struct transfer *transfer, CURLcode code, struct response *ret)
{
	bool is_tls = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
		      code == CURLE_SSL_CACERT_BADFILE;
	/* For these codes libcurl's message adds detail, and has no timings in it. */
	bool has_detail = is_tls || code == CURLE_SSL_CONNECT_ERROR || code == CURLE_RECV_ERROR ||
			  code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_BAD_FUNCTION_ARGUMENT;

	ret->outcome = is_tls ? OUTCOME_MISDIRECTED : OUTCOME_TRY_AGAIN;
	ret->code = -(long)code;
	snprintf(ret->reason, sizeof(ret->reason), "%s",
		 has_detail && *transfer->error ? transfer->error : libcurl()->easy_strerror(code));
}

static void answer_explain(struct transfer *transfer, long status, struct response *ret)
{
	char *text = buffer_string(&transfer->response), *type = NULL;
	const char *remark = "";
	curl_off_t seconds = 0;
	struct reply reply;

	libcurl()->easy_getinfo(transfer->curl, CURLINFO_CONTENT_TYPE, &type);
	libcurl()->easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &seconds);
	ret->retry_after = MIN((uint64_t)MAX(seconds, 0), MAX_RETRY_AFTER / SECOND) * SECOND;
	ret->outcome = outcome_of_answer(status, text);
	ret->code = status;
	reply = (struct reply){ .status = status,
				.content_type = type ?: "",
				.body = text,
				.size = transfer->response.count };
	if (ret->outcome == OUTCOME_ACCEPTED && !transfer->protocol->is_receipt(&reply)) {
		ret->outcome = OUTCOME_MISDIRECTED;
		remark = " without the protocol's receipt";
		if (reply_is_web_page(&reply)) {
			remark = " with a web page";
			*text = 0;
		}
	}
	credentials_hide(&transfer->secrets, text);
	for (char *at = text; (at = strpbrk(at, "\r\n\t"));)
		*at = ' ';
	text = text_trim(text);
	snprintf(ret->reason, sizeof(ret->reason), "HTTP %ld%s%s%s", status, remark,
		 !*text	 ? "" :
		 *remark ? ": " :
			   " ",
		 text);
}

static bool http_take_response(struct transport *transport, uint64_t cutoff, struct response *ret)
{
	struct http *http = (struct http *)transport;
	int left;
	const CURLMsg *message =
		http->multi ? libcurl()->multi_info_read(http->multi, &left) : NULL;

	for (size_t i = 0; i < http->transfers.count; i++) {
		struct transfer *transfer = http->transfers.items[i];
		long status = 0, tunnel_status = 0;

		if (message ? message->easy_handle != transfer->curl : transfer->started >= cutoff)
			continue;
		*ret = (struct response){ .tag = transfer->tag };
		libcurl()->easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
		libcurl()->easy_getinfo(transfer->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
		/* A 2xx whose body never came is no receipt, unless the protocol needs none. */
		if (status >= 300 ||
		    (status >= 200 && (!transfer->protocol->route || transfer->received ||
				       (message && message->data.result == CURLE_OK))))
			answer_explain(transfer, status, ret);
		else
			failure_explain(transfer,
					message ? message->data.result : CURLE_OPERATION_TIMEDOUT,
					ret);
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

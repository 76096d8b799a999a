#include "daemon/delivery/http.h"

#include <curl/curl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define CONNECT_TIMEOUT_SECONDS 5L
#define MAX_REASON 256
#define MAX_RESPONSE MIB

struct http {
	CURL *curl;
	struct curl_slist *headers;
	struct buffer response;
	size_t received;
	bool (*should_abort)(void *context);
	void *context;
	char error[CURL_ERROR_SIZE];
};

DEFINE_CLEANUP(CURLU, curl_url_cleanup)

static bool has_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	bool found = curl_url_get(url, part, &text, 0) == CURLUE_OK;

	curl_free(text);
	return found;
}

const char *http_check_url(const char *text)
{
	_cleanup_(curl_url_cleanupp) CURLU *url = curl_url();
	const char *host = text_after(text, "http://") ?: text_after(text, "https://");

	if (!host)
		return "it must start with http:// or https://";
	if (*host == '/' || curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
		return "its host or port is malformed";
	if (has_part(url, CURLUPART_USER) || has_part(url, CURLUPART_PASSWORD))
		return "it must not hold credentials, which every user could read";
	if (strpbrk(text, "?#"))
		return "it must have no query or fragment";
	return NULL;
}

/* Keeps the start of the body, where a server gives its reason. */
static size_t response_take(const char *data, size_t size, size_t count, void *context)
{
	struct http *http = context;

	size *= count;
	buffer_append(&http->response, data, MIN(size, MAX_REASON - http->response.count));
	http->received += size;
	return http->received > MAX_RESPONSE ? 0 : size;
}

static int progress_check(void *context, curl_off_t to_receive, curl_off_t received,
			  curl_off_t to_send, curl_off_t sent)
{
	const struct http *http = context;

	(void)to_receive, (void)received, (void)to_send, (void)sent;
	return http->should_abort(http->context);
}

struct http *http_create(const char *base_url, const char *route, const char *content_type,
			 bool (*should_abort)(void *context), void *context)
{
	_cleanup_(freep) char *type = xasprintf("Content-Type: %s", content_type);
	_cleanup_(freep) char *url = NULL;
	struct http *http = NEW(struct http);
	size_t length = strlen(base_url);

	while (length && base_url[length - 1] == '/')
		length--;
	url = xasprintf("%.*s%s", (int)length, base_url,
			text_ends_with(base_url, route) ? "" : route);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	http->curl = curl_easy_init();
	http->should_abort = should_abort;
	http->context = context;
	http->headers = curl_slist_append(curl_slist_append(NULL, type), "Expect:");
	curl_easy_setopt(http->curl, CURLOPT_URL, url);
	curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, http->headers);
	curl_easy_setopt(http->curl, CURLOPT_USERAGENT, "lsprofd/" VERSION);
	curl_easy_setopt(http->curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(http->curl, CURLOPT_TIMEOUT, (long)HTTP_TIMEOUT_SECONDS);
	curl_easy_setopt(http->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
	curl_easy_setopt(http->curl, CURLOPT_ERRORBUFFER, http->error);
	curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, response_take);
	curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, http);
	curl_easy_setopt(http->curl, CURLOPT_XFERINFOFUNCTION, progress_check);
	curl_easy_setopt(http->curl, CURLOPT_XFERINFODATA, http);
	curl_easy_setopt(http->curl, CURLOPT_NOPROGRESS, 0L);
	return http;
}

void http_destroy(struct http *http)
{
	if (!http)
		return;
	curl_easy_cleanup(http->curl);
	curl_slist_free_all(http->headers);
	vector_free(&http->response);
	free(http);
	curl_global_cleanup();
}

enum http_outcome http_outcome_of_status(long status)
{
	if (status / 100 == 2)
		return HTTP_ACCEPTED;
	if (status / 100 == 3 || status == 401 || status == 403 || status == 404 || status == 405 ||
	    status == 407)
		return HTTP_MISDIRECTED;
	return status / 100 == 4 && status != 408 && status != 429 ? HTTP_REFUSED : HTTP_TRY_AGAIN;
}

struct http_result http_post(struct http *http, const struct buffer *body)
{
	struct http_result result = { .outcome = HTTP_TRY_AGAIN };
	long status = 0;
	CURLcode code;

	http->response.count = http->received = 0;
	http->error[0] = 0;
	curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->count);
	curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, body->items);
	code = curl_easy_perform(http->curl);
	curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
	if (status < 200) {
		/* Unlike the error buffer, this text has no times in it, so a repeat is known as
		 * one. */
		snprintf(result.reason, sizeof(result.reason), "%s",
			 code == CURLE_PEER_FAILED_VERIFICATION ? http->error :
								  curl_easy_strerror(code));
		return result;
	}
	while (http->response.count && strchr("\r\n", *vector_last(&http->response)))
		http->response.count--;
	result.outcome = http_outcome_of_status(status);
	snprintf(result.reason, sizeof(result.reason), "HTTP %ld%s%s", status,
		 http->response.count ? " " : "", buffer_string(&http->response));
	return result;
}

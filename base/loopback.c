#include "base/loopback.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

static bool host_is_loopback(const char *host)
{
	_cleanup_(freep) char *bare = xasprintf("%.*s", (int)strcspn(host + 1, "]"), host + 1);
	const char *domain = strrchr(host, '.');
	struct in6_addr six;
	struct in_addr four;

	if (*host == '[')
		return inet_pton(AF_INET6, bare, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
	if (inet_pton(AF_INET, host, &four) == 1)
		return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(domain ? domain + 1 : host, "localhost") == 0;
}

void loopback_bypass_proxy(CURL *curl, const char *url)
{
	_cleanup_(libcurl_url_cleanupp) CURLU *parsed = libcurl()->url();
	char *host = NULL;

	if (libcurl()->url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
	    libcurl()->url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK && *host &&
	    host_is_loopback(host))
		libcurl()->easy_setopt(curl, CURLOPT_PROXY, "");
	libcurl()->free(host);
}

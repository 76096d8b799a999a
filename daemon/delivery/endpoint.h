/* Where a backend is, and the credentials for it. */
#pragma once

#include "proto/push/protocols.h"

#define TENANT_HEADER "X-Scope-OrgID"

enum endpoint_part {
	ENDPOINT_URL,
	ENDPOINT_PROXY,
	ENDPOINT_TENANT,
	ENDPOINT_USERNAME,
	ENDPOINT_PASSWORD_FILE,
	ENDPOINT_TOKEN_FILE,
	ENDPOINT_HEADER_FILE,
	ENDPOINT_HEADER_LIST, /* KEY=VALUE between commas, percent-encoded */
	ENDPOINT_CA_FILE,
	ENDPOINT_CERT_FILE,
	ENDPOINT_KEY_FILE,
	ENDPOINT_PARTS,
};

struct endpoint {
	const char *parts[ENDPOINT_PARTS]; /* each may be NULL */
	const struct protocol *protocol;
	uint64_t timeout; /* of a request; or 0 for the default */
	bool url_has_route;
	bool is_uncompressed;
	bool is_insecure;
	bool takes_trace_ids;
};

/* What an endpoint's files hold just now. A zeroed one is empty. */
struct credentials {
	char *password;
	char *query;		      /* of the URL */
	struct string_vector headers; /* owned, as "NAME: VALUE" */
};

/* A copy owns its texts, and endpoint_deinit() is only for copies. */
struct endpoint endpoint_copy(const struct endpoint *endpoint);
void endpoint_deinit(struct endpoint *endpoint);

/* Each returns NULL, or the error. No error quotes the argument, which may hold a secret. */
const char *endpoint_check_url(const char *url, bool may_have_query);
const char *endpoint_check_proxy(const char *url);
const char *endpoint_check_tenant(const char *tenant);
const char *endpoint_check_header_list(const char *list);

/* Whether two URLs differ at most by a final slash, or by a scheme that only the first has. */
bool endpoint_urls_match(const char *first, const char *second);

uint64_t endpoint_timeout(const struct endpoint *endpoint);

/* How long the URL is without its query, which stays out of logs. */
int endpoint_shown_length(const char *url);

/* Appends the URL of a request. */
void endpoint_url_make(const struct endpoint *endpoint, const struct buffer *query,
		       struct buffer *ret);

/* Reads the files, which blocks. Returns NULL, or the cause and the fix, to be freed. */
char *credentials_load(struct credentials *credentials, const struct endpoint *endpoint);
struct credentials credentials_copy(const struct credentials *credentials);
void credentials_deinit(struct credentials *credentials);

/* Whether the line @header, as "NAME: VALUE", has this name. */
bool header_is(const char *header, const char *name);
bool credentials_have_header(const struct credentials *credentials, const char *name);

/* Overwrites each secret that a server has repeated in @text. */
void credentials_hide(const struct credentials *credentials, char *text);

#include "daemon/delivery/endpoint.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/libcurl.h"
#include "base/text.h"
#include "daemon/common/log.h"

#define DEFAULT_TIMEOUT (15 * SECOND)
#define MAX_SECRET_FILE (64 * KIB)
#define MAX_HEADERS 32
#define MAX_TENANT 150
#define LONGEST_SHOWN_NAME 16

/* A shorter secret is not hidden, since it would match ordinary text. */
#define SHORTEST_SECRET 4

struct endpoint endpoint_copy(const struct endpoint *endpoint)
{
	struct endpoint copy = *endpoint;

	for (size_t i = 0; i < ENDPOINT_PARTS; i++)
		copy.parts[i] = copy.parts[i] ? xstrdup(copy.parts[i]) : NULL;
	return copy;
}

void endpoint_deinit(struct endpoint *endpoint)
{
	for (size_t i = 0; i < ENDPOINT_PARTS; i++)
		free((char *)TAKE_PTR(endpoint->parts[i]));
}

static bool has_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	bool found = libcurl()->url_get(url, part, &text, 0) == CURLUE_OK;

	libcurl()->free(text);
	return found;
}

static bool has_scheme(const char *text, const char *scheme)
{
	return strncasecmp(text, scheme, strlen(scheme)) == 0;
}

/* Every URL comes by here, so a missing libcurl is an error of the setting, which a reload
 * survives. */
static const char *address_check(const char *text)
{
	_cleanup_(libcurl_url_cleanupp) CURLU *url = NULL;

	if (libcurl_load())
		return libcurl_load();
	url = libcurl()->url();
	if (strstr(text, "://")[3] == '/' ||
	    libcurl()->url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
		return "its host or port is malformed";
	if (has_part(url, CURLUPART_USER) || has_part(url, CURLUPART_PASSWORD))
		return "it must not hold credentials, which every user could read";
	return NULL;
}

const char *endpoint_check_url(const char *url, bool may_have_query)
{
	if (!has_scheme(url, "http://") && !has_scheme(url, "https://"))
		return "it must start with http:// or https://";
	if (strpbrk(url, may_have_query ? "#" : "?#"))
		return address_check(url) ?: "it must have no query or fragment";
	return address_check(url);
}

const char *endpoint_check_proxy(const char *url)
{
	if (has_scheme(url, "socks5://") || has_scheme(url, "socks5h://"))
		return address_check(url);
	return endpoint_check_url(url, false);
}

const char *endpoint_check_tenant(const char *tenant)
{
	size_t length = 0;

	while (tenant[length] &&
	       (isalnum((unsigned char)tenant[length]) || strchr("!-_.*'()", tenant[length])))
		length++;
	return tenant[length] || length > MAX_TENANT || strspn(tenant, ".") == length ?
		       "give up to 150 letters, digits and !-_.*'()" :
		       NULL;
}

static size_t length_before_slash(const char *url)
{
	return strlen(url) - text_ends_with(url, "/");
}

bool endpoint_urls_match(const char *first, const char *second)
{
	if (!strstr(second, "://") && strstr(first, "://"))
		first = strstr(first, "://") + strlen("://");
	return length_before_slash(first) == length_before_slash(second) &&
	       strncmp(first, second, length_before_slash(first)) == 0;
}

uint64_t endpoint_timeout(const struct endpoint *endpoint)
{
	return endpoint->timeout ?: DEFAULT_TIMEOUT;
}

int endpoint_shown_length(const char *url)
{
	return (int)strcspn(url, "?");
}

void endpoint_url_make(const struct endpoint *endpoint, const struct buffer *query,
		       struct buffer *ret)
{
	const char *route = endpoint->url_has_route ? NULL : endpoint->protocol->route;

	buffer_append_string(ret, endpoint->parts[ENDPOINT_URL]);
	while (route && *vector_last(ret) == '/')
		ret->count--;
	if (route && !text_ends_with(buffer_string(ret), route))
		buffer_append_string(ret, route);
	if (query->count)
		vector_push(ret, '?');
	buffer_append(ret, query->items, query->count);
}

struct credentials credentials_copy(const struct credentials *credentials)
{
	struct credentials copy = {
		.password = credentials->password ? xstrdup(credentials->password) : NULL,
		.query = credentials->query ? xstrdup(credentials->query) : NULL
	};

	vector_foreach(header, &credentials->headers)
		vector_push(&copy.headers, xstrdup(*header));
	return copy;
}

void credentials_deinit(struct credentials *credentials)
{
	free(TAKE_PTR(credentials->query));
	free(TAKE_PTR(credentials->password));
	vector_foreach(header, &credentials->headers)
		free((char *)*header);
	vector_free(&credentials->headers);
}

static bool is_one_line(const char *text)
{
	for (; *text; text++)
		if (iscntrl((unsigned char)*text) && *text != '\t')
			return false;
	return true;
}

static const char *password_take(struct credentials *credentials, char *text)
{
	size_t length = strcspn(text, "\r\n");

	/* Spaces may be part of the password. */
	credentials->password = xasprintf("%.*s", (int)length, text);
	return length && !*text_trim(text + length) ? NULL :
						      "it must hold the password, on one line";
}

static const char *token_take(struct credentials *credentials, char *text)
{
	text = text_trim(text);
	text = has_scheme(text, "Bearer ") ? text_trim(text + strlen("Bearer ")) : text;
	if (!*text || !is_one_line(text))
		return "it must hold the token, on one line";
	vector_push(&credentials->headers, xasprintf("Authorization: Bearer %s", text));
	return NULL;
}

static bool header_is_valid(const char *name, const char *value)
{
	return *name && is_one_line(name) && !strpbrk(name, " \t:") && *value && is_one_line(value);
}

static const char *headers_take(struct credentials *credentials, char *text)
{
	for (char *line; (line = strsep(&text, "\r\n"));) {
		char *value = text_trim(line);
		const char *name;

		if (!*value || *value == '#')
			continue;
		name = text_trim(strsep(&value, ":"));
		if (!value || !is_one_line(value) ||
		    !header_is_valid(name, value = text_trim(value)))
			return "each line must be NAME: VALUE";
		if (credentials->headers.count >= MAX_HEADERS)
			return "there may be at most 32 headers";
		vector_push(&credentials->headers, xasprintf("%s: %s", name, value));
	}
	return NULL;
}

bool header_is(const char *header, const char *name)
{
	return strncasecmp(header, name, strlen(name)) == 0 && header[strlen(name)] == ':';
}

bool credentials_have_header(const struct credentials *credentials, const char *name)
{
	vector_foreach(header, &credentials->headers)
		if (header_is(*header, name))
			return true;
	return false;
}

static bool options_give_header(const struct credentials *credentials,
				const struct endpoint *endpoint, const char *name)
{
	return credentials_have_header(credentials, name) ||
	       (credentials->password && strcasecmp(name, "Authorization") == 0) ||
	       (endpoint->parts[ENDPOINT_TENANT] && strcasecmp(name, TENANT_HEADER) == 0);
}

static const char *header_list_take(struct credentials *credentials,
				    const struct endpoint *endpoint, const char *list)
{
	_cleanup_(freep) char *copy = xstrdup(list);
	size_t count = 0;

	for (char *rest = copy, *pair; (pair = strsep(&rest, ","));) {
		const char *name = text_trim(strsep(&pair, "="));
		_cleanup_(freep) char *value = libcurl_unescape(pair ? text_trim(pair) : "");

		if (!*name && !pair)
			continue;
		if (!pair || !header_is_valid(name, value) || strstr(pair, "%00"))
			return "give KEY=VALUE pairs between commas, with %2C for a comma in a value";
		if (++count > MAX_HEADERS)
			return "there may be at most 32 headers";
		if (!options_give_header(credentials, endpoint, name))
			vector_push(&credentials->headers, xasprintf("%s: %s", name, value));
	}
	return NULL;
}

const char *endpoint_check_header_list(const char *list)
{
	_cleanup_(credentials_deinit) struct credentials credentials = {};

	return libcurl_load() ?: header_list_take(&credentials, &(struct endpoint){}, list);
}

/* libcurl reads the files of TLS itself, but says little when it cannot. */
static const struct {
	const char *option;
	const char *(*take)(struct credentials *credentials, char *text);
} files[ENDPOINT_PARTS] = {
	[ENDPOINT_PASSWORD_FILE] = { "password-file", password_take },
	[ENDPOINT_TOKEN_FILE] = { "bearer-token-file", token_take },
	[ENDPOINT_HEADER_FILE] = { "header-file", headers_take },
	[ENDPOINT_CA_FILE] = { "ca-file", NULL },
	[ENDPOINT_CERT_FILE] = { "cert-file", NULL },
	[ENDPOINT_KEY_FILE] = { "key-file", NULL },
};

/* A long name may be the token itself, given in place of its path. */
static bool may_be_secret(const char *path, int err)
{
	return err != -EACCES && strlen(text_base_name(path)) > LONGEST_SHOWN_NAME;
}

static char *file_load(struct credentials *credentials, enum endpoint_part part, const char *path)
{
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	_cleanup_(vector_freep) struct buffer bytes = {};
	const char *error = NULL;
	struct stat status;
	int err = fd < 0 || fstat(fd, &status) ? -errno : 0;

	if (fd >= 0 && !err && !S_ISREG(status.st_mode))
		error = "it must be a regular file, since it is read again for each window";
	else if (!err && files[part].take)
		err = io_read_rest(fd, MAX_SECRET_FILE, &bytes);
	if (err)
		return xasprintf(
			"cannot read the %s %.*s%s: %s; check its path and who may read it",
			files[part].option,
			(int)(may_be_secret(path, err) ? text_base_name(path) - path : PATH_MAX),
			path, may_be_secret(path, err) ? "..." : "", error_text(err));
	if (!error && files[part].take) {
		char *text = buffer_string(&bytes);

		error = strlen(text) < bytes.count ?
				"it must be text in UTF-8" :
				files[part].take(credentials,
						 (char *)text_after(text, "\ufeff") ?: text);
	}
	return error ? xasprintf("bad %s %s: %s", files[part].option, path, error) : NULL;
}

char *credentials_load(struct credentials *credentials, const struct endpoint *endpoint)
{
	char *error = NULL;

	credentials->query = xstrdup(strchrnul(endpoint->parts[ENDPOINT_URL], '?'));
	for (enum endpoint_part part = 0; !error && part < ENDPOINT_PARTS; part++)
		if (files[part].option && endpoint->parts[part])
			error = file_load(credentials, part, endpoint->parts[part]);
	if (endpoint->parts[ENDPOINT_HEADER_LIST])
		header_list_take(credentials, endpoint, endpoint->parts[ENDPOINT_HEADER_LIST]);
	return error;
}

static void secret_hide(const char *secret, char *text)
{
	size_t length = strlen(secret);

	while (length >= SHORTEST_SECRET && (text = strstr(text, secret)))
		text = (char *)memset(text, '*', length) + length;
}

/* A server may repeat any one cookie, parameter or word. */
static void pieces_hide(const char *secrets, char *text)
{
	_cleanup_(freep) char *copy = xstrdup(secrets);

	for (char *rest = copy, *piece; (piece = strsep(&rest, " \t;,=&?\""));)
		if (strcasecmp(piece, "Bearer") != 0 && strcasecmp(piece, "Basic") != 0)
			secret_hide(piece, text);
}

void credentials_hide(const struct credentials *credentials, char *text)
{
	if (credentials->password)
		secret_hide(credentials->password, text);
	vector_foreach(header, &credentials->headers)
		pieces_hide(strchr(*header, ' '), text);
	pieces_hide(credentials->query ?: "", text);
	/* A password goes out in base64. */
	for (char *at = text; credentials->password && (at = strcasestr(at, "Basic "));) {
		at += strlen("Basic ");
		memset(at, '*', strcspn(at, " \"'\r\n"));
	}
}

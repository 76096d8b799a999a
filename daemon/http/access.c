#include "daemon/http/access.h"

#include <arpa/inet.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/common/log.h"

#define MAX_TOKEN_FILE (4 * KIB)

struct access access_copy(const struct access *access)
{
	struct access copy = { .token_file =
				       access->token_file ? xstrdup(access->token_file) : NULL,
			       .is_open = access->is_open };

	vector_foreach(host, &access->hosts)
		vector_push(&copy.hosts, xstrdup(*host));
	return copy;
}

void access_deinit(struct access *access)
{
	free((char *)access->token_file);
	vector_foreach(host, &access->hosts)
		free((char *)*host);
	vector_free(&access->hosts);
}

/* The path is not shown, since it may be the token itself. */
char *access_read_token(const char *path, char **why)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	int err = access(path, R_OK) && errno == ENOENT ? -ENOENT :
		  io_is_regular_file(path) ? io_read_file(path, MAX_TOKEN_FILE, &bytes) :
					     -EINVAL;
	const char *token;

	if (err) {
		*why = xasprintf(
			"cannot read the listen-token-file: %s; check its path and who may read it",
			err == -EINVAL ? "it is no regular file, or out of reach" :
					 error_text(err));
		return NULL;
	}
	token = strlen(buffer_string(&bytes)) == bytes.count ? text_trim(buffer_string(&bytes)) :
							       "";
	if (*token && !strpbrk(token, "\r\n"))
		return xstrdup(token);
	*why = xstrdup(
		"bad listen-token-file: it must hold the token, on one line; make one with openssl rand -hex 16");
	return NULL;
}

/* A page from another site can reach this server only under that site's own name. */
static bool host_is_ours(const struct access *access, const char *header)
{
	_cleanup_(freep) char *host = xstrdup(header);
	char *colon = strrchr(host, ':'), *end;
	struct in6_addr address;
	struct utsname node;
	uint64_t port;

	if (colon && text_to_u64(colon + 1, &port))
		*colon = 0;
	end = host + strlen(host);
	if (*host == '[' && end[-1] == ']') {
		end[-1] = 0;
		return inet_pton(AF_INET6, host + 1, &address) == 1;
	}
	if (text_ends_with(host, "."))
		end[-1] = 0;
	vector_foreach(name, &access->hosts)
		if (strcasecmp(host, *name) == 0)
			return true;
	return inet_pton(AF_INET, host, &address) == 1 || strcasecmp(host, "localhost") == 0 ||
	       (uname(&node) == 0 && *host && strcasecmp(host, node.nodename) == 0);
}

/* The time taken depends on the length of @offered alone. */
static bool token_equal(const char *offered, const char *token)
{
	size_t length = strlen(token), i = 0;
	volatile unsigned int difference = 0;

	for (; offered[i]; i++)
		difference |= offered[i] ^ token[i % length];
	return !difference && i == length;
}

enum verdict access_judge(const struct access *access, const char *host, const char *offered)
{
	_cleanup_(freep) char *token = NULL, *why = NULL;

	if (!access->is_open && !access->token_file)
		return VERDICT_SWITCHED_OFF;
	if (!host || !host_is_ours(access, host))
		return VERDICT_WRONG_HOST;
	if (!access->token_file)
		return VERDICT_ALLOWED;
	token = access_read_token(access->token_file, &why);
	if (!token)
		return VERDICT_NO_TOKEN;
	return offered && token_equal(offered, token) ? VERDICT_ALLOWED : VERDICT_WRONG_TOKEN;
}

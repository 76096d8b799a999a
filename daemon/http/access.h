/* Who may see profiles over HTTP. */
#pragma once

#include "base/vector.h"

struct access {
	const char *token_file; /* or NULL */
	bool is_open;
	struct string_vector hosts; /* beside addresses, localhost and the node's name */
};

enum verdict {
	VERDICT_ALLOWED,
	VERDICT_SWITCHED_OFF,
	VERDICT_WRONG_HOST,
	VERDICT_NO_TOKEN, /* the file cannot be read */
	VERDICT_WRONG_TOKEN,
};

/* A copy that owns its texts. */
struct access access_copy(const struct access *access);
void access_deinit(struct access *access);

/* Returns the token, to be freed; or NULL, with the cause and the fix in *@why, to be freed. */
char *access_read_token(const char *path, char **why);

/* @host is the request's header, and @offered its token; either may be NULL. It reads the file. */
enum verdict access_judge(const struct access *access, const char *host, const char *offered);

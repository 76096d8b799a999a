/* libcurl, loaded at its first use. */
#pragma once

#include <curl/curl.h>

#include "base/library.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
	X(curl_, easy_cleanup) \
	X(curl_, easy_getinfo) \
	X(curl_, easy_init) \
	X(curl_, easy_perform) \
	X(curl_, easy_setopt) \
	X(curl_, easy_strerror) \
	X(curl_, easy_unescape) \
	X(curl_, free) \
	X(curl_, global_init) \
	X(curl_, multi_add_handle) \
	X(curl_, multi_cleanup) \
	X(curl_, multi_info_read) \
	X(curl_, multi_init) \
	X(curl_, multi_perform) \
	X(curl_, multi_poll) \
	X(curl_, multi_remove_handle) \
	X(curl_, multi_setopt) \
	X(curl_, slist_append) \
	X(curl_, slist_free_all) \
	X(curl_, url) \
	X(curl_, url_cleanup) \
	X(curl_, url_get) \
	X(curl_, url_set)
/* clang-format on */

struct libcurl {
	LIBCURL_FUNCTIONS(LIBRARY_FIELD)
};

/* Returns why libcurl cannot be used, or NULL. In that case libcurl() ends the program. */
const char *libcurl_load(void);
const struct libcurl *libcurl(void);

/* Undoes percent-encoding, up to a zero byte. The caller frees the result. */
char *libcurl_unescape(const char *text);

static inline void libcurl_easy_cleanupp(CURL **handle)
{
	if (*handle)
		libcurl()->easy_cleanup(*handle);
}

static inline void libcurl_url_cleanupp(CURLU **url)
{
	if (*url)
		libcurl()->url_cleanup(*url);
}

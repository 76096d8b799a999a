#include "base/libcurl.h"

#include "base/alloc.h"

DEFINE_LIBRARY(libcurl, LIBCURL_FUNCTIONS, "libcurl 7.66 or later", "libcurl.so.4",
	       "libcurl-gnutls.so.4", "libcurl-nss.so.4")

char *libcurl_unescape(const char *text)
{
	char *decoded = libcurl()->easy_unescape(NULL, text, 0, NULL),
	     *copy = xstrdup(decoded ?: "");

	libcurl()->free(decoded);
	return copy;
}

#include "base/libcurl.h"

DEFINE_LIBRARY(libcurl, LIBCURL_FUNCTIONS, "libcurl 7.66 or later", "libcurl.so.4",
	       "libcurl-gnutls.so.4", "libcurl-nss.so.4")

#include "daemon/http/libmhd.h"

#ifdef LIBMHD_IS_LINKED
const struct libmhd *libmhd(void)
{
	static const struct libmhd functions = { LIBMHD_FUNCTIONS(LIBRARY_LINK) };

	return &functions;
}
#else
DEFINE_LIBRARY(libmhd, LIBMHD_FUNCTIONS, "libmicrohttpd", "libmicrohttpd.so.12")
#endif

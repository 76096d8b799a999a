#include "daemon/http/libmhd.h"

DEFINE_LIBRARY(libmhd, LIBMHD_FUNCTIONS, "libmicrohttpd.so.12")

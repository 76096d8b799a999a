/* libmicrohttpd, loaded at its first use. The portable program has it linked in. */
#pragma once

#include <microhttpd.h>

#include "base/library.h"

/* clang-format off */
#define LIBMHD_FUNCTIONS(X) \
	X(MHD_, add_response_header) \
	X(MHD_, basic_auth_get_username_password) \
	X(MHD_, create_response_from_buffer) \
	X(MHD_, create_response_from_fd) \
	X(MHD_, destroy_response) \
	X(MHD_, free) \
	X(MHD_, get_connection_info) \
	X(MHD_, get_connection_values) \
	X(MHD_, lookup_connection_value) \
	X(MHD_, queue_response) \
	X(MHD_, set_connection_option) \
	X(MHD_, start_daemon) \
	X(MHD_, stop_daemon)
/* clang-format on */

struct libmhd {
	LIBMHD_FUNCTIONS(LIBRARY_FIELD)
};

const struct libmhd *libmhd(void);

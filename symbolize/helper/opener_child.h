/* The privileged side of opener.h, and the messages between the two. It parses no file. */
#pragma once

#include "symbolize/helper/opener.h"

struct opener_message {
	uint64_t is_scan;
	struct open_request request;
};

/* Comes with a descriptor, or is followed by text. */
struct opener_reply {
	int64_t error;
	struct file_id id;
	uint64_t text_size;
};

int opener_child_main(int socket);

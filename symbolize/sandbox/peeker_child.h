/*
 * The peeker is the opener's sandboxed child, which parses the memory of waiting threads. Each
 * struct peek_request comes with a read-only descriptor of that memory. The answer is a 64-bit size
 * and that many bytes of records.
 */
#pragma once

#include "daemon/inspect/opener.h"

/* The limits of a stack copy and of an interpreter's walk add up to less. */
#define PEEKER_MAX_ANSWER (4 * MIB)

/* Enters the sandbox, and then answers requests until @socket is closed. */
int peeker_child_main(int socket);

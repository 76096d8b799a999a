/* Writes a wall profile's tables: what threads waited for, which threads, and what was idle. */
#pragma once

#include "daemon/views/sheet.h"

/* The most rows of each table. A lock's holders count as rows. */
struct wait_limits {
	size_t waits, threads, idle;
};

void wait_tables_write(struct sheet *sheet, struct wait_limits limits);

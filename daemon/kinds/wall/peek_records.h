/* Checks the peeker's answer. The peeker has parsed a stranger's memory, so it may say anything. */
#pragma once

#include "base/vector.h"
#include "daemon/kernel/sample.h"

/* Adds the records to @sample as parts from @slot. Returns -EPROTO, and adds none, if one is bad.
 */
int peek_records_take(struct buffer *records, struct sample *sample, uint32_t slot,
		      struct piece_taker taker);

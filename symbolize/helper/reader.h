/*
 * Reads a file in a sandboxed process, and checks the answer. These functions block, for at most
 * SANDBOX_SECONDS. They return -ETIMEDOUT if the file system does not answer, -EBADMSG if the
 * reader crashed, ran out of time or memory or made no sense, and -ENOSYS if there is no sandbox.
 */
#pragma once

#include "symbolize/file_facts.h"
#include "symbolize/helper/helper.h"

/* A file that is no ELF program gives FORMAT_UNKNOWN. Returns -EFBIG past @max_rows. */
int reader_read_table(struct helper *helper, int file, const struct file_id *id, size_t max_rows,
		      struct file_facts *facts, struct unwind_table *table);

/* @offsets ascend. */
int reader_read_names(struct helper *helper, int file, const struct file_id *id,
		      const struct u64_vector *offsets, struct name_list *list);

bool unwind_table_is_valid(const struct unwind_table *table);
bool name_list_is_valid(const struct name_list *list);

/* Says what an error from here means, for a log. */
const char *reader_explain(int err);

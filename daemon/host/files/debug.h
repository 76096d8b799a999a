/* Keeps each sampled file's debug files current: looks for them, again and again, and downloads. */
#pragma once

#include "daemon/host/files/files.h"

/* Whether a sample at @time should start a search. */
bool debug_is_due(const struct files *files, const struct file *file, uint64_t time);

/* Starts one. It is done promptly, while the process and its root are still there. */
void debug_search_start(struct files *files, struct file *file, const struct root_route *root);

/* Whether the file can be named now. If not, a job is at its debug files. */
bool debug_is_ready(struct files *files, struct file *file);

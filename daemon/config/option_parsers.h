/* Checks the value of each kind of option, and puts it in its place. */
#pragma once

#include "daemon/config/options.h"

/* Returns NULL, or what the value should have been. @field lies in @options. */
typedef const char *option_taker(struct options *options, void *field, const char *text);

option_taker take_switch, take_nothing, take_file, take_text, take_glob, take_time, take_interval,
	take_frequency, take_memory_limit, take_helper_memory, take_ids, take_cgroup, take_format,
	take_moment, take_selector, take_sorting, take_rows, take_context, take_source_folder,
	take_host, take_url, take_proxy, take_tenant, take_username, take_protocol, take_listen,
	take_retention_size, take_demangling, take_debug_folder, take_debuginfod, take_cache_size,
	take_label, take_series_labels, take_kinds, take_heap_interval, take_kind_choice;

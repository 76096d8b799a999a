/* Checks the value of each kind of option, and stores it. */
#pragma once

#include "daemon/config/option_entry.h"

option_parser parse_switch, parse_nothing, parse_file, parse_text, parse_text_list, parse_duration,
	parse_interval, parse_frequency, parse_memory_limit, parse_helper_memory, parse_ids,
	parse_cgroup, parse_format, parse_time, parse_selector, parse_sort_order, parse_rows,
	parse_context, parse_source_folder, parse_host, parse_url, parse_proxy, parse_tenant,
	parse_username, parse_protocol, parse_listen, parse_retention_size, parse_demangling,
	parse_debug_folder, parse_debuginfod, parse_cache_size, parse_label, parse_series_labels,
	parse_kinds, parse_memory_interval, parse_heap_interval, parse_filter_pattern,
	parse_languages, parse_grouping, parse_percent, parse_cpu_limit;

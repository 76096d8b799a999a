/* A file is refused with a message, or its rules can be applied. */
#include <sys/mman.h>

#include "base/io.h"
#include "daemon/config/options.h"
#include "proto/push/series.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(closep) int fd = memfd_create("configuration", 0);
	_cleanup_(freep) char *path = xasprintf("/proc/self/fd/%d", fd);
	_cleanup_(labelling_deinit) struct labelling labelling = {};
	_cleanup_(options_deinit) struct options options = {};
	const struct facts facts = {
		.values = { [FACT_SERVICE] = "a", [FACT_EXE] = "/b/a", [FACT_UNIT] = "a.service" }
	};
	struct command_matches matches;

	REQUIRE(io_write_all(fd, data, size) == 0);
	if (options_parse(&options, 3, (char *[]){ "lsprofd", "-c", path, NULL })) {
		REQUIRE(options.error && *options.error);
		return 0;
	}
	matches = rules_match_command(&options.rules, "a b");
	labelling_make(&options.rules, &options.labels, facts, &matches, &labelling);
	REQUIRE(label_vector_find(&labelling.labels, SERVICE_KEY));
	REQUIRE(options.series_keys.count <= MAX_SERIES_LABELS);
	return 0;
}

#include "base/alloc.h"
#include "daemon/host/processes/kernel_code.h"
#include "tests/support/unit.h"

static uint64_t serials = 1;

static void change(struct kernel_code *code, uint64_t time, const char *name, bool is_gone)
{
	_cleanup_(freep) struct event *event = xcalloc(1, sizeof(*event) + strlen(name) + 1);

	event->time = time;
	event->code = (struct kernel_code_change){ .start = 100, .end = 200, .is_gone = is_gone };
	memcpy(event->payload, name, strlen(name) + 1);
	kernel_code_apply(code, event, &serials);
}

TEST(a_late_sample_finds_the_program_of_its_time)
{
	_cleanup_(kernel_code_deinit) struct kernel_code code = {};

	change(&code, 10, "oldest", true);
	change(&code, 20, "early", false);
	change(&code, 30, "early", true);
	assert_string_equal(kernel_code_find(&code, 150, 25)->name, "early");
	assert_null(kernel_code_find(&code, 150, 35));
	change(&code, 40, "late", false);
	assert_string_equal(kernel_code_find(&code, 150, 5)->name, "oldest");
	assert_string_equal(kernel_code_find(&code, 150, 25)->name, "early");
	assert_string_equal(kernel_code_find(&code, 150, 45)->name, "late");
	assert_int_equal(kernel_code_find(&code, 150, 15)->loaded_at, 20);
	assert_int_not_equal(kernel_code_find(&code, 150, 5)->serial, code.serial);
	assert_null(kernel_code_find(&code, 200, 25));
}

RUN_TESTS(T(a_late_sample_finds_the_program_of_its_time))

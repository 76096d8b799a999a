/* Why a stack ends. One table gives the enum, the counter's name and the marker's text. */
#pragma once

/* docs/stacks.md has a row for each. */
#define TRUNCATION_REASONS(X)                                               \
	X(TOO_DEEP, "too_deep", "too deep")                                 \
	X(KERNEL_TOO_DEEP, "kernel_too_deep", "kernel stack too deep")      \
	X(NO_RULE, "no_rule", "no unwind information")                      \
	X(UNSUPPORTED, "unsupported_rule", "unsupported unwind rule")       \
	X(LANDING, "exception_landing", "exception landing")                \
	X(NO_FRAME_POINTER, "no_frame_pointer", "no frame pointer")         \
	X(CALLER_UNCERTAIN, "caller_uncertain", "caller uncertain")         \
	X(REGISTER_LOST, "register_lost", "register lost")                  \
	X(UNREADABLE, "stack_unreadable", "stack unreadable")               \
	X(BAD_FRAME, "bad_frame", "corrupt frame")                          \
	X(UNMAPPED, "unmapped", "unknown code address")                     \
	X(COPY_SHORT, "copy_short", "stack copy too short")                 \
	X(REPLACED, "code_replaced", "code replaced")                       \
	X(PROCESS_UNKNOWN, "process_unknown", "mappings unknown")           \
	X(FILE_GONE, "file_unavailable", "file unavailable")                \
	X(FILE_BAD, "file_unreadable", "file unreadable")                   \
	X(MEMORY, "memory_limit", "memory limit")                           \
	X(BUSY, "busy", "profiler busy")                                    \
	X(WITHHELD, "withheld", "may be excluded")                          \
	X(INTERPRETER, "interpreter_state", "interpreter state unreadable") \
	X(MOVED_ON, "moved_on", "thread moved on")                          \
	X(COMPAT, "compat", "32-bit process")                               \
	X(NO_REGISTERS, "no_registers", "no user registers")

#define STOP_ENUMERATOR(name, counter, text) STOP_##name,

enum stop {
	STOP_NONE,	    /* the walk goes on */
	STOP_NEED_TABLE,    /* it can resume once an unwind table is loaded */
	STOP_WHOLE,	    /* it reached the place where the thread or fiber began */
	STOP_NO_USER_STACK, /* a kernel thread, or a task inside exec or exit */
	TRUNCATION_REASONS(STOP_ENUMERATOR) STOP_COUNT,
};

#define STOP_FIRST_TRUNCATED (STOP_NO_USER_STACK + 1)

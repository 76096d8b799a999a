/* Where one build of HotSpot keeps threads and monitors. The comments give HotSpot's own names. */
#pragma once

#include "symbolize/runtimes/java_tables.h"
#include "symbolize/runtimes/runtime_facts.h"

/* What the build lacks is 0. */
struct __attribute__((may_alias)) java_thread_layout {
	/* Variables, by their addresses in the file. */
	uint32_t has_narrow_references, heap_base, heap_shift;
	uint32_t has_narrow_classes, has_compact_headers, class_base, class_shift;
	/* The JVM finds the offsets of Java objects' fields as it starts, and keeps each in one. */
	uint32_t name_field, blocker_field, native_field; /* of a Thread */
	uint32_t value_field, coder_field;		  /* of a String */
	uint32_t owner_field;				  /* of an AbstractOwnableSynchronizer */

	uint16_t thread_object, thread_os, os_tid;
	uint16_t thread_monitor;  /* _current_pending_monitor */
	uint16_t thread_owner_id; /* from Java 24, monitors name their owners by this */
	uint16_t thread_locks_top, thread_locks; /* its LockStack */
	uint16_t monitor_object, monitor_owner, monitor_stack_locker;
	uint16_t class_super;
};

_Static_assert(sizeof(struct java_thread_layout) <= sizeof(struct thread_layout), "too large");

void java_thread_layout_learn(const struct elf_file *file, const struct java_tables *tables,
			      struct thread_layout *ret);

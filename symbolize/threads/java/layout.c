#include "symbolize/threads/java/layout.h"

#include "base/text.h"

#define THREAD "_ZN16java_lang_Thread"
#define STRING "_ZN16java_lang_String"
#define SYNCHRONIZER "_ZN54java_util_concurrent_locks_AbstractOwnableSynchronizer"

static void variable_learn(const struct elf_symbol *symbol, void *context)
{
	struct java_thread_layout *layout = context;
	const struct {
		const char *name;
		uint32_t *address;
	} wanted[] = {
		{ "UseCompressedOops", &layout->has_narrow_references },
		{ "UseCompressedClassPointers", &layout->has_narrow_classes },
		{ "UseCompactObjectHeaders", &layout->has_compact_headers },
		{ THREAD "12_name_offsetE", &layout->name_field },
		{ THREAD "20_park_blocker_offsetE", &layout->blocker_field },
		{ THREAD "13_eetop_offsetE", &layout->native_field },
		{ STRING "13_value_offsetE", &layout->value_field },
		{ STRING "12value_offsetE", &layout->value_field },
		{ STRING "13_coder_offsetE", &layout->coder_field },
		{ STRING "12coder_offsetE", &layout->coder_field },
		{ SYNCHRONIZER "13_owner_offsetE", &layout->owner_field },
	};

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		if (text_equal(symbol->name, wanted[i].name))
			*wanted[i].address = symbol->address;
}

static uint32_t field_find(const struct java_tables *tables, const char *names)
{
	uint64_t value = java_tables_find(tables, JAVA_FIELDS, names);

	return value == JAVA_MISSING ? 0 : value;
}

void java_thread_layout_learn(const struct elf_file *file, const struct java_tables *tables,
			      struct thread_layout *ret)
{
	uint16_t locks = field_find(tables, "JavaThread::_lock_stack");
	struct java_thread_layout layout = {
		.heap_base = field_find(tables,
					"CompressedOops::_base CompressedOops::_narrow_oop._base "
					"Universe::_narrow_oop._base"),
		.heap_shift = field_find(
			tables, "CompressedOops::_shift CompressedOops::_narrow_oop._shift "
				"Universe::_narrow_oop._shift"),
		.class_base = field_find(tables, "CompressedKlassPointers::_base "
						 "CompressedKlassPointers::_narrow_klass._base "
						 "Universe::_narrow_klass._base"),
		.class_shift = field_find(tables, "CompressedKlassPointers::_shift "
						  "CompressedKlassPointers::_narrow_klass._shift "
						  "Universe::_narrow_klass._shift"),
		.thread_object = field_find(tables, "JavaThread::_threadObj"),
		.thread_os = field_find(tables, "JavaThread::_osthread Thread::_osthread"),
		.os_tid = field_find(tables, "OSThread::_thread_id"),
		.thread_monitor = field_find(
			tables,
			"JavaThread::_current_pending_monitor Thread::_current_pending_monitor"),
		.thread_owner_id = field_find(tables, "JavaThread::_monitor_owner_id"),
		.thread_locks_top = locks + field_find(tables, "LockStack::_top"),
		.thread_locks = locks + field_find(tables, "LockStack::_base[0]"),
		.monitor_object = field_find(tables, "ObjectMonitor::_object"),
		.monitor_owner = field_find(tables, "ObjectMonitor::_owner"),
		.monitor_stack_locker = field_find(tables, "ObjectMonitor::_stack_locker"),
		.class_super = field_find(tables, "Klass::_super"),
	};

	elf_variables_visit(file, variable_learn, &layout);
	memcpy(ret, &layout, sizeof(layout));
}

#include <stdio.h>

#include "base/cleanup.h"
#include "bpf/abi/rule.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"
#include "symbolize/runtimes/variables.h"
#include "symbolize/threads/python/layout.h"

/* From 3.13, _PyRuntime begins with a table of offsets for debuggers. */
#define TABLE_COOKIE "xdebugpy"
#define TABLE_VERSION 8
#define TABLE_IS_FREE_THREADED 16
#define FIRST_WITH_TABLE RUNTIME_VERSION(3, 13)

/* In place of an offset: where that table has it. */
#define LISTED_FLAG 0x8000
#define LISTED(position) (LISTED_FLAG | (position))

/* In a version's number, after the major, minor and micro bytes. */
#define FINAL_RELEASE 0xf0

/* A type object has had about 400 bytes in every version. */
#define MIN_TYPE_SIZE 384
#define MAX_TYPE_SIZE 512

/*
 * From 3.15 a function of the file calls the JIT's code. On x86-64 that code leaves the frame
 * pointer alone, below which the function has saved five registers and aligned the stack.
 */
#define JIT_ENTRY_WORDS 6

/*
 * Before that, each trace begins with a stub that saves registers and calls the rest. These are the
 * sizes of its frame on x86-64, with the return address.
 */
#define JIT_STUB_WORDS_3_13 8
#define JIT_STUB_WORDS_3_14 6

static const struct python_version {
	uint32_t version;
	bool is_free_threaded;
	/* The offsets that the table lacks hold only for code objects of this size. */
	struct {
		uint16_t position;
		uint16_t expected;
	} code_size;
	struct python_layout layout;
} versions[] = {
#include "symbolize/runtimes/python_layouts.h"
};

static uint64_t table_word(struct cursor table, uint64_t position)
{
	table = cursor_at(table, position);
	return cursor_u64(&table);
}

/* The cursor has failed if the file has no table of offsets. */
static struct cursor table_find(const struct elf_file *file, uint64_t root)
{
	struct cursor table = elf_memory_at(file, root);

	if (cursor_left(&table) < 8 || memcmp(table.position, TABLE_COOKIE, 8) != 0)
		cursor_fail(&table);
	return table;
}

/* Before 3.11 no variable holds the number, so the functions that each version added tell it. */
static uint32_t version_find(const struct elf_file *file, struct cursor table,
			     struct runtime_facts *facts)
{
	uint64_t variable = elf_variable(file, "Py_Version").address;
	struct cursor number = elf_memory_at(file, variable);
	uint32_t hex, minor;

	if (!table.failed || variable) {
		hex = table.failed ? cursor_u32(&number) : table_word(table, TABLE_VERSION);
		snprintf(facts->version, sizeof(facts->version), "%u.%u.%u%s", hex >> 24,
			 hex >> 16 & 0xff, hex >> 8 & 0xff,
			 (hex & 0xff) == FINAL_RELEASE ? "" : " preview");
		return (hex & 0xff) == FINAL_RELEASE ? hex >> 16 : 0;
	}
	minor = elf_function(file, "Py_NewRef").address	      ? 10 :
		elf_function(file, "PyFrame_GetBack").address ? 9 :
								0;
	snprintf(facts->version, sizeof(facts->version), minor ? "3.%u" : "before 3.9", minor);
	return RUNTIME_VERSION(3, minor);
}

static bool offset_resolve(struct cursor table, uint16_t *offset)
{
	uint64_t listed;

	if (!(*offset & LISTED_FLAG))
		return true;
	listed = table_word(table, *offset & ~LISTED_FLAG);
	*offset = listed;
	return listed < LISTED_FLAG;
}

#define OFFSET_RESOLVE(name) is_valid &= offset_resolve(table, &layout->name);

static bool layout_find(uint32_t version, struct cursor table, struct python_layout *layout)
{
	bool is_valid = table.failed == (version < FIRST_WITH_TABLE);

	for (const struct python_version *row = versions; row < versions + ARRAY_SIZE(versions);
	     row++) {
		if (row->version != version ||
		    row->is_free_threaded != (table_word(table, TABLE_IS_FREE_THREADED) != 0))
			continue;
		*layout = row->layout;
		PYTHON_LAYOUT(OFFSET_RESOLVE)
		return is_valid &&
		       table_word(table, row->code_size.position) == row->code_size.expected;
	}
	return false;
}

/*
 * Finds the evaluation loop. From 3.11 interpreted frames are placed by stack address, so its role
 * only tidies the stacks.
 */
static void evaluator_find(struct elf_file *file, struct runtime_facts *facts)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	struct elf_symbol symbol = elf_function(file, "_PyEval_EvalFrameDefault");
	struct cfi_function whole = { .start = symbol.address,
				      .end = symbol.address + symbol.size };

	facts->runtime.code = symbol.address ?: file->code.items[0].p_vaddr;
	cfi_records_from_eh_frame(&records, file);
	if (symbol.address)
		role_give(facts, file, &records, function_at(&records, symbol.address) ?: &whole,
			  ROLE_CALL);
	symbol = elf_function(file, "_PyJIT_Entry");
	if (!symbol.address || !facts->range_count)
		return;
	role_give(facts, file, &records,
		  &(struct cfi_function){ .start = symbol.address,
					  .end = symbol.address + symbol.size },
		  ROLE_LOOP);
	if (!ARCH_HAS_LINK_REGISTER) {
		facts->runtime.compiled_frame_words = FRAME_FROM_FP | JIT_ENTRY_WORDS;
		facts->runtime.jit_entry = symbol.address;
	}
}

static void jit_stub_describe(struct runtime *runtime)
{
	if (ARCH_HAS_LINK_REGISTER)
		return;
	if (runtime->version == RUNTIME_VERSION(3, 13))
		runtime->compiled_frame_words = FRAME_UNDER_STUB | JIT_STUB_WORDS_3_13;
	else if (runtime->version == RUNTIME_VERSION(3, 14))
		runtime->compiled_frame_words = FRAME_UNDER_STUB | JIT_STUB_WORDS_3_14;
}

bool python_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	struct runtime *runtime = &facts->runtime;
	uint64_t section = elf_section(file, ".PyRuntime").address;
	struct cursor table = table_find(file, section);
	uint64_t code_type = variable_exists(file, "PyCode_Type", MIN_TYPE_SIZE, MAX_TYPE_SIZE) ?
				     elf_variable(file, "PyCode_Type").address :
				     0;

	/*
	 * A program that links the library may have a copy of a variable, but none of a function.
	 */
	if (table.failed && !(code_type && elf_function(file, "PyEval_EvalCode").address))
		return false;
	runtime->root = elf_variable(file, "_PyRuntime").address ?: section;
	table = table_find(file, runtime->root);
	runtime->version = version_find(file, table, facts);
	/* In a build whose frames cannot be walked, the loop shows where frames are missing. */
	evaluator_find(file, facts);
	jit_stub_describe(runtime);
	/* Before 3.13, a build that traces references has larger objects. */
	if (!runtime->root || (table.failed && elf_function(file, "_Py_ForgetReference").address) ||
	    !layout_find(runtime->version, table, &runtime->python))
		return true;
	python_thread_layout_learn(runtime->version, table_word(table, TABLE_IS_FREE_THREADED),
				   table, &facts->threads);
	if (code_type)
		runtime->mark = elf_pointer_at(file, code_type + runtime->python.type_name);
	facts->is_known = facts->range_count || runtime->python.frames != PYTHON_FRAME_OBJECTS;
	return true;
}

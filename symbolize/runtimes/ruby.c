/* A stripped CRuby names neither its loop nor its symbol table, so both are told by their form. */
#include <stdio.h>

#include "base/cleanup.h"
#include "symbolize/runtimes/machine.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"
#include "symbolize/runtimes/tls.h"
#include "symbolize/runtimes/variables.h"
#include "symbolize/unwind/instruction.h"

/* On x86-64, YJIT's code saves three registers as it is entered, and then pushes nothing. */
#define YJIT_FRAME_WORDS 4

/* Three numbers. */
#define API_VERSION_SIZE 12

static const struct ruby_version {
	uint32_t version;
	struct ruby_layout layout;
} versions[] = {
#include "symbolize/runtimes/ruby_layouts.h"
};

struct call {
	const struct cfi_function *from;
	uint64_t to;
};

struct call_vector {
	VECTOR_FIELDS(struct call);
};

static struct cursor variable_bytes(const struct elf_file *file, const char *name)
{
	struct elf_symbol symbol = elf_variable(file, name);
	struct cursor bytes = elf_memory_at(file, symbol.address);

	return cursor_slice(&bytes, symbol.size);
}

/* A preview release has a patch level of -1. */
static uint32_t version_find(const struct elf_file *file, struct runtime_facts *facts)
{
	struct cursor text = variable_bytes(file, "ruby_version");
	struct cursor numbers = variable_bytes(file, "ruby_api_version");
	struct cursor level = variable_bytes(file, "ruby_patchlevel");
	uint32_t major = cursor_u32(&numbers), minor = cursor_u32(&numbers);
	bool is_released = cursor_int(&level, 4) >= 0;

	snprintf(facts->version, sizeof(facts->version), "%.12s%s", cursor_string(&text),
		 is_released ? "" : " preview");
	return is_released ? RUNTIME_VERSION(major, minor) : 0;
}

/* vm_exec_core() has a table with a label for each instruction. Some may share their code. */
static const struct cfi_function *loop_find(const struct elf_file *file,
					    const struct cfi_records *records)
{
	uint64_t instructions = elf_variable(file, "rb_vm_insn_len_info").size;
	_cleanup_(vector_freep) struct u64_vector pointers = {};
	const struct cfi_function *best = NULL, *current = NULL;
	uint64_t count = 0, most = instructions / 2;

	elf_list_code_pointers(file, &pointers);
	vector_foreach(pointer, &pointers) {
		const struct cfi_function *function = function_at(records, *pointer);

		count = function == current ? count + 1 : 1;
		current = function;
		if (function && count > most && count <= instructions + instructions / 8 &&
		    (pointer == vector_last(&pointers) || pointer[1] >= function->end)) {
			best = function;
			most = count;
		}
	}
	return best;
}

static void calls_list(const struct elf_file *file, const struct cfi_records *records,
		       struct call_vector *calls)
{
	uint64_t done = 0;

	vector_foreach(function, &records->functions) {
		uint64_t address = MAX(function->start, done);
		struct cursor code = elf_memory_at(file, address);

		for (; address < function->end && cursor_left(&code);
		     address += instruction_set.alignment) {
			uint64_t target = machine_call_target(code, address);

			if (target && elf_code_segment(file, target))
				vector_push(calls, (struct call){ function, target });
			cursor_bytes(&code, instruction_set.alignment);
		}
		done = address;
	}
}

static bool has_caller(const struct call_vector *calls, const struct cfi_function *function)
{
	vector_foreach(call, calls)
		if (call->from == function)
			return true;
	return false;
}

/* Whether @function is called, and only by those in @callers. */
static bool is_called_only_by(const struct call_vector *calls, const struct cfi_function *function,
			      const struct call_vector *callers)
{
	bool is_called = false;

	vector_foreach(call, calls) {
		if (call->to != function->start)
			continue;
		if (!has_caller(callers, call->from))
			return false;
		is_called = true;
	}
	return is_called;
}

/* vm_exec() calls the loop, by itself or through a function that serves it alone. */
static bool roles_find(struct elf_file *file, struct runtime_facts *facts)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	_cleanup_(vector_freep) struct call_vector calls = {}, callers = {};
	const struct cfi_function *loop;

	cfi_records_from_eh_frame(&records, file);
	loop = loop_find(file, &records);
	if (!loop)
		return false;
	facts->runtime.code = loop->start;
	role_give(facts, file, &records, loop, ROLE_LOOP);
	calls_list(file, &records, &calls);
	vector_foreach(call, &calls)
		if (call->to == loop->start && callers.count < MAX_ROLE_RANGES)
			vector_push(&callers, *call);
	vector_foreach(call, &callers)
		if (is_called_only_by(&calls, call->from, &callers))
			role_give(facts, file, &records, call->from, ROLE_LOOP);
	vector_foreach(call, &callers)
		role_give(facts, file, &records, call->from, ROLE_CALL);
	return facts->range_count && facts->ranges[facts->range_count - 1].role == ROLE_CALL;
}

/*
 * Finds the symbol table, which in the file holds only the first free ID. Returns 0 unless it is
 * unique.
 */
static uint64_t symbols_find(struct elf_file *file, uint64_t first_word)
{
	struct elf_section data = elf_section(file, ".data");
	uint64_t named = elf_variable(file, "ruby_global_symbols").address, found = 0;

	for (uint64_t address = data.address; !named && cursor_left(&data.data) >= 8;
	     address += 8) {
		uint64_t word = cursor_u64(&data.data);

		if (word != first_word || elf_pointer_at(file, address + 8) ||
		    elf_pointer_at(file, address + CRUBY_SYMBOLS_NAMES))
			continue;
		if (found)
			return 0;
		found = address;
	}
	return named ?: found;
}

/*
 * Finds the bit that is set during garbage collection. Without it, a collection shows only native
 * frames.
 */
static void collecting_bit_find(const struct elf_file *file, struct ruby_layout *layout)
{
	struct elf_symbol symbol = elf_function(file, "rb_during_gc");
	struct cursor code = elf_memory_at(file, symbol.address);
	struct nested_bit found;

	if (!machine_read_nested_bit(cursor_slice(&code, MIN(symbol.size, 128)), &found) ||
	    found.pointer > UINT16_MAX || found.flags > UINT16_MAX || found.bit > 31)
		return;
	layout->vm_heap = found.pointer;
	layout->heap_flags = found.flags;
	layout->collecting_bit = found.bit;
}

bool ruby_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	struct runtime *runtime = &facts->runtime;
	bool has_roles;

	if (!variable_exists(file, "ruby_api_version", API_VERSION_SIZE, API_VERSION_SIZE) ||
	    !elf_function(file, "ruby_run_node").address)
		return false;
	runtime->version = version_find(file, facts);
	/* In a version whose frames cannot be walked, the roles show where frames are missing. */
	has_roles = roles_find(file, facts);
	for (const struct ruby_version *row = versions; row < versions + ARRAY_SIZE(versions);
	     row++) {
		if (row->version != runtime->version)
			continue;
		runtime->ruby = row->layout;
		runtime->has_jit = true;
		runtime->compiled_frame_words = ARCH_HAS_LINK_REGISTER ? 0 : YJIT_FRAME_WORDS;
		runtime->root = symbols_find(file, row->layout.first_symbols_word);
		runtime->storage = tls_block_find(file);
		collecting_bit_find(file, &runtime->ruby);
		facts->is_known = has_roles;
	}
	return true;
}

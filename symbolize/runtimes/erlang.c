/*
 * The BEAM has its version and its options in the text of its banner. A stripped file exports its
 * functions up to OTP 28, and from 29 only those for NIFs and drivers. So what a walk needs is
 * found in its code, in one way for all versions.
 */
#include <stdio.h>

#include "base/cleanup.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"
#include "symbolize/unwind/instruction.h"

#define ATOM_FUNCTION "enif_get_atom_length"
#define BANNER_START "Erlang/OTP "
#define BANNER_MARK "%s [erts-"
/* A JIT that runs processes on the native stack pointer, as it does on x86-64 only. */
#define BANNER_JIT "[jit:ns"
/* The call of erts_dirty_process_main() comes just before the use of this text. */
#define AFTER_DIRTY_LOOP "Dirty CPU scheduler thread number %beu terminated\n"

#define MAX_BANNER_SIZE 512
#define MAX_FUNCTION_SIZE (16 * KIB)
#define MAX_CANDIDATES 1024
#define MAX_REFERENCES 4

/* The options that change the layout of a process or of a scheduler. */
static const char *const refused_options[] = { "[debug", "[lock-",    "[dtrace", "[systemtap",
					       "[lttng", "[valgrind", "[address" };

#define PROCESS_25                                                               \
	.process_heap = 0x80, .process_resume = 0x100, .process_current = 0x1d8, \
	.process_state = 0x280
#define PROCESS_27                                                              \
	.process_heap = 0xc0, .process_resume = 0xf8, .process_current = 0x1d0, \
	.process_state = 0x270

/* docs/contributing.md says where each of these is read from. */
static const struct erlang_version {
	uint32_t release;
	struct erlang_layout layout;
} versions[] = {
	{ 25, { PROCESS_25, .header_functions = 0x60 } },
	{ 26, { PROCESS_25, .header_functions = 0x60 } },
	{ 27, { PROCESS_27, .header_functions = 0x88 } },
	{ 28, { PROCESS_27, .header_functions = 0x98, .atoms_are_binaries = true } },
	{ 29, { PROCESS_27, .header_functions = 0x98, .atoms_are_binaries = true } },
};

/* The address of the first @size bytes of @text in a section, at or after @from; or 0. */
static uint64_t bytes_find(struct elf_section section, uint64_t from, const void *text, size_t size)
{
	struct cursor rest = cursor_at(section.data, MAX(from, section.address) - section.address);
	const uint8_t *found =
		cursor_left(&rest) ? memmem(rest.position, cursor_left(&rest), text, size) : NULL;

	return found ? section.address + (found - section.data.position) : 0;
}

static uint64_t mark_find(struct elf_file *file, const char *section)
{
	return bytes_find(elf_section(file, section), 0, BANNER_MARK, strlen(BANNER_MARK));
}

/* Returns false if the file has no banner. *@is_usual tells whether its options can be walked. */
static bool banner_read(struct elf_file *file, struct runtime_facts *facts, bool *is_usual)
{
	uint64_t mark = mark_find(file, ".data") ?: mark_find(file, ".rodata");
	struct cursor text = elf_memory_at(file, mark - strlen(BANNER_START "29"));
	char banner[MAX_BANNER_SIZE], *end;
	const char *erts;

	snprintf(banner, sizeof(banner), "%s", mark ? cursor_string(&text) : "");
	erts = strstr(banner, BANNER_MARK);
	if (!erts)
		return false;
	erts += strlen(BANNER_MARK);
	/* A release candidate has more text before the mark, and its layout may still change. */
	if (strncmp(banner, BANNER_START, strlen(BANNER_START)) == 0)
		facts->runtime.version = RUNTIME_VERSION(
			(uint8_t)strtoul(banner + strlen(BANNER_START), &end, 10), 0);
	snprintf(facts->version, sizeof(facts->version), "OTP %u, erts %.*s",
		 facts->runtime.version >> 8 & UINT8_MAX, (int)MIN(strspn(erts, "0123456789."), 9),
		 erts);
	*is_usual = !ARCH_HAS_LINK_REGISTER && strstr(banner, BANNER_JIT);
	for (size_t i = 0; i < ARRAY_SIZE(refused_options); i++)
		*is_usual &= !strstr(banner, refused_options[i]);
	return true;
}

/* The variables that a function names relative to rip, and the first function that it calls. */
struct references {
	size_t count;
	uint64_t addresses[MAX_REFERENCES];
	bool is_load[MAX_REFERENCES]; /* else only the address is taken */
	uint64_t callee;
};

/* The address that a mov loads from relative to rip, or 0. */
static uint64_t load_source(const struct elf_file *file, uint64_t address, uint8_t length)
{
	struct cursor code = elf_memory_at(file, address + length - 6);

	if (length < 6 || length > 7 || cursor_u8(&code) != 0x8b || (cursor_u8(&code) & 0xc7) != 5)
		return 0;
	return address + length + cursor_int(&code, 4);
}

static struct references references_list(const struct elf_file *file,
					 const struct cfi_function *function)
{
	struct references found = {};
	struct instruction instruction;

	if (!function || function->end - function->start > MAX_FUNCTION_SIZE)
		return found;
	for (uint64_t at = function->start; at < function->end && found.count < MAX_REFERENCES &&
					    instruction_at(file, at, &instruction);
	     at += instruction.length) {
		uint64_t source = load_source(file, at, instruction.length);
		uint64_t address = source ?: instruction.reference;
		bool is_new = address != 0;

		if (instruction.flow == FLOW_CALL && !found.callee)
			found.callee = instruction.target;
		for (size_t i = 0; i < found.count; i++)
			is_new &= found.addresses[i] != address;
		if (is_new) {
			found.is_load[found.count] = source != 0;
			found.addresses[found.count++] = address;
		}
	}
	return found;
}

static uint64_t atom_segments_find(const struct elf_file *file, const struct cfi_function *function)
{
	struct references found = references_list(file, function);

	if (found.count != 1)
		return 0;
	return found.addresses[0] + (found.is_load[0] ? 0 : ERLANG_TABLE_SEGMENTS);
}

/*
 * erts_lookup_function_info() names two variables, itself or in its first callee: the active code
 * index and the tables of modules. Returns false if @function is not like that.
 */
static bool modules_take(const struct elf_file *file, const struct cfi_records *records,
			 const struct cfi_function *function, struct runtime *runtime)
{
	struct references found = references_list(file, function);
	uint64_t index = elf_variable(file, "the_active_code_index").address;
	size_t table;

	if (!found.count && found.callee)
		found = references_list(file, function_at(records, found.callee));
	if (found.count != 2 || found.callee)
		return false;
	/* The index is read first, and an array of this size is aligned. */
	table = index ? found.addresses[0] == index : found.addresses[1] % 16 == 0;
	if (found.is_load[table] || found.addresses[table] % 16 ||
	    (index && found.addresses[!table] != index))
		return false;
	runtime->root = found.addresses[table];
	runtime->erlang.code_index = found.addresses[!table];
	return true;
}

/* Without its symbol, the function is known by `fi->needed = 5` near its start. */
static void modules_find(struct elf_file *file, const struct cfi_records *records,
			 struct runtime *runtime)
{
	static const uint8_t operands[] = { 8, 5, 0, 0, 0 };
	uint64_t at = elf_function(file, "erts_lookup_function_info").address;
	struct elf_section text = elf_section(file, ".text");

	if (at) {
		modules_take(file, records, function_at(records, at), runtime);
		return;
	}
	for (size_t i = 0; i < MAX_CANDIDATES; i++) {
		const struct cfi_function *function;
		struct cursor code;

		at = bytes_find(text, at + 1, operands, sizeof(operands));
		if (!at)
			return;
		code = elf_memory_at(file, at - 2);
		function = function_at(records, at);
		if (cursor_u8(&code) == 0xc7 && cursor_u8(&code) >> 3 == 8 && function &&
		    at - function->start < 64 && modules_take(file, records, function, runtime))
			return;
	}
}

/* The first place in the code with the distance from its own end to @target, or 0. */
static uint64_t use_find(struct elf_section text, uint64_t target)
{
	for (size_t i = 0; i + 4 <= cursor_left(&text.data); i++) {
		int32_t distance;

		memcpy(&distance, text.data.position + i, sizeof(distance));
		if (text.address + i + 4 + distance == target)
			return text.address + i;
	}
	return 0;
}

static uint64_t dirty_loop_find(struct elf_file *file, const struct cfi_records *records)
{
	uint64_t loop = elf_function(file, "erts_dirty_process_main").address, text, use;
	const struct cfi_function *caller;
	struct instruction instruction;

	if (loop)
		return loop;
	text = bytes_find(elf_section(file, ".rodata"), 0, AFTER_DIRTY_LOOP,
			  sizeof(AFTER_DIRTY_LOOP));
	use = text ? use_find(elf_section(file, ".text"), text) : 0;
	caller = function_at(records, use);
	if (!caller || use - caller->start > MAX_FUNCTION_SIZE)
		return 0;
	for (uint64_t at = caller->start; at < use && instruction_at(file, at, &instruction);
	     at += instruction.length)
		if (instruction.flow == FLOW_CALL)
			loop = instruction.target;
	return loop;
}

static void collector_find(struct elf_file *file, struct runtime_facts *facts)
{
	static const char *const names[] = { "erts_garbage_collect", "erts_garbage_collect_nobump",
					     "erts_gc_after_bif_call_lhf",
					     "erts_garbage_collect_hibernate" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct elf_symbol symbol = elf_function(file, names[i]);

		if (symbol.address)
			role_range_add(facts, file, symbol.address, symbol.address + symbol.size,
				       ROLE_COLLECTOR);
	}
}

static bool layout_learn(struct elf_file *file, const struct erlang_version *version,
			 struct runtime_facts *facts)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	struct runtime *runtime = &facts->runtime;
	const struct cfi_function *loop;

	cfi_records_from_eh_frame(&records, file);
	runtime->erlang = version->layout;
	runtime->erlang.atom_segments =
		atom_segments_find(file, function_at(&records, runtime->code));
	modules_find(file, &records, runtime);
	loop = function_at(&records, dirty_loop_find(file, &records));
	if (!loop || loop->end > UINT32_MAX || !runtime->root || !runtime->erlang.atom_segments)
		return false;
	runtime->builtins_start = loop->start;
	runtime->builtins_size = loop->end - loop->start;
	collector_find(file, facts);
	return true;
}

bool erlang_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	bool is_usual = false;
	uint64_t code;

	/* The BEAM is a program, and most programs export next to nothing. */
	if (!elf_segment(file, PT_INTERP) ||
	    !bytes_find(elf_section(file, ".dynstr"), 0, ATOM_FUNCTION, sizeof(ATOM_FUNCTION)))
		return false;
	code = elf_function(file, ATOM_FUNCTION).address;
	if (!code || !banner_read(file, facts, &is_usual))
		return false;
	facts->runtime.code = code;
	for (size_t i = 0; i < ARRAY_SIZE(versions) && is_usual; i++)
		if (RUNTIME_VERSION(versions[i].release, 0) == facts->runtime.version)
			facts->is_known = layout_learn(file, &versions[i], facts);
	return true;
}

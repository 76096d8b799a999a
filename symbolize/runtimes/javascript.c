/*
 * Node.js exports V8's constants for debuggers, even when it is stripped. They give the numbers of
 * types, and some offsets. The other offsets go by V8's version.
 */
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"
#include "symbolize/runtimes/tls.h"
#include "symbolize/runtimes/variables.h"

#define PREFIX "v8dbg_"
#define INTERNAL "_ZN2v88internal"

#define MIN_BUILTINS_SIZE (512 * KIB)
#define MAX_BUILTINS_SIZE (4 * MIB)

#define CODE_PAGE_SIZE 4096
#define ROOT_REGISTER_BIAS 128

#define DATA_ITEM(index) (16 + 8 * (index))

/* Of V8 10 to 12, and of V8 13 and later. */
#define OLD_OBJECTS                                                                       \
	.data_literals = DATA_ITEM(2), .data_id = DATA_ITEM(5), .shared_name = 16,        \
	.shared_script = 32, .shared_literal = 52, .scope_flags = 12, .scope_locals = 32, \
	.function_scope_type = 2
#define NEW_OBJECTS                                                                        \
	.data_literals = DATA_ITEM(3), .data_id = DATA_ITEM(6), .is_shared_wrapped = true, \
	.shared_name = 24, .shared_script = 40, .shared_literal = 60, .scope_flags = 8,    \
	.scope_locals = 48, .scope_start = 32, .function_scope_type = 4, .code_data = 8,   \
	.code_positions = 16, .code_flags = 52, .code_size = 56, .bytecode_positions = 24, \
	.bytecode_start = 64, .script_url = 112, .has_fast_call_exits = true

static const struct {
	uint32_t version;
	struct javascript_layout layout;
} versions[] = {
	{ RUNTIME_VERSION(10, 2),
	  { OLD_OBJECTS, .has_code_in_header = true, .code_data = 16, .code_positions = 24,
	    .code_flags = 48, .code_size = 40, .bytecode_positions = 32, .bytecode_start = 56,
	    .script_url = 104, .regexp_kind = 3 } },
	{ RUNTIME_VERSION(11, 3),
	  { OLD_OBJECTS, .code_data = 16, .code_positions = 24, .code_flags = 48, .code_size = 56,
	    .bytecode_positions = 32, .bytecode_start = 54, .script_url = 112, .regexp_kind = 3 } },
	{ RUNTIME_VERSION(12, 4),
	  { OLD_OBJECTS, .code_data = 8, .code_positions = 16, .code_flags = 48, .code_size = 52,
	    .bytecode_positions = 24, .bytecode_start = 64, .script_url = 112, .regexp_kind = 3 } },
	{ RUNTIME_VERSION(13, 6), { NEW_OBJECTS, .regexp_kind = 3 } },
	{ RUNTIME_VERSION(14, 1), { NEW_OBJECTS, .regexp_kind = 3 } },
	{ RUNTIME_VERSION(14, 6), { NEW_OBJECTS, .regexp_kind = 4 } },
};

struct constants {
	const struct elf_file *file;
	VECTOR(struct elf_symbol) symbols;
	bool has_failed;
};

static void constant_visit(const struct elf_symbol *symbol, void *context)
{
	struct constants *constants = context;

	if (text_after(symbol->name, PREFIX) || text_after(symbol->name, INTERNAL "7Version"))
		vector_push(&constants->symbols, *symbol);
}

/* The first constant whose name begins with @name, or 0. The file does not hold those that are 0.
 */
static uint32_t constant_find(const struct constants *constants, const char *name)
{
	vector_foreach(symbol, &constants->symbols) {
		struct cursor value = elf_memory_at(constants->file, symbol->address);

		if (text_after(symbol->name, name))
			return cursor_u32(&value);
	}
	return 0;
}

static uint32_t constant_need(struct constants *constants, const char *name)
{
	uint32_t value = constant_find(constants, name);

	constants->has_failed |= !value;
	return value;
}

static uint32_t version_find(const struct constants *constants, struct runtime_facts *facts)
{
	uint32_t major = constant_find(constants, INTERNAL "7Version6major_E");
	uint32_t minor = constant_find(constants, INTERNAL "7Version6minor_E");

	snprintf(facts->version, sizeof(facts->version), "%u.%u.%u", major % 1000, minor % 1000,
		 constant_find(constants, INTERNAL "7Version6build_E") % 100000);
	return RUNTIME_VERSION(major, minor);
}

static void constants_learn(struct constants *constants, uint32_t version,
			    struct javascript_layout *layout)
{
	bool is_old = layout->has_code_in_header;

	layout->header_type = constant_need(constants, is_old ? PREFIX "type_Code__" :
								PREFIX "type_InstructionStream__");
	layout->header_size = constant_need(
		constants, is_old ? PREFIX "class_Code__instruction_start__" :
				    PREFIX "class_InstructionStream__instruction_start__");
	layout->shared_type = constant_need(constants, PREFIX "type_SharedFunctionInfo__");
	layout->script_type = constant_need(constants, PREFIX "type_Script__");
	layout->scope_type = constant_need(constants, PREFIX "type_ScopeInfo__");
	layout->bytecode_type = constant_need(constants, PREFIX "type_BytecodeArray__");
	layout->debug_info_type = constant_need(constants, PREFIX "type_DebugInfo__");
	layout->interpreter_data_type = constant_need(constants, PREFIX "type_InterpreterData__");
	layout->builtin_exit_frame = constant_need(constants, PREFIX "frametype_BuiltinExitFrame");
	layout->regexp_frame = constant_find(constants, PREFIX "frametype_IrregexpFrame");
	layout->wasm_frame = constant_find(constants, PREFIX "frametype_WasmFrame");
	layout->wasm_entry_frame = constant_find(constants, PREFIX "frametype_JsToWasmFrame");
	layout->baseline_kind = constant_need(constants, PREFIX "CodeKindBaseline");
	/* V8 12 is the first that may use Maglev. 255 is no kind. */
	layout->maglev_kind =
		version >= RUNTIME_VERSION(12, 0) ? layout->baseline_kind + 1 : UINT8_MAX;
	layout->function_shared = constant_need(constants, PREFIX "class_JSFunction__shared__");

	/* A build that compresses pointers, as Electron's does, has other offsets throughout. */
	constants->has_failed |=
		constant_find(constants, PREFIX "class_BytecodeArray__data__") !=
			layout->bytecode_start ||
		constant_find(constants, PREFIX "class_SharedFunctionInfo__name_or_scope_info__") !=
			layout->shared_name;
}

/* The builtins have no CFI, and a stripped file has no names for them. So they are the widest gap.
 */
static bool builtins_find(struct elf_file *file, struct runtime *runtime)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	uint64_t start = 0, size = 0;
	const GElf_Phdr *segment;

	cfi_records_from_eh_frame(&records, file);
	for (size_t i = 1; i < records.functions.count; i++) {
		const struct cfi_function *next = &records.functions.items[i];

		if (next->start <= next[-1].end + size ||
		    next->start - next[-1].end > MAX_BUILTINS_SIZE ||
		    elf_code_segment(file, next->start) != elf_code_segment(file, next[-1].start))
			continue;
		start = next[-1].end;
		size = next->start - start;
		runtime->code = next[-1].start;
	}
	segment = elf_code_segment(file, start);
	if (size < MIN_BUILTINS_SIZE || !segment || start + size > UINT32_MAX)
		return false;
	runtime->builtins_start = start;
	runtime->builtins_size = size;
	runtime->javascript.text_start = segment->p_vaddr;
	runtime->javascript.text_size = segment->p_filesz;
	return true;
}

/*
 * The first builtin begins a page, and makes room on the stack. The builtin that native code calls
 * saves c_entry_fp first, by a register that points into the isolate. Only x86-64 needs either.
 */
static void builtins_read(const struct elf_file *file, struct runtime *runtime)
{
	static const uint8_t first[] = { 0x48, 0x81, 0xec }; /* sub rsp, imm32 */
	/* mov r13, rdi; push [r13 + disp32] */
	static const uint8_t entry[] = { 0x4c, 0x8b, 0xef, 0x41, 0xff, 0xb5 };
	struct cursor all = elf_memory_at(file, runtime->builtins_start), page;
	const uint8_t *found;

	all = cursor_slice(&all, runtime->builtins_size);
	if (ARCH_HAS_LINK_REGISTER || all.failed)
		return;
	page = cursor_at(all, -runtime->builtins_start % CODE_PAGE_SIZE);
	while (cursor_left(&page) >= sizeof(first) &&
	       memcmp(page.position, first, sizeof(first)) != 0)
		cursor_bytes(&page, CODE_PAGE_SIZE);
	runtime->javascript.first_builtin_word = cursor_u64(&page);
	found = memmem(all.position, cursor_left(&all), entry, sizeof(entry));
	if (!found)
		return;
	all = cursor_at(all, found - all.position + sizeof(entry));
	runtime->javascript.isolate_exit = cursor_u32(&all) + ROOT_REGISTER_BIAS;
}

/*
 * Finds the table of each bytecode's size. It has a row for each width of operands, and each row
 * begins with the four prefixes and the breakpoints.
 */
static bool bytecode_sizes_find(struct elf_file *file, struct javascript_layout *layout)
{
	static const uint8_t narrow[] = { 1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6 };
	static const uint8_t wide[] = { 1, 1, 1, 1, 1, 3, 5, 7, 9, 7, 9 };
	struct elf_section data = elf_section(file, ".rodata");
	const uint8_t *start = data.data.position, *second, *first;
	size_t size = cursor_left(&data.data), before;

	second = size ? memmem(start, size, wide, sizeof(wide)) : NULL;
	if (!second)
		return false;
	before = MIN((size_t)(second - start), 256);
	first = memmem(second - before, before, narrow, sizeof(narrow));
	if (!first)
		return false;
	layout->bytecode_sizes = data.address + (first - start);
	layout->bytecode_sizes_size = 3 * (second - first);
	return true;
}

struct landmarks {
	const struct elf_file *file;
	struct runtime_facts *facts;
	uint64_t handlers;
};

/* Where the collector begins its work on any thread. A stripped file has the first few. */
static const char *const collectors[] = {
	"4Heap14CollectGarbageE",
	"18IncrementalMarking4StepE",
	"17ConcurrentMarking3RunE",
	"17ConcurrentMarking8RunMajorE",
	"17ConcurrentMarking8RunMinorE",
	"18ScavengerCollector7JobTask3RunE",
	"16ScavengerJobTask3RunE",
	"17PageEvacuationJob3RunE",
	"19PointersUpdatingJob3RunE",
	"7Sweeper10SweeperJob3RunE",
	"7Sweeper15MajorSweeperJob7RunImplE",
	"7Sweeper15MinorSweeperJob7RunImplE",
};

static void landmark_visit(const struct elf_symbol *symbol, void *context)
{
	const char *name = text_after(symbol->name, INTERNAL);
	struct landmarks *landmarks = context;
	enum code_role role = ROLE_OWN;

	for (size_t i = 0; name && i < ARRAY_SIZE(collectors); i++)
		if (text_after(name, collectors[i]) && !strchr(name, '.'))
			role = ROLE_COLLECTOR;
	if (text_equal(symbol->name, "Builtins_WideHandler"))
		landmarks->handlers = symbol->address;
	if (text_equal(symbol->name, "Builtins_InterpreterEntryTrampoline") ||
	    text_equal(symbol->name, "Builtins_JSEntry") ||
	    text_equal(symbol->name, "Builtins_JSRunMicrotasksEntry"))
		role = ROLE_CALL;
	if (role != ROLE_OWN)
		role_range_add(landmarks->facts, landmarks->file, symbol->address,
			       symbol->address + symbol->size, role);
}

/*
 * The interpreter's time is its function's own. So is that of any builtin that has no name. The
 * interpreter's handlers come last.
 */
static void roles_find(const struct elf_file *file, struct runtime_facts *facts)
{
	struct landmarks landmarks = { file, facts, facts->runtime.builtins_start };

	elf_symbols_visit(file, file, landmark_visit, &landmarks);
	role_range_add(facts, file, landmarks.handlers,
		       facts->runtime.builtins_start + facts->runtime.builtins_size, ROLE_CALL);
}

bool javascript_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	struct constants constants = { .file = file };
	struct runtime runtime = {};

	if (!variable_is_exported(file, PREFIX "SmiTagMask", 4))
		return false;
	elf_variables_visit(file, constant_visit, &constants);
	runtime.version = facts->runtime.version = version_find(&constants, facts);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		if (versions[i].version != runtime.version)
			continue;
		runtime.javascript = versions[i].layout;
		constants_learn(&constants, runtime.version, &runtime.javascript);
		facts->is_known = !constants.has_failed && builtins_find(file, &runtime) &&
				  bytecode_sizes_find(file, &runtime.javascript);
	}
	vector_free(&constants.symbols);
	if (facts->is_known) {
		builtins_read(file, &runtime);
		runtime.storage = tls_block_find(file);
		facts->runtime = runtime;
		roles_find(file, facts);
	}
	return true;
}

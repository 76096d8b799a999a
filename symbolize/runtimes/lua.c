/*
 * LuaJIT exports only its API. But its interpreter is written in assembly, so each build has the
 * same instructions, and their operands are the offsets that differ between forks.
 */
#include <stdio.h>

#include "base/cleanup.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"

#define API_FUNCTION "luaJIT_setmode"
#define VERSION_PREFIX "LuaJIT 2."
#define MAX_INTERPRETER_SIZE (64 * KIB)
#define MAX_GLOBALS_SIZE (64 * KIB)

/* In a pattern, a question mark stands for any byte. */
#define PATTERN(text) cursor_over(text, sizeof(text) - 1)

/* push rbx; push r15; push r14; sub rsp, 40 */
#define PROLOGUE PATTERN("\x53\x41\x57\x41\x56\x48\x83\xec\x28")
/* add rsp, 40; pop r14; pop r15; pop rbx; pop rbp */
#define EPILOGUE PATTERN("\x48\x83\xc4\x28\x41\x5e\x41\x5f\x5b\x5d")
#define EPILOGUE_FIRST_POP 4
/* mov [rbp + C frame], rsp; mov [r14 + thread], rbp; call rcx: the last of the entries */
#define PROTECTED_CALL PATTERN("\x48\x89\x65\x50\x49\x89\xae????\xff\xd1")
/* mov rbp, [rcx - 16]: the function of a new frame */
#define CALL_DISPATCH PATTERN("\x48\x8b\x69\xf0")
/* mov r14, [rbp + globals]; add r14, the distance from those to the dispatch table */
#define DISPATCH_LOAD PATTERN("\x4c\x8b\x75\x10\x49\x81\xc6")
/* mov rcx, [r14 + traces]; mov rax, [rcx + 8 rax]; mov rax, [rax + code]; ... [r14 + base], rdx */
#define TRACE_ENTRY \
	PATTERN("\x49\x8b\x8e????\x48\x8b\x04\xc1\x48\x8b\x40\x58\x48\x8b\x6c\x24\x10\x49\x89\x96")
#define TRACE_ENTRY_TABLE 3
/* push r13; push r12; push r11; push r10 */
#define EXIT_HANDLER PATTERN("\x41\x55\x41\x54\x41\x53\x41\x52")
/* mov [rbp - 16], r14; mov ecx, [r14 + state] */
#define STATE_LOAD PATTERN("\x4c\x89\x75\xf0\x41\x8b\x8e")
/* lea rcx, [rsp + 16]: a trace that ends without an exit jumps here */
#define TRACE_RETURN PATTERN("\x48\x8d\x4c\x24\x10\x4c\x8b\x69\xf8\x4c\x8b\x21\x48\x89\xcc")
/* cmp ebp, LUA_OP_FUNCF; jb; cmp ebp, LUA_OP_FUNCC + 2: no opcode has been added */
#define OPCODE_CHECK PATTERN("\x83\xfd\x59\x72?\x83\xfd\x61")
/* mov r15, [rbx - 76]: the constants of a prototype, from its second instruction */
#define CONSTANTS_LOAD PATTERN("\x4c\x8b\x7b\xb4")

struct code {
	struct cursor bytes;
	uint64_t address;
};

/* Returns the address of the first match from the address @from on, or 0. */
static uint64_t pattern_find(const struct code *code, struct cursor pattern, uint64_t from)
{
	size_t size = cursor_left(&pattern), total = cursor_left(&code->bytes);

	for (size_t at = MAX(from, code->address) - code->address; at + size <= total; at++) {
		size_t same = 0;

		while (same < size && (pattern.position[same] == '?' ||
				       pattern.position[same] == code->bytes.position[at + same]))
			same++;
		if (same == size)
			return code->address + at;
	}
	return 0;
}

/* The address just after the first match, or 0. */
static uint64_t pattern_end(const struct code *code, struct cursor pattern)
{
	uint64_t start = pattern_find(code, pattern, 0);

	return start ? start + cursor_left(&pattern) : 0;
}

static uint32_t operand_at(const struct code *code, uint64_t address)
{
	struct cursor operand = cursor_at(code->bytes, address - code->address);

	return cursor_u32(&operand);
}

/* Returns false if there is no match, or more than @limit. */
static bool matches_list(const struct code *code, struct cursor pattern, uint32_t offset,
			 uint32_t *ret, size_t limit)
{
	size_t count = 0;

	for (uint64_t at = 0; (at = pattern_find(code, pattern, at + 1));) {
		if (count == limit)
			return false;
		ret[count++] = at + offset;
	}
	return count;
}

static bool offsets_learn(const struct code *code, struct lua_layout *layout)
{
	uint64_t load = pattern_end(code, DISPATCH_LOAD), state = pattern_end(code, STATE_LOAD);
	uint64_t entry = pattern_find(code, TRACE_ENTRY, 0);
	uint32_t dispatch = operand_at(code, load);

	layout->globals_state = dispatch + operand_at(code, state);
	layout->globals_traces = dispatch + operand_at(code, entry + TRACE_ENTRY_TABLE);
	layout->globals_trace_base = dispatch + operand_at(code, pattern_end(code, TRACE_ENTRY));
	return load && state && entry && dispatch < MAX_GLOBALS_SIZE &&
	       layout->globals_state < layout->globals_trace_base &&
	       layout->globals_trace_base < layout->globals_traces &&
	       layout->globals_traces < dispatch;
}

static bool range_set(struct lua_range *range, uint64_t start, uint64_t end)
{
	*range = (struct lua_range){ .start = start, .size = end - start };
	return start && start < end && end <= UINT32_MAX;
}

static bool entries_find(const struct code *code, struct lua_layout *layout)
{
	uint64_t start = layout->prologues[0], dispatch = pattern_find(code, CALL_DISPATCH, start);

	return range_set(&layout->entries, start, pattern_end(code, PROTECTED_CALL)) &&
	       range_set(&layout->dispatch, dispatch, pattern_find(code, PROLOGUE, dispatch));
}

static bool layout_learn(const struct code *code, struct lua_layout *layout)
{
	return pattern_find(code, OPCODE_CHECK, 0) && pattern_find(code, CONSTANTS_LOAD, 0) &&
	       offsets_learn(code, layout) &&
	       matches_list(code, PROLOGUE, 0, layout->prologues, LUA_MAX_PROLOGUES) &&
	       matches_list(code, EPILOGUE, EPILOGUE_FIRST_POP, layout->epilogues,
			    LUA_MAX_EPILOGUES) &&
	       entries_find(code, layout) &&
	       range_set(&layout->exit_handler, pattern_find(code, EXIT_HANDLER, 0),
			 pattern_find(code, TRACE_RETURN, 0));
}

static const char *text_find(struct elf_file *file, const char *section, const char *text)
{
	struct cursor data = elf_section(file, section).data, found;
	const uint8_t *start =
		cursor_left(&data) ? memmem(data.position, cursor_left(&data), text, strlen(text)) :
				     NULL;

	if (!start)
		return NULL;
	found = cursor_at(data, start - data.position);
	return cursor_string(&found);
}

static void version_find(struct elf_file *file, struct runtime_facts *facts)
{
	const char *text = text_find(file, ".rodata", VERSION_PREFIX) ?: "";

	text = strchr(text, '2') ?: "";
	snprintf(facts->version, sizeof(facts->version), "%.*s",
		 (int)MIN(strspn(text, "0123456789.-abetROLING"), sizeof(facts->version) - 1),
		 text);
	if (strncmp(text, "2.1.", 4) == 0)
		facts->runtime.version = RUNTIME_VERSION(2, 1);
}

/* The whole interpreter is one function to the CFI. */
static bool interpreter_find(struct elf_file *file, const GElf_Phdr *segment, struct code *ret)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	const struct code text = { elf_memory_at(file, segment->p_vaddr), segment->p_vaddr };
	uint64_t inside = pattern_find(&text, PROTECTED_CALL, 0);
	const struct cfi_function *function;
	struct cursor rest;

	if (!inside)
		return false;
	cfi_records_from_eh_frame(&records, file);
	function = function_at(&records, inside);
	if (!function || function->end - function->start > MAX_INTERPRETER_SIZE)
		return false;
	rest = elf_memory_at(file, function->start);
	*ret = (struct code){ cursor_slice(&rest, function->end - function->start),
			      function->start };
	return true;
}

bool lua_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	uint64_t api = text_find(file, ".dynstr", API_FUNCTION) ?
			       elf_function(file, API_FUNCTION).address :
			       0;
	const GElf_Phdr *segment = api ? elf_code_segment(file, api) : NULL;
	struct runtime *runtime = &facts->runtime;
	struct lua_layout layout = {};
	struct code code;

	if (!segment)
		return false;
	version_find(file, facts);
	if (ARCH_HAS_LINK_REGISTER || !interpreter_find(file, segment, &code))
		return true;
	/* In a build whose frames cannot be walked, the role shows where frames are missing. */
	if (!role_range_add(facts, file, code.address, code.address + cursor_left(&code.bytes),
			    ROLE_CALL))
		return true;
	/* Snapshots have had offsets in the code since traces have been registered for unwinding.
	 */
	if (!runtime->version || !text_find(file, ".dynstr", "__register_frame") ||
	    !layout_learn(&code, &layout) ||
	    !range_set(&layout.text, MAX(segment->p_vaddr, 1UL),
		       segment->p_vaddr + segment->p_filesz))
		return true;
	runtime->lua = layout;
	runtime->code = runtime->builtins_start = code.address;
	runtime->builtins_size = cursor_left(&code.bytes);
	facts->is_known = true;
	return true;
}

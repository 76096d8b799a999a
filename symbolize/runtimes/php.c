/* PHP exports its interpreter and its globals even when stripped, and has its version as text. */
#include <stdio.h>

#include "base/cleanup.h"
#include "bpf/abi/rule.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"
#include "symbolize/runtimes/variables.h"
#include "symbolize/unwind/instruction.h"

#define MIN_GLOBALS_SIZE 1024
#define MAX_GLOBALS_SIZE 65536

/* From this version, an interpreter without global registers passes its instruction along. */
#define PASSES_INSTRUCTION RUNTIME_VERSION(8, 5)
#define FIRST_WITH_JIT RUNTIME_VERSION(8, 0)

/* execute_ex() comes to its first handler after about 25. */
#define MAX_PROLOGUE_INSTRUCTIONS 128

#define VERSION_HEADER "X-Powered-By: PHP/"

static const struct php_version {
	uint32_t version;
	uint32_t api;
	struct php_layout layout;
} versions[] = {
#include "symbolize/runtimes/php_layouts.h"
};

/* What follows the first @size bytes of @text in the file's constants, or a failed cursor. */
static struct cursor constant_find(struct elf_file *file, const char *text, size_t size)
{
	struct cursor constants = elf_section(file, ".rodata").data;
	const uint8_t *found =
		cursor_left(&constants) ?
			memmem(constants.position, cursor_left(&constants), text, size) :
			NULL;

	return found ? cursor_at(constants, found + size - constants.position) :
		       cursor_over(NULL, 0);
}

/* Returns 0 for a preview, such as 8.6.0RC1, whose layout may still change. */
static uint32_t version_find(struct elf_file *file, struct runtime_facts *facts)
{
	struct cursor rest = constant_find(file, VERSION_HEADER, strlen(VERSION_HEADER));
	const char *text = cursor_string(&rest);
	unsigned long major, minor;
	char *end;

	snprintf(facts->version, sizeof(facts->version), "%.*s",
		 (int)MIN(strspn(text, "0123456789.-abcdefghijklmnopqrstuvwxyzRC"), 14), text);
	major = strtoul(facts->version, &end, 10);
	minor = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
	if (*end != '.' || major > UINT8_MAX || minor > UINT8_MAX)
		return 0;
	/* Within a released series the layout is fixed, whatever follows the number. */
	if (strtoul(end + 1, &end, 10) == 0 && (strstr(end, "alpha") || strstr(end, "beta") ||
						strstr(end, "RC") || strstr(end, "dev")))
		return 0;
	return RUNTIME_VERSION(major, minor);
}

/* Extensions are loaded only if they have this ID, so it stands for the layout. */
static bool has_build_id(struct elf_file *file, uint32_t api)
{
	char id[32];
	int length = snprintf(id, sizeof(id), "API%u,NTS", api);

	return !constant_find(file, id, length + 1).failed;
}

/* The frame of execute_ex() where it jumps to a handler. Offsets are from sp at its entry. */
struct dispatch {
	uint64_t address;
	int64_t sp;
	int64_t fp;
	bool has_fp;
};

/* Returns false if the interpreter calls its handlers, as a build without global registers does. */
static bool dispatch_find(const struct elf_file *file, struct elf_symbol interpreter,
			  struct dispatch *ret)
{
	struct dispatch at = { .address = interpreter.address };
	struct instruction instruction;

	for (int i = 0; i < MAX_PROLOGUE_INSTRUCTIONS; i++) {
		if (at.address - interpreter.address >= interpreter.size ||
		    !instruction_at(file, at.address, &instruction))
			return false;
		if (instruction.flow == FLOW_JUMP_INDIRECT) {
			*ret = at;
			return true;
		}
		if (instruction.flow > FLOW_JUMP_INDIRECT ||
		    (instruction.sp.base != BASE_NONE && instruction.sp.base != BASE_SP))
			return false;
		if (instruction.fp.base == BASE_SP) {
			at.fp = at.sp + instruction.fp.offset;
			at.has_fp = ARCH_HAS_LINK_REGISTER || at.fp == -8;
		}
		if (instruction.sp.base == BASE_SP)
			at.sp += instruction.sp.offset;
		at.address = instruction.flow == FLOW_JUMP ? instruction.target :
							     at.address + instruction.length;
	}
	return false;
}

/* The interpreter jumps to the JIT's code as to a handler, so that code runs in its frame. */
static void jit_describe(const struct dispatch *dispatch, struct runtime *runtime)
{
	int64_t size = (dispatch->has_fp ? dispatch->fp + 16 : 8) - dispatch->sp;

	if (size <= 0 || size % BORROWED_UNIT || size / BORROWED_UNIT > BORROWED_SIZE_MASK ||
	    (ARCH_HAS_LINK_REGISTER && !dispatch->has_fp))
		return;
	runtime->jit_entry = dispatch->address;
	runtime->compiled_frame_words =
		FRAME_BORROWED | (dispatch->has_fp ? BORROWED_HAS_FP : 0) | size / BORROWED_UNIT;
}

static void interpreter_describe(struct elf_file *file, struct elf_symbol interpreter,
				 struct runtime *runtime)
{
	struct elf_symbol resume = elf_function(file, "zend_generator_resume");
	struct dispatch dispatch;

	runtime->php.resume_start = resume.address;
	runtime->php.resume_size = resume.size;
	/* Every version has PCRE's. */
	runtime->has_jit = true;
	if (!dispatch_find(file, interpreter, &dispatch))
		runtime->php.hides_instruction = runtime->version >= PASSES_INSTRUCTION;
	else if (runtime->version >= FIRST_WITH_JIT)
		jit_describe(&dispatch, runtime);
}

static void variables_find(const struct elf_file *file, struct runtime *runtime)
{
	struct elf_symbol server = elf_variable(file, "sapi_globals");
	struct php_layout *layout = &runtime->php;

	runtime->root = elf_variable(file, "executor_globals").address;
	layout->frameless_functions = elf_variable(file, "zend_flf_functions").address;
	if (server.size > layout->request_time_from_end)
		layout->request_time = server.address + server.size - layout->request_time_from_end;
}

static void roles_find(struct elf_file *file, struct elf_symbol interpreter,
		       struct runtime_facts *facts)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	struct cfi_function whole = { .start = interpreter.address,
				      .end = interpreter.address + interpreter.size };

	facts->runtime.code = interpreter.address;
	cfi_records_from_eh_frame(&records, file);
	role_give(facts, file, &records, function_at(&records, interpreter.address) ?: &whole,
		  ROLE_CALL);
}

bool php_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	bool is_thread_safe = variable_exists(file, "executor_globals_offset", 8, 8);
	struct runtime *runtime = &facts->runtime;
	struct elf_symbol interpreter;

	if (!is_thread_safe &&
	    !variable_exists(file, "executor_globals", MIN_GLOBALS_SIZE, MAX_GLOBALS_SIZE))
		return false;
	/* A program that links the library may have a copy of a variable, but not of a function. */
	interpreter = elf_function(file, "execute_ex");
	if (!interpreter.address)
		return false;
	runtime->version = version_find(file, facts);
	/* In a build whose frames cannot be walked, the role shows where frames are missing. */
	roles_find(file, interpreter, facts);
	if (is_thread_safe) {
		size_t length = strlen(facts->version);

		snprintf(facts->version + length, sizeof(facts->version) - length, " ZTS");
		return true;
	}
	for (const struct php_version *row = versions; row < versions + ARRAY_SIZE(versions);
	     row++) {
		if (row->version != runtime->version || !has_build_id(file, row->api))
			continue;
		runtime->php = row->layout;
		variables_find(file, runtime);
		interpreter_describe(file, interpreter, runtime);
		facts->is_known = facts->range_count != 0;
	}
	return true;
}

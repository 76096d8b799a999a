/* Perl exports its version, its options and its loop even when stripped, since XS needs them. */
#include <stdio.h>

#include "base/cleanup.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/roles.h"
#include "symbolize/runtimes/variables.h"
#include "symbolize/unwind/instruction.h"

#define MAX_OPTIONS_SIZE 1024

/* The real functions that are decoded have under 300. */
#define MAX_INSTRUCTIONS 1024

/* A native frame that holds a jmp_buf is at least this large. */
#define JUMP_BUFFER_SIZE 200

static const struct perl_version {
	uint32_t version;
	struct perl_layout layout;
} versions[] = {
#include "symbolize/runtimes/perl_layouts.h"
};

/* Each of these options moves fields that a walk reads. */
static const struct {
	const char *option;
	const char *title;
} refused[] = {
	{ " USE_LONG_DOUBLE", "long double" },
	{ " USE_QUADMATH", "quadmath" },
	{ " DEBUG_LEAKING_SCALARS", "leak check" },
};

static uint8_t byte_of(const struct elf_file *file, const char *name)
{
	struct elf_symbol symbol = elf_variable(file, name);
	struct cursor bytes = elf_memory_at(file, symbol.address);

	return symbol.size == 1 ? cursor_u8(&bytes) : 0;
}

/* Returns the title of an option whose layout is unknown, or NULL. */
static const char *options_read(const struct elf_file *file, bool *is_threaded)
{
	struct elf_symbol symbol = elf_variable(file, "PL_bincompat_options");
	struct cursor all = elf_memory_at(file, symbol.address);
	struct cursor bytes = cursor_slice(&all, MIN(symbol.size, MAX_OPTIONS_SIZE));
	const char *options = cursor_string(&bytes);

	if (!*options)
		return "no options";
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (strstr(options, refused[i].option))
			return refused[i].title;
	*is_threaded = strstr(options, " USE_ITHREADS");
	return !*is_threaded && strstr(options, " MULTIPLICITY") ? "no ithreads" : NULL;
}

static bool variables_find(const struct elf_file *file, struct runtime *runtime)
{
	struct perl_layout *layout = &runtime->perl;

	if (layout->is_threaded) {
		runtime->root = elf_variable(file, "PL_curinterp").address;
		return runtime->root;
	}
	runtime->root = elf_variable(file, "PL_curstackinfo").address;
	layout->op_variable = elf_variable(file, "PL_op").address;
	layout->cop_variable = elf_variable(file, "PL_curcop").address;
	layout->jump_variable = elf_variable(file, "PL_top_env").address;
	return runtime->root && layout->op_variable && layout->cop_variable;
}

/* Whether the function has room for a jmp_buf, and calls through a pointer. */
static bool is_catcher(const struct elf_file *file, const struct cfi_function *function)
{
	bool has_room = false, has_call = false;
	struct instruction instruction;
	uint64_t address = function->start;

	for (int i = 0; i < MAX_INSTRUCTIONS && address < function->end &&
			instruction_at(file, address, &instruction);
	     i++, address += instruction.length) {
		has_room |= instruction.sp.base == BASE_SP &&
			    instruction.sp.offset <= -JUMP_BUFFER_SIZE;
		has_call |= instruction.flow == FLOW_CALL_INDIRECT;
	}
	return has_room && has_call;
}

/*
 * An eval or a require in a callback makes Perl call its loop again, from docatch(). That function
 * is static, so it is told by its form among those that the op of `eval {}` calls.
 */
static void catcher_find(struct elf_file *file, const struct cfi_records *records,
			 struct runtime_facts *facts)
{
	uint64_t table = elf_variable(file, "PL_ppaddr").address;
	uint64_t address =
		elf_function(file, "Perl_pp_entertry").address ?:
			elf_pointer_at(file, table + 8UL * facts->runtime.perl.op_entertry);
	const struct cfi_function *op = function_at(records, address);
	struct instruction instruction;

	for (int i = 0; op && i < MAX_INSTRUCTIONS && address < op->end &&
			instruction_at(file, address, &instruction);
	     i++, address += instruction.length) {
		const struct cfi_function *callee = function_at(records, instruction.target);

		if (callee && callee != op && callee->start == instruction.target &&
		    is_catcher(file, callee)) {
			role_give(facts, file, records, callee, ROLE_REENTRY);
			return;
		}
	}
}

static void loop_add(struct elf_file *file, const struct cfi_records *records,
		     struct elf_symbol loop, struct runtime_facts *facts)
{
	struct cfi_function whole = { .start = loop.address, .end = loop.address + loop.size };

	if (loop.address)
		role_give(facts, file, records, function_at(records, loop.address) ?: &whole,
			  ROLE_CALL);
}

bool perl_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};
	struct runtime *runtime = &facts->runtime;
	bool is_threaded = false;
	struct elf_symbol loop;
	uint8_t major, minor;
	const char *option;

	if (!variable_exists(file, "PL_subversion", 1, 1))
		return false;
	/* A program that links the library may have a copy of a variable, but not of a function. */
	loop = elf_function(file, "Perl_runops_standard");
	if (!loop.address)
		return false;
	major = byte_of(file, "PL_revision");
	minor = byte_of(file, "PL_version");
	option = options_read(file, &is_threaded);
	snprintf(facts->version, sizeof(facts->version), "%u.%u.%u%s%.11s", major, minor,
		 byte_of(file, "PL_subversion"), option ? " " : "", option ?: "");
	runtime->version = RUNTIME_VERSION(major, minor);
	runtime->code = loop.address;

	/* In a build whose frames cannot be walked, the roles show where frames are missing. */
	cfi_records_from_eh_frame(&records, file);
	loop_add(file, &records, loop, facts);
	loop_add(file, &records, elf_function(file, "Perl_runops_debug"), facts);
	for (const struct perl_version *row = versions; row < versions + ARRAY_SIZE(versions);
	     row++) {
		if (row->version != runtime->version || option)
			continue;
		runtime->perl = row->layout;
		runtime->perl.is_threaded = is_threaded;
		facts->is_known = facts->range_count && variables_find(file, runtime);
		catcher_find(file, &records, facts);
	}
	return true;
}

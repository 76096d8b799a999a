/*
 * Usage: check_bpf_limits [-v] OBJECT
 *
 * Fails if a program in a BPF object exceeds the limits of Linux 5.10 on nested calls, combined
 * stack or functions, which a later kernel may accept. With -v it prints each program's figures.
 * It counts all code, also what the verifier would find dead. It runs on the build machine and
 * links only libc, so a cross build needs no second set of libraries.
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

/* The kernel's names. The program itself counts as a frame and as a function. */
#define MAX_CALL_FRAMES 8
#define MAX_BPF_STACK 512
#define BPF_MAX_SUBPROGS 256
#define FRAME_ALIGNMENT 32

/* BPF_K, for an immediate operand, is 0. */
#define ADD_IMMEDIATE (BPF_ALU64 | BPF_ADD)

enum measure {
	FRAMES,
	STACK,
	MEASURES,
};

struct function {
	const char *name;
	size_t section;
	size_t start; /* in instructions, as is the length */
	size_t length;
	const struct bpf_insn *code;
	bool is_program;

	enum {
		UNVISITED,
		VISITING,
		VISITED
	} state;
	int own[MEASURES];
	int worst[MEASURES]; /* of any chain of calls from here */
	const struct function *worst_callee[MEASURES];
};

struct object {
	const char *image;
	const Elf64_Shdr *sections;
	size_t section_count;
	const Elf64_Sym *symbols;
	struct function *functions;
	size_t function_count;
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		err(2, "calloc");
	return memory;
}

static const void *section_data(const struct object *object, size_t index)
{
	return object->image + object->sections[index].sh_offset;
}

static void functions_list(struct object *object, size_t table, const char *section_names)
{
	size_t count = object->sections[table].sh_size / sizeof(Elf64_Sym);
	const char *names = section_data(object, object->sections[table].sh_link);

	object->symbols = section_data(object, table);
	object->functions = allocate(count, sizeof(struct function));
	for (const Elf64_Sym *symbol = object->symbols; symbol < object->symbols + count;
	     symbol++) {
		size_t section = symbol->st_shndx,
		       start = symbol->st_value / sizeof(struct bpf_insn);

		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || section == SHN_UNDEF)
			continue;
		object->functions[object->function_count++] = (struct function){
			.name = names + symbol->st_name,
			.section = section,
			.start = start,
			.length = symbol->st_size / sizeof(struct bpf_insn),
			.code = (const struct bpf_insn *)section_data(object, section) + start,
			.is_program = strcmp(section_names + object->sections[section].sh_name,
					     ".text") != 0,
		};
	}
}

/* The object is the compiler's output, so its offsets are trusted. */
static void object_read(struct object *object, const char *path)
{
	int fd = open(path, O_RDONLY);
	const Elf64_Ehdr *header;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		err(2, "%s", path);
	header = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (header == MAP_FAILED || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_machine != EM_BPF)
		errx(2, "%s is not a BPF object", path);
	object->image = (const char *)header;
	object->sections = (const void *)(object->image + header->e_shoff);
	object->section_count = header->e_shnum;
	for (size_t i = 0; i < object->section_count && !object->symbols; i++)
		if (object->sections[i].sh_type == SHT_SYMTAB)
			functions_list(object, i, section_data(object, header->e_shstrndx));
}

/* The symbol that a relocation gives for an instruction, or NULL. */
static const Elf64_Sym *relocation_find(const struct object *object, size_t section, size_t index)
{
	for (size_t i = 0; i < object->section_count; i++) {
		const Elf64_Rel *entries = section_data(object, i);

		if (object->sections[i].sh_type != SHT_REL ||
		    object->sections[i].sh_info != section)
			continue;
		for (size_t j = 0; j < object->sections[i].sh_size / sizeof(*entries); j++)
			if (entries[j].r_offset == index * sizeof(struct bpf_insn))
				return &object->symbols[ELF64_R_SYM(entries[j].r_info)];
	}
	return NULL;
}

/* A call is relative to its relocation's symbol, or without one to itself. */
static struct function *callee_find(const struct object *object, const struct function *caller,
				    size_t at)
{
	const Elf64_Sym *symbol = relocation_find(object, caller->section, caller->start + at);
	size_t section = symbol ? symbol->st_shndx : caller->section;
	size_t base = symbol ? symbol->st_value / sizeof(struct bpf_insn) : caller->start + at;

	for (size_t i = 0; i < object->function_count; i++)
		if (object->functions[i].section == section &&
		    object->functions[i].start == base + caller->code[at].imm + 1)
			return &object->functions[i];
	errx(1, "%s calls a function that is not in the object", caller->name);
}

/*
 * The address of a local is a copy of r10 plus a constant. Clang may hoist the copy above a branch,
 * so each path from @at is followed to its addition to @copy. Returns the greatest depth.
 */
static int copy_depth(const struct function *function, size_t at, int copy, bool *seen)
{
	int depth = 0;

	for (; at < function->length && !seen[at]; at++) {
		const struct bpf_insn *insn = &function->code[at];
		int class = BPF_CLASS(insn->code);

		seen[at] = true;
		if (insn->code == ADD_IMMEDIATE && insn->dst_reg == copy)
			return MAX(depth, -insn->imm);
		if (insn->code == (BPF_JMP | BPF_EXIT))
			break;
		if (insn->code == (BPF_JMP | BPF_JA))
			at += insn->off;
		else if (class == BPF_JMP || class == BPF_JMP32) {
			int taken = copy_depth(function, at + 1 + insn->off, copy, seen);

			depth = MAX(depth, taken);
		} else if (insn->code && class != BPF_ST && class != BPF_STX &&
			   insn->dst_reg == copy)
			break;
	}
	return depth;
}

/* A function without locals takes 32 bytes too. */
static int frame_size(const struct function *function)
{
	int size = 1;

	for (size_t at = 0; at < function->length; at++) {
		const struct bpf_insn *insn = &function->code[at];
		int depth = 0;

		if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_X) && insn->src_reg == BPF_REG_10) {
			bool *seen = allocate(function->length, sizeof(bool));

			depth = copy_depth(function, at + 1, insn->dst_reg, seen);
			free(seen);
		} else if (insn->src_reg == BPF_REG_10 || insn->dst_reg == BPF_REG_10) {
			depth = -insn->off;
		}
		size = MAX(size, depth);
	}
	return roundup(size, FRAME_ALIGNMENT);
}

/* Measures @function and all that it calls. Returns how many of those were unvisited. */
static int function_visit(const struct object *object, struct function *function)
{
	int count = 1;

	if (function->state == VISITING)
		errx(1, "%s is recursive", function->name);
	if (function->state == VISITED)
		return 0;
	function->state = VISITING;
	function->worst[FRAMES] = function->own[FRAMES] = 1;
	function->worst[STACK] = function->own[STACK] = frame_size(function);
	for (size_t at = 0; at < function->length; at++) {
		struct function *callee;

		if (function->code[at].code != (BPF_JMP | BPF_CALL) ||
		    function->code[at].src_reg != BPF_PSEUDO_CALL)
			continue;
		callee = callee_find(object, function, at);
		count += function_visit(object, callee);
		for (int i = 0; i < MEASURES; i++) {
			if (function->own[i] + callee->worst[i] <= function->worst[i])
				continue;
			function->worst[i] = function->own[i] + callee->worst[i];
			function->worst_callee[i] = callee;
		}
	}
	function->state = VISITED;
	return count;
}

static bool chain_fits(const struct function *program, enum measure measure, int limit,
		       const char *unit)
{
	if (program->worst[measure] <= limit)
		return true;
	warnx("%s has %d %s, and Linux 5.10 allows %d:", program->name, program->worst[measure],
	      unit, limit);
	for (const struct function *step = program; step; step = step->worst_callee[measure])
		fprintf(stderr, "  %s (%d bytes)\n", step->name, step->own[STACK]);
	return false;
}

static bool program_fits(const struct object *object, struct function *program, bool is_verbose)
{
	bool fits;
	int count;

	for (size_t i = 0; i < object->function_count; i++)
		object->functions[i].state = UNVISITED;
	count = function_visit(object, program);
	if (is_verbose)
		printf("%s: %d nested calls, %d bytes of stack, %d functions\n", program->name,
		       program->worst[FRAMES], program->worst[STACK], count);
	fits = chain_fits(program, FRAMES, MAX_CALL_FRAMES, "nested calls");
	fits &= chain_fits(program, STACK, MAX_BPF_STACK, "bytes of stack");
	if (count > BPF_MAX_SUBPROGS)
		warnx("%s has %d functions, and Linux 5.10 allows %d", program->name, count,
		      BPF_MAX_SUBPROGS);
	return fits && count <= BPF_MAX_SUBPROGS;
}

int main(int argc, char **argv)
{
	bool is_verbose = argc == 3 && strcmp(argv[1], "-v") == 0, fits = true;
	static struct object object;
	size_t programs = 0;

	if (argc != 2 + is_verbose)
		errx(2, "usage: check_bpf_limits [-v] OBJECT");
	object_read(&object, argv[argc - 1]);
	for (size_t i = 0; i < object.function_count; i++) {
		if (!object.functions[i].is_program)
			continue;
		fits &= program_fits(&object, &object.functions[i], is_verbose);
		programs++;
	}
	if (!programs)
		errx(2, "%s has no program", argv[argc - 1]);
	return !fits;
}

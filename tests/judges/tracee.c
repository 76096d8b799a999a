#include "tests/judges/tracee.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/host/files/files.h"
#include "symbolize/names/elf_names.h"

#define MAX_DEPTH 256

#define WALKER static

typedef struct tracee *walk_handle;

struct unwind_env;

static struct tracee_file *file_at(struct tracee *tracee, uint64_t pc);

static enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	struct tracee *tracee = (struct tracee *)env;
	uint64_t page = address - address % sizeof(tracee->page);

	if (page != tracee->page_address &&
	    pread(tracee->memory, tracee->page, sizeof(tracee->page), (off_t)page) !=
		    sizeof(tracee->page))
		return STOP_UNREADABLE;
	tracee->page_address = page;
	*ret = tracee->page[(address - page) / 8];
	return STOP_NONE;
}

static bool code_read(walk_handle tracee, uint64_t address, uint8_t *to)
{
	return pread(tracee->memory, to, CODE_LINE, (off_t)address) == CODE_LINE;
}

static int address_is_code(walk_handle tracee, uint64_t address)
{
	return file_at(tracee, address) != NULL;
}

static struct unwind_env *unwind_env_of(walk_handle tracee)
{
	return (struct unwind_env *)tracee;
}

static struct unwind_state *unwind_state_of(struct unwind_env *env)
{
	return &((struct tracee *)env)->state;
}

static struct code_scan *code_scan_of(walk_handle tracee)
{
	return &tracee->scan;
}

#include "bpf/unwind/generated.h"

void tracee_init(struct tracee *tracee, pid_t pid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%d/mem", pid);

	*tracee = (struct tracee){ .pid = pid,
				   .memory = open(path, O_RDWR),
				   .arena = test_arena_create(8192) };
}

struct unwind_state tracee_state(pid_t tid)
{
	struct user_regs_struct r = {};

	ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){ &r, sizeof(r) });
#ifdef ARCH_X86_64
	return (struct unwind_state){ .registers = { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi,
						     r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
						     r.r13, r.r14, r.r15 },
				      .pc = r.rip,
				      .known = ALL_REGISTERS };
#else
	struct unwind_state state = { .registers[ARCH_SP] = r.sp,
				      .pc = r.pc,
				      .known = ALL_REGISTERS };

	memcpy(state.registers, r.regs, sizeof(r.regs));
	return state;
#endif
}

bool tracee_run_to_entry(const struct tracee *tracee)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%d/auxv", tracee->pid);
	_cleanup_(fclosep) FILE *file = fopen(path, "re");
	/* hlt or udf, whose fault leaves the pc where it is. */
	const uint64_t fault = ARCH_HAS_LINK_REGISTER ? 0 : 0xf4;
	uint64_t pair[2] = {}, code;

	while (file && pair[0] != AT_ENTRY)
		if (fread(pair, sizeof(pair), 1, file) != 1)
			return false;
	code = tracee_word(tracee, pair[1]);
	return pwrite(tracee->memory, &fault, sizeof(fault), (off_t)pair[1]) > 0 &&
	       ptrace(PTRACE_CONT, tracee->pid, NULL, NULL) == 0 &&
	       waitpid(tracee->pid, NULL, 0) > 0 && tracee_state(tracee->pid).pc == pair[1] &&
	       pwrite(tracee->memory, &code, sizeof(code), (off_t)pair[1]) > 0;
}

bool tracee_finish_exclusive(const struct tracee *tracee, pid_t tid)
{
#ifdef ARCH_ARM64
	struct user_regs_struct r = {};
	struct iovec all = { &r, sizeof(r) };
	uint64_t value;
	uint32_t word;

	ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &all);
	word = tracee_word(tracee, r.pc);
	if ((word & 0x3fe07c00) != 0x08007c00)
		return false;
	value = word % 32 == 31 ? 0 : r.regs[word % 32];
	r.regs[(word >> 16) % 32] = pwrite(tracee->memory, &value, 1 << (word >> 30),
					   (off_t)r.regs[(word >> 5) % 32]) < 0;
	r.pc += 4;
	return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &all) == 0;
#else
	(void)tracee, (void)tid;
	return false;
#endif
}

uint64_t tracee_word(const struct tracee *tracee, uint64_t address)
{
	uint64_t word = 0;

	return pread(tracee->memory, &word, sizeof(word), (off_t)address) > 0 ? word : 0;
}

static struct tracee_file *file_load(struct tracee *tracee, const struct map_entry *map)
{
	struct file_id id;
	_cleanup_(closep) int fd = map->inode ? open(map->path, O_RDONLY) : vdso_open(&id);
	struct tracee_file *file = NEW(struct tracee_file);

	file->map = *map;
	file->map.path = xstrdup(map->path);
	if (!*map->path)
		file->loaded.region.kind = REGION_JIT;
	else if (loaded_open(&file->loaded, tracee->arena, fd))
		file->loaded.region.bias = map->start - map->offset;
	else
		abort();
	vector_push(&tracee->files, file);
	return file;
}

static struct tracee_file *file_at(struct tracee *tracee, uint64_t pc)
{
	_cleanup_(fclosep) FILE *maps = NULL;
	struct map_entry map;
	char line[PATH_MAX];

	vector_foreach(file, &tracee->files)
		if (pc >= (*file)->map.start && pc < (*file)->map.end)
			return *file;
	snprintf(line, sizeof(line), "/proc/%d/maps", tracee->pid);
	maps = fopen(line, "re");
	while (maps && fgets(line, sizeof(line), maps))
		if (map_entry_parse(line, &map) && pc >= map.start && pc < map.end)
			return file_load(tracee, &map);
	return NULL;
}

enum stop tracee_walk(struct tracee *tracee, struct unwind_state leaf, struct u64_vector *callers)
{
	struct unwind_env *env = unwind_env_of(tracee);
	struct unwind_state *state = &tracee->state;

	*state = leaf;
	tracee->page_address = 1;
	for (callers->count = 0; callers->count < MAX_DEPTH; vector_push(callers, state->pc)) {
		const struct tracee_file *file = file_at(tracee, state->pc);
		struct unwind_rule rule;
		enum stop stop;

		/* As in the product, an address in no mapping is not a frame. */
		if (!file) {
			callers->count -= callers->count != 0;
			return STOP_UNMAPPED;
		}
		rule = arena_rule(tracee->arena, &file->loaded.region, state->pc);
		stop = rule.kind == RULE_FRAME_POINTER ? unwind_generated(tracee, env, &rule) :
							 unwind_step(env, state, &rule);
		if (stop)
			return stop;
	}
	return STOP_TOO_DEEP;
}

void tracee_describe(struct tracee *tracee, uint64_t pc, char *text, size_t size)
{
	_cleanup_(elf_names_deinit) struct elf_names names = {};
	struct tracee_file *file = file_at(tracee, pc);
	uint64_t offset;

	snprintf(text, size, "%#lx", pc);
	if (!file || file->loaded.region.kind == REGION_JIT)
		return;
	offset = pc - file->loaded.region.bias;
	elf_names_init(&names, &(struct name_sources){ .program = &file->loaded.elf },
		       &(struct u64_vector){ &offset, 1, 1 });
	snprintf(text, size, "%s+%#lx %s", text_base_name(file->map.path), offset,
		 names.queries.items[0].best.name ?: "");
}

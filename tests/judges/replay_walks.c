/*
 * Usage: replay_walks FILE BASE TID ROUNDS
 *
 * Stops a thread of a JVM or of Node.js again and again, and walks its frames with the code that
 * runs in the kernel. It then replays each walk many times with one damaged word among those that
 * were read. A damaged walk must end within its bounds, and reach the end of a run or have a
 * marker.
 */
#include <elf.h>
#include <err.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/hashmap.h"
#include "base/io.h"
#include "symbolize/runtimes/recognise.h"

#define TARGET_READ replay_read
#define REPLAYS 300

static bool replay_read(void *to, uint64_t size, uint64_t address);

#include "tests/support/walked.h"

#define PAGE_SIZE_READ 4096UL

/* What the walks of one stop have read of the process. */
static struct {
	pid_t tid;
	struct hashmap pages;	 /* each a struct page_copy */
	struct u64_vector words; /* the addresses that the undamaged walk has read */
	uint64_t damaged;	 /* an address, or 0 */
	uint64_t damage;
} replay;

struct page_copy {
	uint64_t address;
	bool is_there;
	uint8_t bytes[PAGE_SIZE_READ];
};

static const struct page_copy *page_of(uint64_t address)
{
	uint64_t start = address & ~(PAGE_SIZE_READ - 1);
	struct page_copy *page = hashmap_get(&replay.pages, &start);

	if (page)
		return page;
	page = NEW(struct page_copy);
	page->address = start;
	page->is_there =
		process_vm_readv(replay.tid, &(struct iovec){ page->bytes, PAGE_SIZE_READ }, 1,
				 &(struct iovec){ (void *)start, PAGE_SIZE_READ }, 1, 0) > 0;
	hashmap_put(&replay.pages, page);
	return page;
}

static bool replay_read(void *to, uint64_t size, uint64_t address)
{
	for (uint64_t i = 0; i < size; i++) {
		const struct page_copy *page = page_of(address + i);
		uint64_t in_damage = address + i - replay.damaged;

		if (!page->is_there) {
			memset(to, 0, size);
			return false;
		}
		((uint8_t *)to)[i] = replay.damaged && in_damage < 8 ?
					     (uint8_t)(replay.damage >> 8 * in_damage) :
					     page->bytes[(address + i) % PAGE_SIZE_READ];
		if (!replay.damaged && (!i || (address + i) % 8 == 0))
			vector_push(&replay.words, (address + i) & ~7UL);
	}
	return true;
}

static void state_take(struct runtime_walk *walk)
{
	uint64_t words[64], thread_pointer = 0;
	struct unwind_state *state = &walk->state;

	if (ptrace(PTRACE_GETREGSET, replay.tid, NT_PRSTATUS,
		   &(struct iovec){ words, sizeof(words) }))
		err(2, "registers");
#ifdef ARCH_X86_64
	static const uint8_t places[] = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0 };

	for (size_t i = 0; i < ARCH_REGISTERS; i++)
		state->registers[i] = words[places[i]];
	state->pc = words[16];
	thread_pointer = words[21];
#else
	memcpy(state->registers, words, sizeof(state->registers));
	state->pc = words[32];
	ptrace(PTRACE_GETREGSET, replay.tid, NT_ARM_TLS, &(struct iovec){ &thread_pointer, 8 });
#endif
	unwind_begin(state);
	walk->stack_pointer = state->registers[ARCH_SP];
	walk->thread_pointer = thread_pointer;
}

/* Nothing is remembered, so each walk reads all that a first one does. */
static enum stop walk_afresh(struct target *target)
{
	target->walk.seed++;
	return target_walk(target);
}

static uint64_t word_of(uint64_t address)
{
	uint64_t word;

	memcpy(&word, page_of(address)->bytes + address % PAGE_SIZE_READ, sizeof(word));
	return word;
}

static uint64_t any_word_read(void)
{
	return replay.words.items[random() % replay.words.count];
}

/* Zeros, ones, a flipped bit, a pointer to itself, or what some other word holds. */
static void damage_choose(void)
{
	uint64_t address = any_word_read();
	const uint64_t choices[] = { 0, UINT64_MAX, word_of(address) ^ 1UL << random() % 64,
				     address, word_of(any_word_read()) };

	replay.damaged = address;
	replay.damage = choices[random() % ARRAY_SIZE(choices)];
}

static void thread_stop(void)
{
	int status;

	ptrace(PTRACE_INTERRUPT, replay.tid, 0, 0);
	/* A JVM takes signals for its own checks. */
	while (waitpid(replay.tid, &status, __WALL) > 0 && WIFSTOPPED(status) && !(status >> 16))
		ptrace(PTRACE_CONT, replay.tid, 0, WSTOPSIG(status));
}

int main(int count, char **arguments)
{
	size_t whole = 0, marked = 0, unharmed = 0, broken = 0;
	struct runtime_facts facts = {};
	struct buffer image = {};
	struct elf_file file = {};
	struct target *target;

	if (count != 5 || io_read_file(arguments[1], GIB, &image) ||
	    elf_file_init(&file, image.items, image.count))
		errx(2, "usage: replay_walks FILE BASE TID ROUNDS");
	runtime_recognise(&file, &facts);
	target = target_create(facts.runtime);
	target->walk.end.base = strtoull(arguments[2], NULL, 16);
	target->walk.tid = replay.tid = (pid_t)strtol(arguments[3], NULL, 10);
	if (!facts.is_known || ptrace(PTRACE_SEIZE, replay.tid, 0, 0))
		errx(2, "cannot read the runtime");
	srandom(1);
	for (long round = strtol(arguments[4], NULL, 10); round; round--) {
		replay.pages = HASHMAP_INIT(uint64_t);
		replay.damaged = replay.words.count = 0;
		thread_stop();
		state_take(&target->walk);
		whole += walk_afresh(target) == STOP_WHOLE;
		for (size_t i = 0; target->end.stop == STOP_WHOLE && i < REPLAYS; i++) {
			enum stop stop;

			damage_choose();
			stop = walk_afresh(target);
			marked += stop == STOP_INTERPRETER || stop == STOP_TOO_DEEP;
			unharmed += stop == STOP_WHOLE || stop == STOP_NONE;
			broken += target->reads > READ_BUDGET || stop == STOP_BUSY ||
				  (stop == STOP_WHOLE && target->frames.count &&
				   !vector_last(&target->frames)->ends_run);
			target->end.stop = STOP_WHOLE;
		}
		hashmap_deinit_free(&replay.pages);
		ptrace(PTRACE_CONT, replay.tid, 0, 0);
		usleep(10000);
	}
	printf("whole=%zu marked=%zu unharmed=%zu broken=%zu\n", whole, marked, unharmed, broken);
	target_destroy(target);
	elf_file_deinit(&file);
	vector_free(&image);
	return 0;
}

/* A file with its table in an arena: the way that the product takes, less the sandbox. */
#pragma once

#include "daemon/host/files/arena.h"
#include "symbolize/elf/elf_file.h"

struct loaded {
	void *image;
	size_t size;
	struct elf_file elf;
	struct file_facts facts;
	struct unwind_table table;
	struct page_region region; /* with a bias of 0, so it is asked by file offset */
	struct tree tree;
};

struct arena *test_arena_create(uint32_t pages);
void test_arena_destroy(struct arena *arena);

/* Returns false unless @fd is a native ELF program or library. Either way, call loaded_close(). */
bool loaded_open(struct loaded *loaded, struct arena *arena, int fd);
void loaded_close(struct loaded *loaded, struct arena *arena);

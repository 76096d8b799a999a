#include "tests/support/loaded.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "symbolize/unwind/table.h"

struct arena *test_arena_create(uint32_t pages)
{
	struct arena *arena = NEW(struct arena);

	arena_init(arena, (struct page_source){ xcalloc(pages, sizeof(union page)), pages },
		   xcalloc(MAX_RULES, sizeof(struct unwind_rule)));
	return arena;
}

void test_arena_destroy(struct arena *arena)
{
	arena_deinit(arena);
	free(arena->source.pages);
	free(arena->rules);
	free(arena);
}

bool loaded_open(struct loaded *loaded, struct arena *arena, int fd)
{
	struct stat status;
	void *image;

	*loaded = (struct loaded){};
	if (fstat(fd, &status))
		return false;
	image = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (image == MAP_FAILED)
		return false;
	loaded->image = image;
	loaded->size = status.st_size;
	if (elf_file_init(&loaded->elf, image, loaded->size) || !elf_is_native(&loaded->elf))
		return false;
	unwind_table_build(&loaded->elf, &loaded->facts, &loaded->table);
	if (!unwind_table_is_valid(&loaded->table) ||
	    arena_store_table(arena, &loaded->table, &loaded->tree))
		abort();
	loaded->region = (struct page_region){ .root = loaded->tree.root, .kind = REGION_TABLE };
	return true;
}

void loaded_close(struct loaded *loaded, struct arena *arena)
{
	arena_release(arena, &loaded->tree);
	unwind_table_deinit(&loaded->table);
	elf_file_deinit(&loaded->elf);
	if (loaded->image)
		munmap(loaded->image, loaded->size);
}

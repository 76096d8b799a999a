#include "daemon/kernel/kernel_types.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/interner.h"
#include "base/io.h"
#include "daemon/kernel/prerequisites.h"

DEFINE_CLEANUP(struct btf, btf__free)

struct reduction {
	const struct btf *all;
	uint32_t *new_ids; /* by old id, or 0 */
	struct u32_vector old_ids;
};

/* Reading the kernel's BTF takes a call for each page. Since Linux 6.16 the file can be mapped. */
static struct btf *kernel_types_load(void)
{
	_cleanup_(closep) int fd = open(BTF_PATH, O_RDONLY | O_CLOEXEC);
	void *data = MAP_FAILED;
	struct stat status;
	struct btf *btf;

	if (fd >= 0 && fstat(fd, &status) == 0)
		data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return btf__load_vmlinux_btf();
	btf = btf__new(data, status.st_size);
	munmap(data, status.st_size);
	return btf;
}

/* CO-RE starts from these kinds, and ignores what follows three underscores in a name. */
static size_t root_name(const struct btf *btf, uint32_t id, const char **ret)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	const char *flavor;

	if (!btf_is_composite(type) && !btf_is_any_enum(type))
		return 0;
	*ret = btf__name_by_offset(btf, type->name_off);
	flavor = strstr(*ret, "___");
	return flavor ? (size_t)(flavor - *ret) : strlen(*ret);
}

static uint32_t type_include(struct reduction *reduction, uint32_t id)
{
	if (id && !reduction->new_ids[id]) {
		vector_push(&reduction->old_ids, id);
		reduction->new_ids[id] = reduction->old_ids.count;
	}
	return reduction->new_ids[id];
}

static int type_copy(struct reduction *reduction, uint32_t id, struct btf *to)
{
	int new_id = btf__add_type(to, reduction->all, btf__type_by_id(reduction->all, id));
	struct btf_type *type;

	if (new_id < 0)
		return new_id;
	type = (struct btf_type *)btf__type_by_id(to, new_id);
	if (btf_is_ptr(type)) {
		type->type = 0;
	} else if (btf_is_mod(type) || btf_is_typedef(type)) {
		type->type = type_include(reduction, type->type);
	} else if (btf_is_array(type)) {
		btf_array(type)->type = type_include(reduction, btf_array(type)->type);
		btf_array(type)->index_type = type_include(reduction, btf_array(type)->index_type);
	} else if (btf_is_composite(type)) {
		for (int i = 0; i < btf_vlen(type); i++)
			btf_members(type)[i].type =
				type_include(reduction, btf_members(type)[i].type);
	}
	return 0;
}

struct btf *kernel_types_reduce(const struct btf *all, const struct btf *wanted)
{
	_cleanup_(btf__freep) struct btf *reduced = btf__new_empty();
	_cleanup_(interner_deinit) struct interner names = {};
	struct reduction reduction = { .all = all,
				       .new_ids = xcalloc(btf__type_cnt(all), sizeof(uint32_t)) };
	const char *name;
	size_t length;
	int err = reduced ? 0 : -ENOMEM;

	for (uint32_t id = 1; id < btf__type_cnt(wanted); id++) {
		length = root_name(wanted, id, &name);
		if (length)
			interner_add(&names, name, length);
	}
	for (uint32_t id = 1; id < btf__type_cnt(all); id++) {
		length = root_name(all, id, &name);
		if (length && interner_find(&names, name, length) != INTERNER_MISSING)
			type_include(&reduction, id);
	}
	for (size_t i = 0; !err && i < reduction.old_ids.count; i++)
		err = type_copy(&reduction, reduction.old_ids.items[i], reduced);
	free(reduction.new_ids);
	vector_free(&reduction.old_ids);
	return err ? NULL : TAKE_PTR(reduced);
}

int kernel_types_write(const struct btf *wanted, int fd)
{
	_cleanup_(btf__freep) struct btf *all = kernel_types_load();
	_cleanup_(btf__freep) struct btf *reduced = NULL;
	const void *data;
	uint32_t size;

	if (!all)
		return -errno;
	reduced = kernel_types_reduce(all, wanted);
	data = reduced ? btf__raw_data(reduced, &size) : NULL;
	return data ? io_write_all(fd, data, size) : -ENOMEM;
}

#include "daemon/kernel/kernel_types.h"
#include "tests/support/unit.h"

static const char *name_of(const struct btf *btf, uint32_t offset)
{
	return btf__name_by_offset(btf, offset);
}

/* Returns how many members it has compared. */
static size_t assert_same_layout(const struct btf *all, uint32_t id, const struct btf *reduced,
				 uint32_t new_id)
{
	const struct btf_type *type = btf__type_by_id(all, btf__resolve_type(all, id));
	const struct btf_type *copy = btf__type_by_id(reduced, btf__resolve_type(reduced, new_id));
	size_t count = 0;

	assert_int_equal(copy->info, type->info);
	assert_string_equal(name_of(reduced, copy->name_off), name_of(all, type->name_off));
	assert_int_equal(btf__resolve_size(reduced, new_id), btf__resolve_size(all, id));
	if (btf_is_array(type))
		return assert_same_layout(all, btf_array(type)->type, reduced,
					  btf_array(copy)->type);
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;
		const struct btf_member *same = btf_members(copy) + i;

		assert_string_equal(name_of(reduced, same->name_off),
				    name_of(all, member->name_off));
		assert_int_equal(same->offset, member->offset);
		count += 1 + assert_same_layout(all, member->type, reduced, same->type);
	}
	return count;
}

TEST(what_is_named_keeps_its_layout_and_the_rest_goes)
{
	struct btf *all = btf__load_vmlinux_btf(), *wanted = btf__new_empty(), *reduced;
	int task, function_ids;

	assert_non_null(all);
	btf__add_struct(wanted, "task_struct___old", 0);
	btf__add_struct(wanted, "no_kernel_has_this", 0);
	btf__add_enum(wanted, "bpf_func_id___ours", 4);
	reduced = kernel_types_reduce(all, wanted);
	task = btf__find_by_name_kind(reduced, "task_struct", BTF_KIND_STRUCT);
	function_ids = btf__find_by_name_kind(reduced, "bpf_func_id", BTF_KIND_ENUM);
	assert_true(task > 0 && function_ids > 0);
	assert_true(assert_same_layout(all,
				       btf__find_by_name_kind(all, "task_struct", BTF_KIND_STRUCT),
				       reduced, task) > 200);
	assert_same_layout(all, btf__find_by_name_kind(all, "bpf_func_id", BTF_KIND_ENUM), reduced,
			   function_ids);
	assert_true(btf__find_by_name_kind(reduced, "mm_struct", BTF_KIND_STRUCT) < 0);
	btf__free(reduced);
	btf__free(wanted);
	btf__free(all);
}

RUN_TESTS(T(what_is_named_keeps_its_layout_and_the_rest_goes))

/* A walk of PHP's frames. The input picks a version, and then overwrites words of a sound state. */
#include "tests/fuzz/target.h"
#include "tests/support/php_state.h"

static struct target *state_create(uint32_t version)
{
	struct target *target = php_create(version);
	uint64_t method = php_user(target, "Shop", "price", 10);
	uint64_t caller = php_user(target, NULL, "total", 20);

	php_frameless_call(target, caller, php_internal(target, "preg_match"));
	php_request(target, 1);
	php_call(target, method, 0);
	php_call(target, php_internal(target, "start"), 0);
	if (target->walk.runtime.php.globals_fiber)
		php_fiber_start(target, MADE_STACK_POINTER);
	php_resume(target, &method, 1, 4);
	php_call(target, caller, PHP_CALL_FROM_C);
	return target;
}

/* Most words are zero and never read, so the damage goes to one that is set, or just after it. */
static void damage(struct target *target, struct cursor *input)
{
	uint64_t words = target->memory.count / 8, choice = cursor_u8(input);
	uint64_t place = cursor_uint(input, 2) % words, value = cursor_uint(input, 2);

	while (place + 1 < words && !php_get(target, TARGET_START + 8 * place))
		place++;
	if (choice & 1)
		value = php_get(target, TARGET_START + 8 * (value % words)) ?:
				TARGET_START + 8 * (value % words);
	else if (choice & 2)
		value = cursor_u64(input);
	php_put(target, TARGET_START + 8 * ((place + (choice >> 6)) % words), value, 8);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, MIN(size, 256));
	struct target *target = state_create(cursor_u8(&input) % PHP_VERSIONS);

	REQUIRE(target_walk(target) == STOP_WHOLE);
	while (cursor_left(&input))
		damage(target, &input);
	target_walk(target);
	REQUIRE(target->reads <= READ_BUDGET && target->end.depth <= target->frames.count);
	vector_foreach(frame, &target->frames) {
		struct interpreted_place place;

		if (definitions_find(&target->definitions, frame->key, frame->position, &place))
			REQUIRE(strlen(place.name) <= 2 * MAX_PART_CHARACTERS + 2 &&
				strlen(place.file) <= MAX_PART_CHARACTERS);
	}
	target_destroy(target);
	return 0;
}

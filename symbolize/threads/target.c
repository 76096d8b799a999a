#include "symbolize/threads/target.h"

#include "base/text.h"

#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATES 0x400

uint64_t target_number(struct target *target, uint64_t address, size_t size)
{
	uint64_t number = 0;

	target_copy(target, &number, MIN(size, sizeof(number)), address);
	return number;
}

bool target_has_text(struct target *target, uint64_t address, const char *text, size_t size)
{
	char found[MAX_THREAD_TEXT];

	return size <= sizeof(found) && target_copy(target, found, size, address) &&
	       memcmp(found, text, size) == 0;
}

void target_append_text(struct target *target, uint64_t address, uint64_t length, size_t width,
			struct buffer *out)
{
	for (uint64_t i = 0; i < length && out->count + 4 <= MAX_THREAD_TEXT; i++) {
		uint32_t point = target_number(target, address + i * width, width), low = 0;

		if (width == 2 && point - HIGH_SURROGATE < SURROGATES && i + 1 < length)
			low = target_number(target, address + (i + 1) * width, width);
		if (low - LOW_SURROGATE < SURROGATES) {
			point = 0x10000 + (point - HIGH_SURROGATE) * SURROGATES + low -
				LOW_SURROGATE;
			i++;
		}
		text_append_point(out, point);
	}
}

void target_add_note(struct target *target, struct thread_note note, const char *name,
		     const char *lock_type)
{
	size_t name_size = strlen(name) + 1, type_size = strlen(lock_type) + 1;

	if (target->notes->count + sizeof(note) + name_size + type_size > target->limit)
		return;
	buffer_append(target->notes, &note, sizeof(note));
	buffer_append(target->notes, name, name_size);
	buffer_append(target->notes, lock_type, type_size);
}

bool target_add_lock(struct target *target, const struct futex_wait *wait, const char *type,
		     uint64_t lock, struct thread_id holder)
{
	struct thread_note note = { .thread = { .type = ID_TID, .value = wait->own_tid },
				    .lock = lock,
				    .holder = holder };

	target_add_note(target, note, "", type);
	return true;
}

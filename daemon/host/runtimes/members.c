#include "daemon/host/runtimes/members.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xff\xfe"

static void member_destroy(struct unread_members *members, struct unread_member *member)
{
	members->memory -= sizeof(*member) + member->raw.bytes.capacity;
	vector_free(&member->raw.bytes);
	free(member);
}

void members_deinit(struct unread_members *members)
{
	struct unread_member *member;

	hashmap_foreach(member, &members->by_key)
		member_destroy(members, member);
	hashmap_deinit(&members->by_key);
}

bool member_parse(const struct function_parts *parts, struct file_member *ret, struct buffer *path)
{
	const struct cursor *member = &parts->bytes[PART_MEMBER], *file = &parts->bytes[PART_FILE];
	_cleanup_(vector_freep) struct buffer wide = {};

	if (cursor_left(member) != sizeof(*ret))
		return false;
	memcpy(ret, member->position, sizeof(*ret));
	if (path && cursor_left(file)) {
		buffer_append_string(&wide, BYTE_ORDER_MARK);
		buffer_append(&wide, file->position, cursor_left(file));
		text_from_utf16(&wide, path);
	}
	return true;
}

struct unread_member *members_find(const struct unread_members *members, uint64_t key)
{
	return members->by_key.count ? hashmap_get(&members->by_key, &key) : NULL;
}

void members_add(struct unread_members *members, const struct raw_definition *raw,
		 uint64_t generation)
{
	struct function_parts parts = raw_definition_parts(raw);
	struct unread_member *member = NEW(struct unread_member);

	*member = (struct unread_member){ .key = raw->key, .generation = generation, .raw = *raw };
	member_parse(&parts, &member->member, NULL);
	member->raw.bytes.items = xmemdup(raw->bytes.items, raw->bytes.count);
	member->raw.bytes.capacity = raw->bytes.count;
	members->memory += sizeof(*member) + member->raw.bytes.capacity;
	members->by_key.key_size = sizeof(member->key);
	hashmap_put(&members->by_key, member);
}

void members_remove(struct unread_members *members, struct unread_member *member)
{
	hashmap_remove(&members->by_key, &member->key);
	member_destroy(members, member);
}

struct expiry {
	struct unread_members *members;
	uint64_t generation;
};

static bool member_expire(void *object, void *context)
{
	struct unread_member *member = object;
	const struct expiry *expiry = context;

	if (member->is_being_read || member->generation >= expiry->generation)
		return false;
	member_destroy(expiry->members, member);
	return true;
}

void members_expire(struct unread_members *members, uint64_t generation)
{
	if (members->by_key.count)
		hashmap_sweep(&members->by_key, member_expire,
			      &(struct expiry){ members, generation });
}

#include "daemon/host/processes/context.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "bpf/abi/label_source.h"
#include "daemon/labels/thread_labels.h"

static size_t context_memory(const struct process_context *context)
{
	return sizeof(*context) + context->keys.capacity +
	       context->key_starts.capacity * sizeof(uint32_t);
}

struct process_context *context_create(size_t *memory)
{
	struct process_context *context = NEW(struct process_context);

	context->search_at = NEVER;
	*memory += context_memory(context);
	return context;
}

void context_destroy(struct process_context *context, size_t *memory)
{
	if (!context)
		return;
	*memory -= context_memory(context);
	vector_free(&context->keys);
	vector_free(&context->key_starts);
	free(context);
}

/* One more byte than a label may have is kept, which shows that it was cut. */
void context_set_keys(struct process_context *context, const struct attribute_keys *keys,
		      size_t *memory)
{
	*memory -= context_memory(context);
	context->keys.count = context->key_starts.count = 0;
	vector_foreach(key, keys) {
		vector_push(&context->key_starts, context->keys.count);
		buffer_append(&context->keys, key->position,
			      MIN(cursor_left(key), MAX_CONTEXT_KEY + 1));
		vector_push(&context->keys, 0);
	}
	*memory += context_memory(context);
}

const char *context_key(const struct process_context *context, size_t index)
{
	return context && index < context->key_starts.count ?
		       (const char *)context->keys.items + context->key_starts.items[index] :
		       NULL;
}

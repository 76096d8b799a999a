#include "symbolize/threads/python/layout.h"

#include "base/macros.h"

static const struct python_thread_layout versions[] = {
#include "symbolize/threads/python/layouts.h"
};

void python_thread_layout_learn(uint32_t version, bool is_free_threaded, struct cursor table,
				struct thread_layout *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		struct python_thread_layout layout = versions[i];
		struct cursor listed = cursor_at(table, layout.listed_modules);

		if (layout.version != version || layout.is_free_threaded != is_free_threaded)
			continue;
		if (layout.listed_modules)
			layout.interpreter_modules = cursor_u64(&listed);
		memcpy(ret, &layout, sizeof(layout));
	}
}

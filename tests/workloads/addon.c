/* A Node.js addon whose bounce(callback, rounds) burns time in C, and then calls back. */
#include <stddef.h>
#include <stdint.h>

/* Node-API is a stable ABI, and its headers need not be installed. */
typedef void *handle;

int napi_get_cb_info(handle env, handle info, size_t *count, handle *arguments, handle *self,
		     void **data);
int napi_get_value_int32(handle env, handle value, int32_t *ret);
int napi_call_function(handle env, handle self, handle function, size_t count,
		       const handle *arguments, handle *ret);
int napi_create_function(handle env, const char *name, size_t size,
			 handle (*function)(handle, handle), void *data, handle *ret);
int napi_set_named_property(handle env, handle object, const char *name, handle value);
handle napi_register_module_v1(handle env, handle exports);

static handle addon_bounce(handle env, handle info)
{
	handle arguments[2], self, result;
	size_t count = 2;
	int32_t rounds;

	napi_get_cb_info(env, info, &count, arguments, &self, NULL);
	napi_get_value_int32(env, arguments[1], &rounds);
	for (volatile int32_t i = 0; i < rounds; i++)
		;
	return napi_call_function(env, self, arguments[0], 0, NULL, &result) ? NULL : result;
}

handle napi_register_module_v1(handle env, handle exports)
{
	handle function;

	napi_create_function(env, "bounce", SIZE_MAX, addon_bounce, NULL, &function);
	napi_set_named_property(env, exports, "bounce", function);
	return exports;
}

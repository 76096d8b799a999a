/* The native method of Frames.java, which calls back into Java. It needs no header of a JDK. */
#include <stdint.h>

/* Places in JNI's table of functions. */
#define GET_STATIC_METHOD_ID 113
#define CALL_STATIC_VOID_METHOD 141

typedef void *const *const *jni_env;

void Java_Frames_bounce(jni_env env, void *class, int32_t left)
{
	void *(*method_find)(jni_env, void *, const char *, const char *) =
		(*env)[GET_STATIC_METHOD_ID];
	void (*method_call)(jni_env, void *, void *, ...) = (*env)[CALL_STATIC_VOID_METHOD];

	method_call(env, class, method_find(env, class, "back", "(I)V"), left);
	__asm__ volatile("");
}

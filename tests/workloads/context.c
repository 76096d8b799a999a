/* The variable of OTEP 4947, as an SDK's native library has it. */
__attribute__((visibility("default"))) __thread void *otel_thread_ctx_v1;

#ifdef LARGE
/* With this, a library that is loaded late finds no room in static thread-local storage. */
__thread char ballast[1 << 16];
#endif

__attribute__((visibility("default"))) void context_attach(void *record)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	otel_thread_ctx_v1 = record;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

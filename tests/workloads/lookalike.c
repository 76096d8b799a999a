/* A small library that has what an interpreter is recognised by: Python, or what -D names. */
// NOLINTBEGIN
#ifdef RUBY
const char ruby_version[] = "3.4.1", rb_vm_insn_len_info[3] = { 1 };
const int ruby_api_version[3] = { 3, 4 }, ruby_patchlevel = 0;
long symbols[4] = { 246 };

struct heap {
	long unused;
	unsigned int others : 5, is_collecting : 1;
} * *heaps;

int rb_during_gc(void)
{
	return heaps[9]->is_collecting;
}

__attribute__((noinline)) static long loop(const char *code)
{
	static const void *const labels[] = { &&add, &&twice, &&leave };
	long value = 0;

add:
	value++;
	goto *labels[(int)*code++];
twice:
	value *= 2;
	goto *labels[(int)*code++];
leave:
	return value;
}

long ruby_run_node(const char *code)
{
	return loop(code) + 1;
}
#elif defined(PERL)
const char PL_revision = 5, PL_version = 40, PL_subversion = 1;
const char PL_bincompat_options[] = " MULTIPLICITY USE_ITHREADS";
void *PL_curinterp;

__attribute__((noinline)) static long docatch(long (*first)(char *))
{
	char jump_buffer[256];

	return first(jump_buffer) + 1;
}

long Perl_pp_entertry(long (*first)(char *))
{
	return docatch(first);
}

long Perl_runops_standard(long (*op)(void))
{
	return op() + 1;
}
#elif defined(PHP)
const char header[] = "X-Powered-By: PHP/8.4.1", build_id[] = "API20240924,NTS";
#ifdef ZTS
long executor_globals_offset;
#else
long executor_globals[200], zend_flf_functions;
#endif

long execute_ex(void **code, long (*call)(void))
{
	void *volatile labels[] = { &&again, &&leave };

	code[0] = labels[0];
	code[1] = labels[1];
again:
	goto *code[call()];
leave:
	return 0;
}
#else
const unsigned long Py_Version = 0x030e00f0;
const void *PyCode_Type[52] = { [3] = "code" };
unsigned long _PyRuntime[90] = { 0x7970677562656478, 0x030e00f0, [39] = 216 };

int _PyEval_EvalFrameDefault(int frame)
{
	return frame + 1;
}

int PyEval_EvalCode(void)
{
	return 0;
}
#endif
// NOLINTEND

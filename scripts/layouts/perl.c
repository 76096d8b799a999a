/* Prints the row of symbolize/runtimes/perl_layouts.h for the headers that it is built with. */
#include "perl.h"
#include "EXTERN.h"

#include "bpf/abi/perl_layout.h"

#define SAME(ours, theirs) _Static_assert((size_t)(ours) == (size_t)(theirs), #ours)
#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))

SAME(PERL5_SV_BODY, offsetof(SV, sv_any));
SAME(PERL5_SV_FLAGS, offsetof(SV, sv_flags));
SAME(PERL5_SV_VALUE, offsetof(SV, sv_u));
SAME(PERL5_SV_SIZE, sizeof(SV));
SAME(PERL5_SV_TYPE_MASK, SVTYPEMASK);
SAME(PERL5_TYPE_GV, SVt_PVGV);
SAME(PERL5_TYPE_AV, SVt_PVAV);
SAME(PERL5_TYPE_HV, SVt_PVHV);
SAME(PERL5_TYPE_CV, SVt_PVCV);
SAME(PERL5_TYPE_FORMAT, SVt_PVFM);
SAME(PERL5_CV_STASH, offsetof(XPVCV, xcv_stash));
SAME(PERL5_CV_START, offsetof(XPVCV, xcv_start_u));
SAME(PERL5_CV_NAME, offsetof(XPVCV, xcv_gv_u));
SAME(PERL5_CV_FLAGS, offsetof(XPVCV, xcv_flags));
SAME(PERL5_CV_DEPTH, offsetof(XPVCV, xcv_depth));
SAME(PERL5_CV_IS_NAMED, CVf_NAMED);
SAME(PERL5_CV_IS_LEXICAL, CVf_LEXICAL);
SAME(PERL5_GV_NAME, offsetof(XPVGV, xiv_u));
SAME(PERL5_GV_STASH, offsetof(XPVGV, xnv_u));
SAME(PERL5_GP_EFFECTIVE_GV, offsetof(GP, gp_egv));
SAME(PERL5_HV_MAX, offsetof(XPVHV, xhv_max));
SAME(PERL5_HV_HAS_AUX, SVf_OOK);
SAME(PERL5_AUX_NAME, offsetof(struct xpvhv_aux, xhv_name_u));
SAME(PERL5_AUX_NAME_COUNT, offsetof(struct xpvhv_aux, xhv_name_count));
SAME(PERL5_HEK_LENGTH, offsetof(HEK, hek_len));
SAME(PERL5_HEK_TEXT, offsetof(HEK, hek_key));
SAME(PERL5_HEK_IS_UTF8, HVhek_UTF8);
SAME(PERL5_OP_NEXT, offsetof(OP, op_next));
SAME(PERL5_OP_SIBLING, offsetof(OP, op_sibparent));
SAME(PERL5_OP_FORMER_TYPE, offsetof(OP, op_targ));
SAME(PERL5_OP_FLAGS, offsetof(OP, op_flags));
SAME(PERL5_OP_FIRST_CHILD, offsetof(UNOP, op_first));
SAME(PERL5_OP_HAS_CHILDREN, OPf_KIDS);
SAME(0, OP_NULL);
SAME(PERL5_COP_LINE, offsetof(COP, cop_line));
SAME(PERL5_COP_FILE, offsetof(COP, cop_file));
SAME(PERL5_COP_SEQUENCE, offsetof(COP, cop_seq));
SAME(PERL5_STACK_VALUES, offsetof(PERL_SI, si_stack));
SAME(PERL5_STACK_CONTEXTS, offsetof(PERL_SI, si_cxstack));
SAME(PERL5_STACK_PREVIOUS, offsetof(PERL_SI, si_prev));
SAME(PERL5_STACK_TOP, offsetof(PERL_SI, si_cxix));
SAME(PERL5_STACK_LIMIT, offsetof(PERL_SI, si_cxmax));
SAME(PERL5_STACK_TOP_CALL, offsetof(PERL_SI, si_cxsubix));
SAME(0, offsetof(PERL_CONTEXT, cx_type));
SAME(offsetof(PERL_CONTEXT, blk_sub.cv), offsetof(PERL_CONTEXT, blk_format.cv));
SAME(offsetof(PERL_CONTEXT, blk_sub.retop), offsetof(PERL_CONTEXT, blk_eval.retop));
SAME(PERL5_CONTEXT_TYPE_MASK, CXTYPEMASK);
SAME(PERL5_CONTEXT_SORT, CXt_NULL);
SAME(PERL5_CONTEXT_BLOCK, CXt_BLOCK);
SAME(PERL5_CONTEXT_SUB, CXt_SUB);
SAME(PERL5_CONTEXT_FORMAT, CXt_FORMAT);
SAME(PERL5_CONTEXT_EVAL, CXt_EVAL);
SAME(PERL5_SUB_IS_IN_PATTERN, CXp_SUB_RE);
SAME(PERL5_SUB_IS_FAKE, CXp_SUB_RE_FAKE);
SAME(PERL5_EVAL_IS_STRING, CXp_REAL);
#if PERL_VERSION >= 34
SAME(PERL5_EVAL_IS_TRY, CXp_TRY);
#endif
#if PERL_VERSION >= 36
SAME(PERL5_CONTEXT_DEFER, CXt_DEFER);
#endif

int main(void)
{
	/* No static assertion can test a bit field. */
	OP op = { .op_type = PERL5_OP_TYPE_MASK, .op_moresib = 1 };
	uint16_t bits;

	memcpy(&bits, (char *)&op + PERL5_OP_BITS, sizeof(bits));
	if (bits != (PERL5_OP_TYPE_MASK | PERL5_OP_HAS_SIBLING))
		return 1;
	printf("{ .version = RUNTIME_VERSION(%d, %d), .layout = {", PERL_REVISION, PERL_VERSION);
	OFFSET(interpreter_op, PerlInterpreter, Iop);
	OFFSET(interpreter_cop, PerlInterpreter, Icurcop);
	OFFSET(interpreter_stack, PerlInterpreter, Icurstackinfo);
	NUMBER(context_size, sizeof(PERL_CONTEXT));
	OFFSET(context_cop, PERL_CONTEXT, blk_oldcop);
	OFFSET(context_return, PERL_CONTEXT, blk_sub.retop);
	OFFSET(context_lower_call, PERL_CONTEXT, blk_sub.old_cxsubix);
	OFFSET(context_sub, PERL_CONTEXT, blk_sub.cv);
	OFFSET(context_eval_sub, PERL_CONTEXT, blk_eval.cv);
#if PERL_VERSION >= 36
	OFFSET(hash_aux, struct xpvhv_with_aux, xhv_aux);
#endif
	NUMBER(op_nextstate, OP_NEXTSTATE);
	NUMBER(op_dbstate, OP_DBSTATE);
	NUMBER(op_scope, OP_SCOPE);
	NUMBER(op_return, OP_RETURN);
	NUMBER(op_leavesub, OP_LEAVESUB);
	NUMBER(op_leavesublv, OP_LEAVESUBLV);
	NUMBER(op_leaveeval, OP_LEAVEEVAL);
	NUMBER(op_entertry, OP_ENTERTRY);
	puts(" } },");
	return 0;
}

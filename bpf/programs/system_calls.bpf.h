/* The system calls in which threads wait, sorted by what tells the reason. */
#pragma once

#include "bpf/abi/arch.h"

enum call_class {
	CALL_OTHER,
	CALL_FUTEX,
	CALL_FUTEX_WAIT,
	CALL_FUTEXES,
	CALL_LOCK,
	CALL_SLEEP,
	CALL_CHILD,
	CALL_POLL,
	CALL_SELECT,
	CALL_EPOLL,
	CALL_IO_URING,
	CALL_EVENT, /* a signal or a message */
	CALL_SYNC,
	CALL_DESCRIPTOR, /* its first argument is one */
	CALL_RESTART,
};

#ifdef ARCH_X86_64
#define BY_ARCH(x86_64, arm64) (x86_64)
#else
#define BY_ARCH(x86_64, arm64) (arm64)
#endif

#define SYSTEM_CALLS 512

static const uint8_t call_classes[SYSTEM_CALLS] = {
	[BY_ARCH(202, 98)] = CALL_FUTEX,       /* futex */
	[BY_ARCH(72, 25)] = CALL_LOCK,	       /* fcntl */
	[BY_ARCH(73, 32)] = CALL_LOCK,	       /* flock */
	[BY_ARCH(35, 101)] = CALL_SLEEP,       /* nanosleep */
	[BY_ARCH(230, 115)] = CALL_SLEEP,      /* clock_nanosleep */
	[BY_ARCH(61, 260)] = CALL_CHILD,       /* wait4 */
	[BY_ARCH(247, 95)] = CALL_CHILD,       /* waitid */
	[BY_ARCH(56, 220)] = CALL_CHILD,       /* clone */
	[BY_ARCH(271, 73)] = CALL_POLL,	       /* ppoll */
	[BY_ARCH(270, 72)] = CALL_SELECT,      /* pselect6 */
	[BY_ARCH(281, 22)] = CALL_EPOLL,       /* epoll_pwait */
	[BY_ARCH(130, 133)] = CALL_EVENT,      /* rt_sigsuspend */
	[BY_ARCH(128, 137)] = CALL_EVENT,      /* rt_sigtimedwait */
	[BY_ARCH(70, 188)] = CALL_EVENT,       /* msgrcv */
	[BY_ARCH(243, 183)] = CALL_EVENT,      /* mq_timedreceive */
	[BY_ARCH(74, 82)] = CALL_SYNC,	       /* fsync */
	[BY_ARCH(75, 83)] = CALL_SYNC,	       /* fdatasync */
	[BY_ARCH(162, 81)] = CALL_SYNC,	       /* sync */
	[BY_ARCH(306, 267)] = CALL_SYNC,       /* syncfs */
	[BY_ARCH(26, 227)] = CALL_SYNC,	       /* msync */
	[BY_ARCH(277, 84)] = CALL_SYNC,	       /* sync_file_range */
	[BY_ARCH(0, 63)] = CALL_DESCRIPTOR,    /* read */
	[BY_ARCH(1, 64)] = CALL_DESCRIPTOR,    /* write */
	[BY_ARCH(17, 67)] = CALL_DESCRIPTOR,   /* pread64 */
	[BY_ARCH(18, 68)] = CALL_DESCRIPTOR,   /* pwrite64 */
	[BY_ARCH(19, 65)] = CALL_DESCRIPTOR,   /* readv */
	[BY_ARCH(20, 66)] = CALL_DESCRIPTOR,   /* writev */
	[BY_ARCH(295, 69)] = CALL_DESCRIPTOR,  /* preadv */
	[BY_ARCH(296, 70)] = CALL_DESCRIPTOR,  /* pwritev */
	[BY_ARCH(327, 286)] = CALL_DESCRIPTOR, /* preadv2 */
	[BY_ARCH(328, 287)] = CALL_DESCRIPTOR, /* pwritev2 */
	[BY_ARCH(40, 71)] = CALL_DESCRIPTOR,   /* sendfile */
	[BY_ARCH(275, 76)] = CALL_DESCRIPTOR,  /* splice */
	[BY_ARCH(326, 285)] = CALL_DESCRIPTOR, /* copy_file_range */
	[BY_ARCH(217, 61)] = CALL_DESCRIPTOR,  /* getdents64 */
	[BY_ARCH(77, 46)] = CALL_DESCRIPTOR,   /* ftruncate */
	[BY_ARCH(285, 47)] = CALL_DESCRIPTOR,  /* fallocate */
	[BY_ARCH(42, 203)] = CALL_DESCRIPTOR,  /* connect */
	[BY_ARCH(43, 202)] = CALL_DESCRIPTOR,  /* accept */
	[BY_ARCH(288, 242)] = CALL_DESCRIPTOR, /* accept4 */
	[BY_ARCH(44, 206)] = CALL_DESCRIPTOR,  /* sendto */
	[BY_ARCH(45, 207)] = CALL_DESCRIPTOR,  /* recvfrom */
	[BY_ARCH(46, 211)] = CALL_DESCRIPTOR,  /* sendmsg */
	[BY_ARCH(47, 212)] = CALL_DESCRIPTOR,  /* recvmsg */
	[BY_ARCH(307, 269)] = CALL_DESCRIPTOR, /* sendmmsg */
	[BY_ARCH(299, 243)] = CALL_DESCRIPTOR, /* recvmmsg */
	[BY_ARCH(219, 128)] = CALL_RESTART,    /* restart_syscall */
	[435] = CALL_CHILD,		       /* clone3 */
	[426] = CALL_IO_URING,		       /* io_uring_enter */
	[441] = CALL_EPOLL,		       /* epoll_pwait2 */
	[449] = CALL_FUTEXES,		       /* futex_waitv */
	[455] = CALL_FUTEX_WAIT,	       /* futex_wait */
#ifdef ARCH_X86_64
	[58] = CALL_CHILD,  /* vfork */
	[7] = CALL_POLL,    /* poll */
	[23] = CALL_SELECT, /* select */
	[232] = CALL_EPOLL, /* epoll_wait */
	[34] = CALL_EVENT,  /* pause */
#endif
};

#include "proto/profile/origin.h"

#include <fnmatch.h>

#include "base/text.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define ANY_KIND FRAME_KIND_PROCESS

/* The first rule that fits decides. Each list has globs, and may be NULL. */
/* clang-format off */
static const struct rule {
	enum frame_kind kind;
	enum origin origin;
	const char *const *files;
	const char *const *names;
	const char *const *modules; /* base names, unless the glob has a slash */
} rules[] = {
	{ FRAME_KIND_PYTHON, ORIGIN_DEPENDENCY,
	  .files = LIST("*/site-packages/*", "*/dist-packages/*", "*/bin/*") },
	{ FRAME_KIND_PYTHON, ORIGIN_STANDARD_LIBRARY,
	  .files = LIST("*/lib/python3*", "*/lib64/python3*", "<*>") },
	{ FRAME_KIND_RUBY, ORIGIN_DEPENDENCY, .files = LIST("*/gems/*", "*/vendor_ruby/*", "*/bin/*") },
	{ FRAME_KIND_RUBY, ORIGIN_STANDARD_LIBRARY, .files = LIST("*/lib/ruby/*", "<*>", "") },
	{ FRAME_KIND_JAVASCRIPT, ORIGIN_DEPENDENCY,
	  .files = LIST("*/node_modules/*", "/usr/share/nodejs/*") },
	{ FRAME_KIND_JAVASCRIPT, ORIGIN_STANDARD_LIBRARY, .files = LIST("node:*", "") },
	{ FRAME_KIND_PHP, ORIGIN_DEPENDENCY, .files = LIST("*/vendor/*", "/usr/share/php/*") },
	{ FRAME_KIND_PHP, ORIGIN_STANDARD_LIBRARY, .files = LIST("") },
	{ FRAME_KIND_PERL, ORIGIN_DEPENDENCY,
	  .files = LIST("*/site_perl/*", "*/vendor_perl/*", "/usr/local/*/perl/*", "*/local/lib/perl5/*",
			"/usr/share/perl5/*", "/usr/lib/*/perl5/*") },
	{ FRAME_KIND_PERL, ORIGIN_STANDARD_LIBRARY,
	  .files = LIST("*/perl/5.*", "*/perl-base/*", "*/lib/perl5/5.*", "*/core_perl/*") },
	{ FRAME_KIND_ERLANG, ORIGIN_DEPENDENCY, .files = LIST("deps/*", "*/deps/*", "*/_build/*/lib/*") },
	{ FRAME_KIND_ERLANG, ORIGIN_STANDARD_LIBRARY,
	  .files = LIST(""),
	  .names = LIST("erlang:*", "erts_*", "erl_*", "prim_*", "init:*", "proc_lib:*", "gen:*", "gen_*:*",
			"supervisor:*", "application*:*", "code*:*", "logger*:*", "lists:*", "maps:*",
			"ets:*", "sets:*", "dict:*", "queue:*", "gb_*:*", "string:*", "binary:*",
			"unicode*:*", "re:*", "io:*", "io_lib*:*", "file:*", "inet*:*", "ssl*:*", "timer:*",
			"Enum.*", "Enumerable.*", "Stream.*", "Map.*", "List.*", "Keyword.*", "String.*",
			"Kernel.*", "GenServer.*", "Task.*", "Agent.*", "elixir*:*") },
	{ FRAME_KIND_LUA, ORIGIN_DEPENDENCY, .files = LIST("*/share/lua/*", "*/lualib/*", "*/lua_modules/*") },
	{ FRAME_KIND_LUA, ORIGIN_STANDARD_LIBRARY, .files = LIST("*/share/luajit*", "") },
	{ FRAME_KIND_JAVA, ORIGIN_STANDARD_LIBRARY,
	  .names = LIST("java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", "kotlin.*", "scala.*",
			"clojure.*") },
	{ FRAME_KIND_JAVA, ORIGIN_DEPENDENCY,
	  .names = LIST("org.apache.*", "org.springframework.*", "org.hibernate.*", "org.eclipse.*",
			"org.junit.*", "org.slf4j.*", "org.postgresql.*", "org.h2.*", "ch.qos.*",
			"com.fasterxml.*", "com.google.*", "com.mysql.*", "com.zaxxer.*", "io.netty.*",
			"io.grpc.*", "io.vertx.*", "io.quarkus.*", "io.opentelemetry.*", "jakarta.*",
			"kotlinx.*", "okhttp3.*", "reactor.*") },
	{ FRAME_KIND_DOTNET, ORIGIN_STANDARD_LIBRARY,
	  .names = LIST("System.*", "Interop.*", "Internal.*", "Microsoft.Win32.*", "IL_STUB_*") },
	{ FRAME_KIND_DOTNET, ORIGIN_DEPENDENCY,
	  .names = LIST("Microsoft.*", "Azure.*", "Amazon.*", "Google.*", "Grpc.*", "Newtonsoft.*",
			"Npgsql.*", "OpenTelemetry.*", "Serilog.*", "StackExchange.*") },
	{ FRAME_KIND_GO, ORIGIN_DEPENDENCY, .files = LIST("*@v[0-9]*", "*vendor/*") },
	{ FRAME_KIND_GO, ORIGIN_STANDARD_LIBRARY,
	  .files = LIST("*/go/src/*", "*/go-1.*/src/*", "<*>"),
	  .names = LIST("runtime[./]*", "internal/*", "syscall.*", "sync[./]*", "reflect.*", "os[./]*",
			"io[./]*", "net[./]*", "fmt.*", "strings.*", "strconv.*", "bytes.*", "bufio.*",
			"sort.*", "slices.*", "maps.*", "time.*", "math[./]*", "regexp[./]*", "log[./]*",
			"context.*", "testing.*", "unicode[./]*", "crypto[./]*", "hash[./]*",
			"encoding[./]*", "compress/*", "database/*", "text/*", "html[./]*", "path[./]*") },
	{ FRAME_KIND_RUST, ORIGIN_DEPENDENCY, .files = LIST("*/registry/src/*", "*/git/checkouts/*") },
	{ ANY_KIND, ORIGIN_STANDARD_LIBRARY,
	  .files = LIST("/rustc/*", "/usr/src/rustc*", "/rust/deps/*", "*/include/c++/*", "/usr/include/*"),
	  .names = LIST("std::*", "core::*", "alloc::*", "<std::*", "<core::*", "<alloc::*",
			"__gnu_cxx::*") },
	{ FRAME_KIND_NATIVE, ORIGIN_SYSTEM,
	  .names = LIST("_start"),
	  .modules = LIST("libc.so*", "libc-*", "libm.so*", "libm-*", "libpthread*", "ld-*", "libgcc*",
			  "libstdc++*", "libc++*", "\\[*") },
	{ FRAME_KIND_NATIVE, ORIGIN_STANDARD_LIBRARY,
	  .modules = LIST("*/lib-dynload/*", "*/lib/ruby/*", "*/lib/php/*", "libjava.so", "libjli.so",
			  "libuv.so*") },
	{ FRAME_KIND_NATIVE, ORIGIN_DEPENDENCY,
	  .modules = LIST("/lib*/*.so*", "/usr/lib*/*.so*", "*/site-packages/*", "*/node_modules/*") },
};
/* clang-format on */

static bool is_listed(const char *const *globs, const char *text, const char *base_name)
{
	for (; globs && *globs; globs++)
		if (!fnmatch(*globs, strchr(*globs, '/') ? text : base_name, 0))
			return true;
	return false;
}

bool module_is_interpreter(const char *module)
{
	return is_listed(LIST("python[23]*", "python", "libpython*", "ruby", "ruby[0-9]*",
			      "libruby*", "node", "nodejs", "libnode.so*", "java", "libjvm.so",
			      "php", "php[-0-9]*", "libphp*", "opcache.so", "dotnet",
			      "libcoreclr.so", "libhostfxr.so", "libhostpolicy.so", "perl",
			      "perl5*", "libperl.so*", "beam.smp", "luajit*", "libluajit*"),
			 module, text_base_name(module));
}

enum origin origin_find(enum frame_kind kind, const char *name, const char *file,
			const char *module)
{
	if (kind == FRAME_KIND_KERNEL || kind >= FRAME_KIND_JIT)
		return ORIGIN_SYSTEM;
	if (!frame_kind_is_interpreted(kind) && module_is_interpreter(module))
		return ORIGIN_INTERPRETER;
	for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++)
		if ((rule->kind == kind || rule->kind == ANY_KIND) &&
		    (is_listed(rule->files, file, file) || is_listed(rule->names, name, name) ||
		     is_listed(rule->modules, module, text_base_name(module))))
			return rule->origin;
	return ORIGIN_OWN;
}

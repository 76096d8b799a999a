#include "base/text.h"
#include "bpf/abi/process_start.h"
#include "daemon/labels/program_name.h"
#include "tests/support/unit.h"

#define STACK_TOP 0x7ffd00000000

/* A process as exec leaves it. */
struct started {
	const char *path;
	struct buffer strings;
	struct u64_vector pointers; /* argc, and argv from 0 */
	bool is_php;		    /* which points argv at the end of the environment */
};

static void started_deinit(struct started *started)
{
	vector_free(&started->strings);
	vector_free(&started->pointers);
}

/* The words of @line are parted by spaces, and a ~ stands for a space in one. */
static void words_add(struct started *started, const char *line)
{
	_cleanup_(freep) char *copy = xstrdup(line);

	if (!started->pointers.count)
		vector_push(&started->pointers, 0);
	for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
		for (char *tilde = word; (tilde = strchr(tilde, '~'));)
			*tilde = ' ';
		started->pointers.items[0]++;
		vector_push(&started->pointers, started->strings.count);
		buffer_append(&started->strings, word, strlen(word) + 1);
	}
}

static void start_encode(const struct started *started, size_t pointer_limit, size_t string_limit,
			 struct buffer *out)
{
	struct process_start start = {
		.path_size = strlen(started->path) + 1,
		.pointers_size = 8 * MIN(started->pointers.count, pointer_limit),
		.arguments_size = MIN(started->strings.count, string_limit),
	};

	start.path_start = STACK_TOP - 8 - start.path_size;
	start.arguments_end = start.path_start - 100;
	start.arguments_start = start.arguments_end - started->strings.count;
	buffer_append(out, &start, sizeof(start));
	for (size_t i = 0; i < start.pointers_size / 8; i++) {
		uint64_t word = started->pointers.items[i] + (i ? start.arguments_start : 0);

		word = started->is_php && i > 1 ? start.path_start - 1 : word;
		buffer_append(out, &word, sizeof(word));
	}
	buffer_append(out, started->path, start.path_size);
	buffer_append(out, started->strings.items, start.arguments_size);
}

static struct program_name name_of(const char *executable, const struct started *started,
				   size_t pointer_limit, size_t string_limit)
{
	_cleanup_(vector_freep) struct buffer bytes = {};

	start_encode(started, pointer_limit, string_limit, &bytes);
	return program_name_from_start(executable, cursor_over(bytes.items, bytes.count));
}

TEST(programs_have_the_names_that_their_owners_use)
{
	/* The executable, exec's path, the command line, and the name. It works in /srv/shop/src.
	 */
	static const char *const cases[][4] = {
		{ "redis-check-rdb", "/bin/redis-server", "redis-server~*:6379", "redis-server" },
		{ "busybox", "/bin/gzip", "other -9", "gzip" },
		{ "busybox", "/bin/sh", "sh -e job.sh", "job.sh" },
		{ "busybox", "/bin/cat", "cat notes", "cat" },
		{ "runc", "/proc/self/exe", "runc init", "runc" },
		{ "runc", "/dev/fd/3", "runc init", "runc" },
		{ "x86_64-linux-gnu-gcc-12", "x86_64-linux-gnu-gcc", "cc",
		  "x86_64-linux-gnu-gcc-12" },
		{ "tool", "/bin/a-name-of-many-letters", "x", "a-name-of-many-letters" },
		{ "python3.11", "/bin/gunicorn", "gunicorn:~worker~[x]", "gunicorn" },
		{ "python3.11", "./manage.py", "python3 ./manage.py runserver", "shop/manage.py" },
		{ "python3.11", "python3", "python3 -uX dev -Wignore jobs/mail.py x", "mail.py" },
		{ "python3.13t", "python3", "python3 -Im http.server 80", "http.server" },
		{ "python3.11", "python3", "other -mpip install", "pip" },
		{ "python3.11", "python3", "python3 -- /opt/pkg/__main__.py", "pkg/__main__.py" },
		{ "python3.11", "python3", "python3 ../../mail/main.py", "mail/main.py" },
		{ "python3.11", "python3", "python3 /opt/app/main.py", "main.py" },
		{ "python3.11", "python3", "python3 tool.pyz/", "tool.pyz" },
		{ "python3.11", "python3", "python3 -c pass x.py", "python3" },
		{ "python3.11", "python3", "python3 - x.py", "python3" },
		{ "python3.11", "python3", "python3 --new x.py", "python3" },
		{ "python3.11", "python3", "python3 /dev/fd/63", "python3" },
		{ "python3.11", "python3", "python3 /tmp/tmpk_3x9abq.py", "python3" },
		{ "python3.11", "python3", "python3", "python3" },
		{ "python3-config", "python3-config", "python3-config x", "python3-config" },
		{ "ruby3.1", "ruby", "ruby -w -Ilib -r json --yjit -W0 bin/rails s", "rails" },
		{ "node", "node", "node --max-old-space-size=9 -r a.js ./worker.mjs",
		  "worker.mjs" },
		{ "node", "node", "node index.js", "shop/index.js" },
		{ "node", "node", "node /srv/cart/releases/20260131/dist/index.js",
		  "cart/index.js" },
		{ "node", "node", "node /usr/bin/npm ci", "npm" },
		{ "node", "node", "node start", "node" },
		{ "php8.2", "php", "php -d a=1 -f artisan queue:work", "artisan" },
		{ "php-fpm8.2", "php-fpm8.2", "php-fpm8.2 x", "php-fpm8.2" },
		{ "beam.smp", "beam.smp", "beam.smp -- -setcookie x -s rabbit boot", "rabbit" },
		{ "beam.smp", "beam.smp", "beam.smp -run escript start -extra sum.erl 1",
		  "sum.erl" },
		{ "beam.smp", "beam.smp", "beam.smp -s elixir start_cli -extra a.exs b", "a.exs" },
		{ "beam.smp", "beam.smp", "beam.smp -s elixir start_cli -extra -e b", "beam.smp" },
		{ "beam.smp", "beam.smp", "beam.smp -noshell -extra word -s other", "beam.smp" },
		{ "perl", "perl", "perl -wT -I lib -MCarp report.pl", "report.pl" },
		{ "java", "java", "java -Xmx1g -Da=b -cp a.jar:b com.example.Shop x",
		  "com.example.Shop" },
		{ "java", "java", "java -jar -ea target/cart-api-1.2-SNAPSHOT.jar",
		  "cart-api.jar" },
		{ "java", "java", "java -p mods -m shop/com.example.Main", "com.example.Main" },
		{ "java", "java", "java --module=shop.api", "shop.api" },
		{ "java", "java", "java Hello.java", "Hello.java" },
		{ "java", "java", "java @options Main", "java" },
		{ "dotnet", "dotnet", "dotnet exec --depsfile a.json bin/Shop.dll", "Shop.dll" },
		{ "dotnet", "dotnet", "dotnet run x.dll", "dotnet" },
		{ "bash", "bash", "bash -euo pipefail deploy.sh prod", "deploy.sh" },
		{ "dash", "/bin/sh", "sh -xe /tmp/jenkins8812734650.sh", "sh" },
		{ "dash", "/tmp/tmp.Zk3pQ9xWvA", "/bin/sh /tmp/tmp.Zk3pQ9xWvA", "dash" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(started_deinit) struct started started = { .path = cases[i][1] };
		_cleanup_(program_name_deinit) struct program_name name = {}, early = {};
		_cleanup_(freep) char *comm = xasprintf("%.15s", text_base_name(cases[i][1]));

		started.is_php = text_after(cases[i][0], "php");
		words_add(&started, cases[i][2]);
		name = name_of(cases[i][0], &started, SIZE_MAX, SIZE_MAX);
		if (name.relative_script)
			program_name_set_directory(&name, "/srv/shop/src");
		assert_string_equal(name.text ?: cases[i][0], cases[i][3]);
		assert_true(name.is_final);
		/* A process that has gone at once has no other name than one that lives. */
		early = program_name_from_comm(cases[i][0], comm);
		if (early.is_final)
			assert_string_equal(early.text ?: cases[i][0], cases[i][3]);
	}
}

#define CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* From the interpreters' manuals. Each S is a secret that looks as much like a script as it can. */
static const struct grammar {
	const char *name;
	const char *secret;
	const char *const *options;
	const char *const *programs; /* either "good" in a script's place, or code, or nothing */
} grammars[] = {
	{ "python3", "secret.py",
	  CHOICES("-u", "-OO", "-W S", "-WS", "-X S", "-uX S", "-BWS", "--check-hash-based-pycs S",
		  "--new S", "-Q S"),
	  CHOICES("good.py", "-m good", "-umgood", "-- good.py", "-c S", "-cS", "-uc S", "-",
		  "-- -") },
	{ "ruby", "secret.rb",
	  CHOICES("-w", "-W0", "-W", "-I S", "-IS", "-r S", "-wr S", "-C S", "-X S", "-E S", "-iS",
		  "-FS", "--enable S", "--disable=S", "--encoding S", "--dump S",
		  "--backtrace-limit S", "--crash-report S", "-i~-r S"),
	  CHOICES("good.rb", "-S good", "-e S", "-eS", "-ne S", "-pi -e S", "-") },
	{ "node", "secret.js",
	  CHOICES("--no-warnings", "-r S", "--require S", "--require=S", "--import S", "--title S",
		  "--title=S", "--env-file S", "--inspect-port S", "-C S", "--watch-path S",
		  "--watch", "--trace-event-categories S", "--experimental-policy S"),
	  CHOICES("good.js", "-- good.js", "-e S", "-p S", "-pe S", "--eval S", "--eval=S",
		  "--print=S", "--run S", "--run=S", "--test S", "-", "inspect") },
	{ "php", "secret.php",
	  CHOICES("-n", "-d S", "-dS", "-nd S", "-c S", "-z S", "--define S", "-t S"),
	  CHOICES("good.php", "-f good.php", "-r S", "-rS", "-nr S", "-B S", "-R S", "-E S", "-S S",
		  "--run S", "--rf S", "--") },
	{ "perl", "secret.pl",
	  CHOICES("-w", "-I S", "-IS", "-MS", "-M S", "-mS", "-iS", "-FS", "-0777", "-d:S", "-xS"),
	  CHOICES("good.pl", "-e S", "-E S", "-lne S", "-pi -e S", "-eS", "-i.bak~-e S", "-") },
	{ "java", "secret",
	  CHOICES("-Xmx1g", "-DS=S", "-cp S", "-classpath S.jar", "--class-path=S", "-p S",
		  "--add-opens S", "--add-modules S", "-javaagent:S.jar", "-XX:S", "--new S",
		  "--source S", "-ea:S"),
	  CHOICES("good.Main", "-jar good.jar", "-m good/good.Main", "--module=good", "@S",
		  "-cp @S", "-d S", "--describe-module=S", "-version") },
	{ "dotnet", "secret.dll",
	  CHOICES("--depsfile S", "--runtimeconfig S", "--roll-forward S", "--new S"),
	  CHOICES("good.dll", "run", "test", "nuget push") },
	{ "bash", "secret.sh",
	  CHOICES("-e", "-eu", "-o S", "-eo S", "-oe S", "-O S", "+o S", "+O S", "--rcfile S",
		  "--init-file S"),
	  CHOICES("good.sh", "-- good.sh", "-c S", "-ec S", "-ce S", "-c -- S", "-s", "-es",
		  "-s --") },
};

static void choice_add(struct started *started, const struct grammar *grammar,
		       const char *const *choices, uint64_t *seed)
{
	_cleanup_(vector_freep) struct buffer line = {};
	size_t count = 1;
	const char *choice;

	while (choices[count])
		count++;
	choice = choices[random_below(seed, count)];
	for (const char *next = choice; *next; next++)
		if (*next == 'S' && !(next == choice + 1 && *choice == '-'))
			buffer_append_string(&line, grammar->secret);
		else
			vector_push(&line, *next);
	words_add(started, buffer_string(&line));
}

/* As setproctitle() and its kin do it: from the start, with or without padding. */
static void title_set(struct started *started, const char *secret, uint64_t *seed)
{
	_cleanup_(freep) char *title =
		xasprintf("%.*s %s %s", (int)random_below(seed, 12), "worker:busy", secret, secret);
	size_t size = started->strings.count, length = MIN(strlen(title), size - 1);
	uint64_t padding = started->is_php ? 1 : random_below(seed, 3);

	if (padding)
		memset(started->strings.items, padding == 1 ? 0 : ' ', size - 1);
	memcpy(started->strings.items, title, length);
	started->strings.items[length] = 0;
}

TEST(no_argument_but_the_script_is_ever_a_name)
{
	uint64_t seed = 21, named[ARRAY_SIZE(grammars)] = {};

	for (int round = 0; round < 40000; round++) {
		size_t index = random_below(&seed, ARRAY_SIZE(grammars));
		const struct grammar *grammar = &grammars[index];
		_cleanup_(started_deinit) struct started started = { .path = grammar->name };
		_cleanup_(program_name_deinit) struct program_name name = {};
		bool is_cut = !random_below(&seed, 4);

		started.is_php = text_equal(grammar->name, "php");
		words_add(&started, grammar->name);
		for (uint64_t count = random_below(&seed, 4); count; count--)
			choice_add(&started, grammar, grammar->options, &seed);
		choice_add(&started, grammar, grammar->programs, &seed);
		for (uint64_t count = random_below(&seed, 4); count; count--)
			choice_add(&started, grammar,
				   CHOICES("S", "-m S", "-jar S", "-- S", "-f S"), &seed);
		if (!random_below(&seed, 4))
			title_set(&started, grammar->secret, &seed);
		name = name_of(grammar->name, &started, is_cut ? random_below(&seed, 12) : SIZE_MAX,
			       is_cut ? random_below(&seed, 80) : SIZE_MAX);
		if (name.text && !text_after(name.text, "good"))
			fail_msg("round %d, %s: %s", round, grammar->name, name.text);
		named[index] += name.text != NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(grammars); i++)
		assert_true(named[i] > 100);
}

/* The sanitizers judge this one. */
TEST(any_bytes_give_a_bounded_name_or_none)
{
	_cleanup_(started_deinit) struct started started = { .path = "/usr/bin/python3" };
	uint64_t seed = 4;

	words_add(&started, "python3 -uX dev -- ../a-1/./src/main.py x");
	for (int round = 0; round < 20000; round++) {
		_cleanup_(vector_freep) struct buffer bytes = {};
		_cleanup_(program_name_deinit) struct program_name name = {};
		_cleanup_(freep) void *exact = NULL;

		start_encode(&started, SIZE_MAX, SIZE_MAX, &bytes);
		for (uint64_t count = random_below(&seed, 4); count; count--)
			bytes.items[random_below(&seed, bytes.count)] = random_below(&seed, 256);
		bytes.count -= random_below(&seed, 2) ? random_below(&seed, bytes.count) : 0;
		exact = xmemdup(bytes.items, bytes.count);
		name = program_name_from_start("python3.11", cursor_over(exact, bytes.count));
		assert_true(!name.text || (*name.text && strlen(name.text) <= MAX_PROGRAM_NAME));
	}
}

RUN_TESTS(T(programs_have_the_names_that_their_owners_use),
	  T(no_argument_but_the_script_is_ever_a_name), T(any_bytes_give_a_bounded_name_or_none))

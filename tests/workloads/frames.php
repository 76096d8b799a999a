<?php
// Burns CPU time in known places, and prints what PHP itself says of each of those stacks.
// Usage: frames.php WARM_UP SECONDS SCENARIO...   Its name is "judged" while the scenarios run.

namespace App;

function used()
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

// An entry of a backtrace has a function, and the place in its caller.
function report($seconds)
{
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $places = [];
    foreach ($calls as $i => $call) {
        $caller = $calls[$i + 1] ?? ['function' => 'require'];
        $name = preg_replace('/^(eval|(include|require)(_once)?)$/', '{main}', $caller['function']);
        if (isset($caller['class'])) {
            $name = explode("\0", $caller['class'])[0] . "::$name";
        }
        $places[] = $name . '|' . ($call['file'] ?? '') . '|' . ($call['line'] ?? 0);
    }
    echo implode("\t", array_reverse($places)), "\n";
    return used() + $seconds;
}

// Each loop is on one line, so that all the time is spent where the report was made.
function burn($seconds)
{
    $last = report($seconds); for ($i = 1; $i & 0x3fff || used() < $last; $i++);
}

function burnLines($seconds)
{
    $last = report($seconds / 3); for ($i = 1; $i & 0x3fff || used() < $last; $i++);
    $last = report($seconds / 3); for ($i = 1; $i & 0x3fff || used() < $last; $i++);

    $last = report($seconds / 3); for ($i = 1; $i & 0x3fff || used() < $last; $i++);
}

function twice($number)
{
    return $number % 3 ? 2 * $number : $number . '';
}

function counter()
{
    for ($i = 0; ; $i++) {
        yield $i;
    }
}

// Most samples find a call that is beginning or ending.
function burnCalls($seconds)
{
    $counter = counter();
    $last = report($seconds); for ($i = 1; $i & 0xff || used() < $last; $i++) { twice($i); array_map('App\twice', [1, 2, 3]); $counter->next(); }
}

trait Priced
{
    public function total($seconds)
    {
        Shop::open($seconds);
    }
}

class Shop
{
    use Priced;

    public static function open($seconds)
    {
        $price = function () use ($seconds) {
            (new Shop())->計算($seconds);
        };
        $price();
    }

    public function 計算($seconds)
    {
        burn($seconds);
    }

    public function __call($name, $arguments)
    {
        burn($arguments[0]);
    }
}

class Outlet extends Shop
{
}

class Late
{
    private $seconds;

    public function __construct($seconds)
    {
        $this->seconds = $seconds;
    }

    public function __toString()
    {
        burn($this->seconds);
        return '';
    }

    public function __destruct()
    {
        burn($this->seconds);
    }
}

function methods($seconds)
{
    (new Outlet())->total($seconds / 3);
    (new Shop())->absent($seconds / 3);
    $anonymous = new class {
        public function run($seconds)
        {
            burn($seconds);
        }
    };
    $anonymous->run($seconds / 3);
}

function lines($seconds)
{
    burnLines($seconds);
}

function calls($seconds)
{
    burnCalls($seconds);
}

// Every other call is from C.
function bounce($depth, $seconds)
{
    $depth ? array_map('App\bounce', [$depth - 1], [$seconds]) : burn($seconds);
}

function callbacks($seconds)
{
    bounce(40, $seconds);
}

function fail()
{
    throw new \LogicException();
}

function indirect($seconds)
{
    $seconds /= 6;
    // From 8.4, this call has no frame.
    \implode('', [new Late($seconds)]);
    spl_autoload_register($loader = fn ($name) => burn($seconds));
    class_exists('App\Absent');
    spl_autoload_unregister($loader);
    (new \ReflectionFunction('App\burn'))->invoke($seconds);
    array_map('call_user_func', ['App\burn'], [$seconds]);
    eval("\n\\App\\burn(\$seconds);");
}

// The object is freed while the exception looks for its handler.
function throws($seconds)
{
    try {
        $list = [
            new Late($seconds),
            fail(),
        ];
    } catch (\LogicException $caught) {
    }
}

function descend($depth, $seconds)
{
    $depth ? descend($depth - 1, $seconds) : burn($seconds);
}

function recursion($seconds)
{
    descend(2000, $seconds);
}

function delegate($depth, $seconds)
{
    if ($depth) {
        yield from relay($depth - 1, $seconds);
        return;
    }
    yield 1;
    burn($seconds);
}

function relay($depth, $seconds)
{
    yield from delegate($depth, $seconds);
}

function fromIterator($seconds)
{
    yield from new \CallbackFilterIterator(new \ArrayIterator([0, 1]), fn () => !burn($seconds));
}

function generators($seconds)
{
    foreach (delegate(0, $seconds / 5) as $item);
    iterator_to_array(delegate(2, $seconds / 5));
    foreach (delegate(600, $seconds / 5) as $item);
    foreach (fromIterator($seconds / 5) as $item);
}

function fibers($seconds)
{
    $outer = new \Fiber(function () use ($seconds) {
        burn($seconds / 3);
        \Fiber::suspend();
        bounce(2, $seconds / 3);
        (new \Fiber('App\burn'))->start($seconds / 3);
    });
    $outer->start();
    array_map(fn ($fiber) => $fiber->resume(), [$outer]);
}

// Each file's code is freed before the next is compiled, so their addresses repeat.
function reuse($seconds)
{
    for ($i = 10; $i < 30; $i++) {
        file_put_contents($path = getcwd() . "/made$i.php", "<?php App\\burn(\$seconds / 20);");
        require $path;
    }
}

function run($seconds, ...$scenarios)
{
    file_put_contents('/proc/thread-self/comm', 'judged');
    foreach ($scenarios as $scenario) {
        ("App\\$scenario")((float) $seconds);
    }
    file_put_contents('/proc/thread-self/comm', 'done');
}

// A server's pages call run() themselves.
if (PHP_SAPI === 'cli') {
    while (used() < $argv[1]);
    run(...array_slice($argv, 2));
}

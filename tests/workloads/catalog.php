<?php
// A page behind a chain of middleware, for PHP's own web server.

class Item
{
    public function __construct(public string $name, public int $price)
    {
    }

    public function row(): string
    {
        $name = htmlspecialchars(preg_replace_callback('/\b\w/', fn ($m) => ucfirst($m[0]), $this->name));
        return sprintf('<tr><td>%s<td>%s', $name, number_format($this->price, 2));
    }
}

class Catalog
{
    public static function items(int $count): array
    {
        $items = array_map(fn ($i) => new Item('name ' . dechex($i), $i * $i % 997), range(1, $count));
        usort($items, fn ($a, $b) => $a->price <=> $b->price);
        return unserialize(serialize($items));
    }

    public static function page(array $request): string
    {
        return implode("\n", array_map(fn ($item) => $item->row(), self::items($request['count'] ?? 500)));
    }
}

class Middleware
{
    public function __construct(private string $header, private Closure $next)
    {
    }

    public function handle(array $request): string
    {
        $body = ($this->next)($request);
        header("X-$this->header: " . strlen($body));
        return $body;
    }
}

$handler = Catalog::page(...);
foreach (['Session', 'Cache', 'Auth', 'Trace', 'Route'] as $header) {
    $handler = (new Middleware($header, $handler))->handle(...);
}
echo $handler($_GET);

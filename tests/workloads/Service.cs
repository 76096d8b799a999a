// Service.cs SECONDS: an ASP.NET service on the loopback interface, and four clients of it.
using System;
using System.Diagnostics;
using System.Linq;
using System.Net.Http;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
var app = builder.Build();
app.Urls.Add("http://127.0.0.1:0");
app.MapGet("/prices/{count}", Shop.PricesAsync);
await app.StartAsync();

var clock = Stopwatch.StartNew();
using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false });
await Task.WhenAll(Enumerable.Range(0, 4).Select(async _ =>
{
    while (clock.Elapsed.TotalSeconds < double.Parse(args[0]))
        await client.GetStringAsync($"{app.Urls.First()}/prices/200");
}));
await app.StopAsync();

record Price(string Name, decimal Amount);

static class Shop
{
    public static async Task<Price[]> PricesAsync(int count)
    {
        await Task.Yield();
        return Enumerable.Range(0, count).Select(n => new Price($"item {n}", n * 37 % 101 / 4m))
            .OrderBy(price => price.Amount).ToArray();
    }
}

// Frames.cs SECONDS SCENARIO...: burns CPU under known stacks, and prints each of them once, as
// "name|file|line" for each frame from the outermost. The scenario "waits" sleeps instead.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

interface IShape { int Area(int size); }
class Square : IShape { [MethodImpl(NoInlining)] public int Area(int size) => size * size; }
class Line : IShape { [MethodImpl(NoInlining)] public int Area(int size) => size + 1; }
record struct Item(int Price);

static class Frames
{
    static double seconds;
    static int sink;
    static object kept;
    static readonly IShape[] shapes = { new Square(), new Line() };
    static readonly HashSet<string> told = new();

    static string TypeName(Type type) =>
        type.DeclaringType != null ? $"{TypeName(type.DeclaringType)}.{type.Name}" :
        type.Namespace != null ? $"{type.Namespace}.{type.Name}" : type.Name;

    // A trace shows a state machine under the name of the method that it was made from.
    static string Name(MethodBase method)
    {
        var type = method.DeclaringType;
        var from = type?.DeclaringType?.GetMethods((BindingFlags)60).FirstOrDefault(each =>
            each.GetCustomAttribute<StateMachineAttribute>()?.StateMachineType == type);
        method = method.Name == "MoveNext" ? from ?? method : method;
        return type == null ? method.Name : $"{TypeName(method.DeclaringType)}.{method.Name}";
    }

    [MethodImpl(NoInlining)]
    static int Report(int rounds)
    {
        var trace = string.Join("\t", Enumerable.Reverse(new StackTrace(1, true).GetFrames()).Select(
            frame => $"{Name(frame.GetMethod())}|{frame.GetFileName()}|{frame.GetFileLineNumber()}"));
        if (told.Add(trace))
            Console.WriteLine(trace);
        return rounds;
    }

    // Each burner is one line, so that its report has the line of its loop.
    [MethodImpl(NoInlining)]
    static int Burn() { int sum = 0; for (int i = Report(8000000); i > 0; i--) sum = sum * 31 + i; return sink = sum; }

    [MethodImpl(NoInlining)]
    static int BurnCalls() { int sum = 0; for (int i = Report(1500000); i > 0; i--) { sum += shapes[i & 1].Area(i); kept = shapes[sum & 1]; } return sink = sum; }

    class Till
    {
        [MethodImpl(NoInlining)]
        public Till() => sink += Burn();

        [MethodImpl(NoInlining)]
        public int 計算<T>(T value)
        {
            Span<byte> room = stackalloc byte[64 + (sink & 64)];
            sink += Burn();
            return room.Length + Burn();
        }
    }

    static void Methods()
    {
        new Till().計算("text");
        new Till().計算(new Item(1));
    }

    static void Calls() => sink += BurnCalls();

    // List<string> is precompiled. List<Item> is compiled, and belongs to two assemblies.
    static void Library()
    {
        new List<string> { "a" }.ForEach(each => sink += Burn());
        new List<Item> { new(1) }.ForEach(each => sink += Burn());
        sink += new Lazy<object>(() => Burn()).Value.GetHashCode();
    }

    [MethodImpl(NoInlining)]
    static int Descend(int depth) => depth == 0 ? Burn() + 1 : Descend(depth - 1) ^ depth;

    static void Recursion() => sink += Descend(300);

    static async Task<int> PriceAsync()
    {
        sink += Burn();
        await Task.Yield();
        return Burn() + 1;
    }

    static IEnumerable<int> Prices()
    {
        yield return Burn();
    }

    static void Async()
    {
        sink += PriceAsync().Result;
        foreach (int price in Prices())
            sink += price;
    }

    [DllImport("libc")]
    static extern unsafe void qsort(int* items, nint count, nint size, delegate* unmanaged<int*, int*, int> compare);

    [UnmanagedCallersOnly]
    static unsafe int Compare(int* left, int* right) => Burn() & 1;

    static unsafe void Native()
    {
        int* items = stackalloc int[2];
        qsort(items, 2, sizeof(int), &Compare);
    }

    static class Late<T>
    {
        public static readonly int Value;
        static Late() => Value = Burn();
    }

    static Type late = typeof(Item);

    // The runtime itself calls a class's constructor.
    static void Constructors()
    {
        late = typeof(Late<>).MakeGenericType(late.MakeArrayType());
        RuntimeHelpers.RunClassConstructor(late.TypeHandle);
    }

    static void Handlers()
    {
        try
        {
            throw new InvalidOperationException();
        }
        catch (InvalidOperationException)
        {
            sink += Burn();
        }
    }

    static void Dynamic()
    {
        var method = new DynamicMethod("Made", typeof(int), null, typeof(Frames), true);
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Call, typeof(Frames).GetMethod(nameof(Burn), (BindingFlags)60));
        code.Emit(OpCodes.Not);
        code.Emit(OpCodes.Ret);
        sink += method.CreateDelegate<Func<int>>()();
    }

    static void Waits()
    {
        var gate = new object();
        Monitor.Enter(gate);
        new Thread(() => { lock (gate) sink++; }) { Name = "locked", IsBackground = true }.Start();
        new Thread(() => new SemaphoreSlim(0).Wait()) { Name = "idle", IsBackground = true }.Start();
        Thread.Sleep(Report((int)(1000 * seconds)));
    }

    static void Run(string[] names)
    {
        var scenarios = new Action[] { Methods, Calls, Library, Recursion, Async, Native, Constructors, Handlers, Dynamic, Waits };
        foreach (var name in names)
        {
            var scenario = scenarios.Single(each => each.Method.Name.ToLower() == name);
            var clock = Stopwatch.StartNew();
            // However busy the machine is, each scenario runs a few times.
            for (int i = 0; clock.Elapsed.TotalSeconds < seconds || (i < 4 && name != "waits"); i++)
                scenario();
        }
    }

    static void Main(string[] arguments)
    {
        seconds = double.Parse(arguments[0]);
        Run(arguments[1..]);
    }
}

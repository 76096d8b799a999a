/*
 * Burns CPU time in known places, and prints what the JVM itself says of each of those stacks. It
 * is Java 8, and reaches virtual threads by reflection.
 *
 * Usage: Frames WARM_UP SECONDS SCENARIO...   A thread's name is "judged" once the warm-up is over.
 */
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;

public class Frames {
    static final Set<String> told = new HashSet<>();
    static final int DEPTH = Integer.getInteger("depth", 2000);
    static final int ROUNDS = Integer.getInteger("rounds", 400_000);

    /* While it is 0, the scenarios only run to be compiled. */
    static volatile int rounds;
    static volatile boolean isTelling;
    static volatile long sink;
    static Runnable inLoop = () -> {};

    static int report() {
        if (isTelling) tell(new Throwable().getStackTrace());
        return rounds;
    }

    static synchronized void tell(StackTraceElement[] places) {
        StringBuilder line = new StringBuilder();
        for (int i = places.length - 1; i > 0; i--) {
            line.append('\t').append(places[i].getClassName()).append('.');
            line.append(places[i].getMethodName()).append('|').append(places[i].getFileName());
            line.append('|').append(places[i].getLineNumber());
        }
        byte[] bytes = ("0" + line + "\n").getBytes(StandardCharsets.UTF_8);
        if (told.add(line.toString())) System.out.write(bytes, 0, bytes.length);
        System.out.flush();
    }

    /* Each is on one line, so that all the time is spent where the report was made. */
    public static void burn() { long x = sink; for (int i = report(); i > 0; i--) x = x * 31 + (x >>> 7) + i; sink = x; }

    /* Its time is in prologues, epilogues and the stubs of virtual calls. */
    static void burnCalls(Shape[] shapes) { long x = 0; for (int i = report() / 4; i > 0; i--) x += shapes[i & 3].area(i) + shapes[i & 3].hashCode(); sink = x; }

    /* Its time is in intrinsics, barriers and calls of the JVM that set no anchor. */
    static void burnStubs(Object[] from, Object[] to) { for (int i = report() / 200; i > 0; i--) { System.arraycopy(from, 0, to, 0, from.length); from[i & 63] = new int[i & 1023]; sink += System.nanoTime() + (long) Math.sin(i); } }

    interface Shape {
        long area(int side);
    }

    static class Square implements Shape {
        public long area(int side) { return side * side; }
        public int hashCode() { return 1; }
    }

    static class Line implements Shape {
        public long area(int side) { return side; }
        public int hashCode() { return 2; }
    }

    static class Dot implements Shape {
        public long area(int side) { return 0; }
        public int hashCode() { return 3; }
    }

    static class Till {
        Till() {
            計算();
        }

        synchronized void 計算() {
            burn();
            total(1, 2, 3, 4, 5, 6, 7, 8.0, 9);
        }

        void total(int a, long b, int c, long d, int e, int f, int g, double h, int i) {
            burn();
        }
    }

    static void methods() {
        new Till();
        IntStream.range(0, 1).map(n -> {
            burn();
            return n;
        }).sum();
        try {
            throw new IllegalStateException();
        } catch (IllegalStateException e) {
            burn();
        }
    }

    static void descend(int left) {
        if (left == 0) burn();
        else if (left % 3 == 0) descend(left - 1);
        else
            descend(left - 1);
    }

    static void handles() throws Throwable {
        MethodHandles.lookup().findStatic(Frames.class, "burn", MethodType.methodType(void.class)).invoke();
    }

    /* jni.c calls back(). */
    static native void bounce(int left);

    static void back(int left) {
        if (left == 0) burn();
        else bounce(left - 1);
    }

    static class Base {
        void run() {}
    }

    static Base base = new Base();

    static void speculate() {
        base.run();
        inLoop.run();
        burn();
    }

    /* A new subclass invalidates the compiled frames of speculate() that are on the stack. */
    static void deoptimised() {
        if (isTelling) inLoop = () -> {
            if (base.getClass() == Base.class) base = new Base() { void run() {} };
            burn();
        };
        speculate();
    }

    public static class Copy00 implements Runnable {
        public void run() {
            burn();
        }
    }

    static int copies;

    /* Each copy has another name, and may get the addresses of the last. */
    static void unloaded() throws Exception {
        if (rounds == 0) return;
        byte[] bytes = new byte[4096];
        int size;
        try (InputStream in = Frames.class.getResourceAsStream("Frames$Copy00.class")) {
            size = in.read(bytes);
        }
        String name = "Copy" + (10 + copies++ % 90);
        byte[] copy = new String(bytes, 0, size, StandardCharsets.ISO_8859_1)
            .replace("Copy00", name).getBytes(StandardCharsets.ISO_8859_1);
        Class<?> loaded = new ClassLoader(Frames.class.getClassLoader()) {
            Class<?> define() { return defineClass(null, copy, 0, copy.length); }
        }.define();
        Thread.currentThread().setName(name);
        isTelling = true;
        Runnable runnable = (Runnable) loaded.getConstructor().newInstance();
        for (int i = 0; i < 20; i++) { runnable.run(); isTelling = false; }
        Thread.currentThread().setName("collecting");
        runnable = null;
        loaded = null;
        System.gc();
    }

    /* Its frames are too many to be thawed at once, and some arguments are on the stack. */
    static void yieldAt(int left, long a, long b, long c, long d, long e, long f, long g, long h) {
        if (left > 0) yieldAt(left - 1, b, c, d, e, f, g, h, a + sink);
        else { Thread.yield(); burn(); }
        if (left == 20) { Thread.yield(); burn(); }
    }

    static void virtual() throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, (Runnable) () -> { burn(); yieldAt(150, 1, 2, 3, 4, 5, 6, 7, 8); })).join();
    }

    static final ByteBuffer[] buffers = new ByteBuffer[16];

    static void buffers() {
        for (int i = 0; i < buffers.length; i++) if (buffers[i] == null) buffers[i] = ByteBuffer.allocateDirect(4 << 20);
    }

    static void run(String scenario) throws Throwable {
        switch (scenario) {
            case "methods": methods(); break;
            case "calls": burnCalls(new Shape[] {new Square(), new Line(), new Dot(), new Line()}); break;
            case "stubs": burnStubs(new Object[256], new Object[256]); break;
            case "recursion": descend(rounds > 0 ? DEPTH : 3); break;
            case "handles": handles(); break;
            case "jni": bounce(rounds > 0 ? 40 : 1); break;
            case "deoptimised": deoptimised(); break;
            case "unloaded": unloaded(); break;
            case "virtual": virtual(); break;
            case "buffers": buffers(); break;
            default: throw new IllegalArgumentException(scenario);
        }
    }

    static void nap() throws InterruptedException { report(); Thread.sleep(600_000); }

    static void lock(Object first, Object second, CountDownLatch both) {
        synchronized (first) {
            both.countDown();
            while (both.getCount() > 0) Thread.yield();
            report(); synchronized (second) { sink++; }
        }
    }

    /* Two threads in a deadlock, and one asleep. */
    static void asleep() throws Exception {
        Object left = new Object(), right = new Object();
        CountDownLatch both = new CountDownLatch(2);
        Thread[] threads = {new Thread(() -> lock(left, right, both), "locker"), new Thread(() -> lock(right, left, both), "locker")};
        isTelling = true;
        for (Thread thread : threads) thread.start();
        for (Thread thread : threads) while (thread.getState() != Thread.State.BLOCKED || told.size() < 2) Thread.sleep(10);
        Thread napper = new Thread(() -> { try { nap(); } catch (InterruptedException e) { return; } }, "napper");
        napper.start();
        while (napper.getState() != Thread.State.TIMED_WAITING) Thread.sleep(10);
        System.out.println();
    }

    static long cpuTime() throws Exception {
        return Long.parseLong(new String(Files.readAllBytes(Paths.get("/proc/thread-self/schedstat")), StandardCharsets.US_ASCII).split(" ")[0]);
    }

    /* A busy machine makes it take longer. A virtual thread's time is that of its carriers. */
    static void scenarioRun(String scenario, double seconds) throws Throwable {
        long left = (long) (1e9 * seconds), cpuEnd = cpuTime() + left;
        int turn = 0;
        do {
            for (long end = System.nanoTime() + left; System.nanoTime() < end || turn < 3; turn++) {
                isTelling = rounds > 0 && (turn < 2 || turn % 64 == 0);
                run(scenario);
            }
            left = cpuEnd - cpuTime();
        } while (left > 5_000_000 && rounds > 0 && !scenario.equals("virtual"));
    }

    static void scenariosRun(double warmUp, double seconds, String[] scenarios) throws Throwable {
        for (String scenario : scenarios) scenarioRun(scenario, warmUp / scenarios.length);
        rounds = ROUNDS;
        Thread.currentThread().setName("judged");
        for (String scenario : scenarios) scenarioRun(scenario, seconds);
    }

    public static void main(String[] arguments) throws Throwable {
        if (System.getProperty("jni") != null) System.load(System.getProperty("jni"));
        if (arguments[0].equals("asleep")) {
            asleep();
            return;
        }
        Thread thread = new Thread(null, () -> {
            try {
                scenariosRun(Double.parseDouble(arguments[0]), Double.parseDouble(arguments[1]), Arrays.copyOfRange(arguments, 2, arguments.length));
            } catch (Throwable e) {
                e.printStackTrace();
                System.exit(1);
            }
        }, "warming", 16 << 20);
        thread.start();
    }
}

/** Makes short calls, for as many seconds of CPU time as its argument says; or sleeps. */
public class Chain implements Runnable {
    static int inner(int n) {
        return n * 3 + 1;
    }

    static int middle(int n) {
        return inner(n) ^ inner(n + 1);
    }

    static int outer(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) {
            sum ^= middle(i);
        }
        return sum;
    }

    static int nap(int depth, long length) throws InterruptedException {
        if (depth > 1) {
            return nap(depth - 1, length) + 1;
        }
        if (length > 0) {
            Thread.sleep(length);
        }
        return 0;
    }

    /** The first naps get the method compiled. */
    public void run() {
        try {
            for (int i = 0; i < 5000; i++) {
                nap(3, 0);
            }
            nap(3, 600_000);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void sleep() throws InterruptedException {
        var napper = new Thread(new Chain(), "napper");
        napper.start();
        while (napper.getState() != Thread.State.TIMED_WAITING) {
            Thread.sleep(10);
        }
        System.out.println("asleep");
        napper.join();
    }

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments[0].equals("sleep")) {
            sleep();
            return;
        }
        var threads = java.lang.management.ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        int sum = 0;
        for (int i = 0; i < 20000; i++) {
            sum += outer(10);
        }
        while (threads.getCurrentThreadCpuTime() < end) {
            sum += outer(100000);
        }
        System.out.println(sum);
    }
}

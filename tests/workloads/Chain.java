/** Makes short calls, for as many seconds of CPU time as its argument says. */
public class Chain {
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

    public static void main(String[] arguments) {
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

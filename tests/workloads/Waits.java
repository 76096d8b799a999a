import java.util.concurrent.locks.ReentrantLock;

/** Threads that wait for good, each in a method named after the reason. */
public class Waits {
    static final Object monitor = new Object(), other = new Object();
    static final ReentrantLock reentrant = new ReentrantLock();

    interface Way {
        void run() throws Exception;
    }

    static void lock_monitor() {
        synchronized (monitor) {
            monitor.notify();
        }
    }

    static void lock_reentrant() {
        reentrant.lock();
    }

    static void condition_wait() throws Exception {
        synchronized (other) {
            other.wait();
        }
    }

    static void condition_queue() throws Exception {
        new java.util.concurrent.LinkedBlockingQueue<Object>().take();
    }

    static void timer_sleep() throws Exception {
        Thread.sleep(600000);
    }

    /** One thread holds a monitor for a tenth of a second at a time, and another wants it. */
    static class Held {
        static void slow() throws Exception {
            synchronized (monitor) {
                Thread.sleep(100);
            }
        }

        public static void main(String[] arguments) throws Exception {
            new Thread(() -> {
                for (;;) {
                    lock_monitor();
                    java.util.concurrent.locks.LockSupport.parkNanos(20000000);
                }
            }).start();
            System.out.println();
            for (;;) {
                slow();
                Thread.sleep(10);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        Way[] ways = {Waits::lock_monitor, Waits::lock_reentrant, Waits::condition_wait, Waits::condition_queue};
        reentrant.lock();
        synchronized (monitor) {
            for (Way way : ways) {
                Thread thread = new Thread(() -> {
                    try {
                        way.run();
                    } catch (Exception e) {
                        throw new RuntimeException(e);
                    }
                });
                thread.start();
                while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(5);
            }
            System.out.println();
            timer_sleep();
        }
    }
}

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Threads that wait in known ways. It prints "ready" once all wait. A number adds idle threads. */
public class Locks {
    static final class Account {}

    static final Account account = new Account();
    static final Object kept = new Object();
    static final ReentrantLock ledger = new ReentrantLock();
    static final ReentrantReadWriteLock table = new ReentrantReadWriteLock();
    static final CountDownLatch never = new CountDownLatch(1);
    static volatile long work;

    static void keep() {
        table.writeLock().lock();
        synchronized (kept) {
            while (true) LockSupport.park();
        }
    }

    static void forward() {
        synchronized (account) {
            while (!ledger.isLocked()) Thread.yield();
            ledger.lock();
        }
    }

    static void backward() {
        ledger.lock();
        synchronized (account) {
            work++;
        }
    }

    static void enter() {
        synchronized (kept) {
            work++;
        }
    }

    static void idle() {
        try {
            never.await();
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static void spin() {
        while (true) work++;
    }

    static Thread start(String name, Runnable task) {
        Thread thread = new Thread(null, task, name, 256 << 10);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void settle(Thread thread) throws InterruptedException {
        while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(1);
    }

    public static void main(String[] arguments) throws Exception {
        settle(start("keeper of a monitor and a lock", Locks::keep));
        Thread first = start("forward", Locks::forward);
        while (!java.util.Arrays.toString(first.getStackTrace()).contains("yield")) Thread.sleep(1);
        settle(start("backward", Locks::backward));
        settle(first);
        settle(start("on monitor", Locks::enter));
        settle(start("on read lock", table.readLock()::lock));
        settle(start("na\u00efve \u540d\u524d \ud83e\uddf5", Locks::idle));
        for (String argument : arguments) {
            if (argument.equals("busy")) start("spinner", Locks::spin);
            else for (int i = Integer.parseInt(argument); i > 0; i--) start("idle " + i, Locks::idle);
        }
        System.gc();
        System.out.println("ready");
        System.in.read();
    }
}

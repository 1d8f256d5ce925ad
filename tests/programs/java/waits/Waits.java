import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that wait for known reasons. Each line of input is a job, answered with a figure. */
public class Waits {
    static final class Account {}

    static final class Order {
        long a, b, c, d, e, f;
    }

    static class Page {
        int render() {
            return 0;
        }
    }

    static class CartPage extends Page {
        @Override
        int render() {
            return 1;
        }
    }

    static class CachedCartPage extends CartPage {}

    static class LatePage extends Page {
        @Override
        int render() {
            return 1;
        }
    }

    interface Job {
        void run() throws Exception;
    }

    static final Account STUCK_ACCOUNT = new Account();
    static final ReentrantLock STUCK_LOCK = new ReentrantLock();
    static final Account ACCOUNT = new Account();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final CountDownLatch NEVER = new CountDownLatch(1);
    static final Page CART = new CachedCartPage();
    static volatile Object sink;

    static Thread start(String name, Job job) {
        Thread thread = new Thread(() -> {
            try {
                job.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void settle(Thread thread) throws Exception {
        while (thread.getState() == Thread.State.RUNNABLE)
            Thread.sleep(1);
    }

    static void idle(int depth) throws Exception {
        if (depth > 0)
            idle(depth - 1);
        NEVER.await();
    }

    static void holdForEver() throws Exception {
        synchronized (STUCK_ACCOUNT) {
            STUCK_LOCK.lock();
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    static void wantStuckMonitor() {
        synchronized (STUCK_ACCOUNT) {
            sink = null;
        }
    }

    static void wantStuckLock() {
        STUCK_LOCK.lock();
    }

    static void takeMonitor() {
        synchronized (ACCOUNT) {
            sink = null;
        }
    }

    static void takeLock() {
        LOCK.lock();
        LOCK.unlock();
    }

    static long time(Job job) throws Exception {
        long start = System.nanoTime();
        job.run();
        return System.nanoTime() - start;
    }

    static long contend(boolean isMonitor) throws Exception {
        CountDownLatch held = new CountDownLatch(1);
        Job hold = () -> {
            held.countDown();
            Thread.sleep(300);
        };
        start("holder-of-a-contended-lock", () -> {
            if (isMonitor) {
                synchronized (ACCOUNT) {
                    hold.run();
                }
            } else {
                LOCK.lock();
                hold.run();
                LOCK.unlock();
            }
            NEVER.await();
        });
        held.await();
        return time(isMonitor ? Waits::takeMonitor : Waits::takeLock);
    }

    static void collect() {
        for (int i = 0; i < 5; i++)
            System.gc();
    }

    static void nap() throws Exception {
        Thread.sleep(200); // the nap's line
    }

    static long napVirtually() throws Exception {
        long[] ns = new long[1];
        Runnable job = () -> {
            try {
                ns[0] = time(Waits::nap);
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, job)).join();
        return ns[0];
    }

    static long napInNamedThread() throws Exception {
        start("http-nio-8080-exec-17", () -> {
            nap();
            NEVER.await();
        });
        Thread.sleep(500);
        return 0;
    }

    static void makeOrders() {
        for (int i = 0; i < 3_000_000; i++)
            sink = new Order();
    }

    static void makeBuffers() {
        for (int i = 0; i < 100_000; i++)
            sink = new byte[4000];
    }

    static long allocate(Job job) throws Exception {
        var threads = (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
        long id = Thread.currentThread().getId();
        long before = threads.getThreadAllocatedBytes(id);
        job.run();
        return threads.getThreadAllocatedBytes(id) - before;
    }

    static long render(Page page, int times) {
        long calls = 0;
        for (int i = 0; i < times; i++)
            calls += page.render();
        return calls;
    }

    static long answer(String job) throws Exception {
        switch (job) {
        case "monitor": return contend(true);
        case "lock": return contend(false);
        case "collect": return time(Waits::collect);
        case "virtual": return napVirtually();
        case "named": return napInNamedThread();
        case "orders": return allocate(Waits::makeOrders);
        case "buffers": return allocate(Waits::makeBuffers);
        case "cart": return render(CART, 30);
        case "late": return render((Page) Class.forName("Waits$LatePage").getDeclaredConstructor().newInstance(), 7);
        default: throw new IllegalArgumentException(job);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 12; i++)
            settle(start("pool-with-a-long-name-" + i, () -> idle(40)));
        settle(start("holder-of-both-\u00e9\u4e16\ud83d\ude00", Waits::holdForEver));
        settle(start("wants-the-monitor-\u00e9", Waits::wantStuckMonitor));
        settle(start("wants-the-reentrant-lock", Waits::wantStuckLock));
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String job; (job = input.readLine()) != null;)
            System.out.println(answer(job));
    }
}

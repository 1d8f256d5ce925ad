import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** A leak, beside a full cache that turns over and a hundred times as much garbage. */
public class Leaky {
    /** 528 bytes with the usual header. Only the leak has any, so a class histogram measures it. */
    public static class Session {
        long a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7;
        long c0, c1, c2, c3, c4, c5, c6, c7, d0, d1, d2, d3, d4, d5, d6, d7;
        long e0, e1, e2, e3, e4, e5, e6, e7, f0, f1, f2, f3, f4, f5, f6, f7;
        long g0, g1, g2, g3, g4, g5, g6, g7, h0, h1, h2, h3, h4, h5, h6, h7;
    }

    static final int STEPS_IN_A_MEGABYTE = 2000;
    static final List<Session> sessions = new ArrayList<>();
    static final byte[][] cache = new byte[STEPS_IN_A_MEGABYTE / 2][];
    static volatile Object garbage;
    static int next;

    static void step(boolean leaks) {
        Session session = leaks ? new Session() : null; // leak session
        byte[] entry = new byte[4000]; // leak cache
        for (int i = 0; i < 50; i++) garbage = new int[250]; // leak garbage
        synchronized (sessions) {
            if (leaks) sessions.add(session);
            cache[next++ % cache.length] = entry;
        }
    }

    /** Leaks so many megabytes, or only makes their garbage, at up to so many a second. */
    public static int run(Integer megabytes, Integer rate, Integer leaks) throws InterruptedException {
        long start = System.nanoTime();
        for (long i = 0; i < (long) megabytes * STEPS_IN_A_MEGABYTE; i++) {
            step(leaks != 0);
            long early = start + i * 1000000000L / STEPS_IN_A_MEGABYTE / rate - System.nanoTime();
            if (early > 5000000) Thread.sleep(early / 1000000);
        }
        return sessions.size();
    }

    /** Turns the cache over, with a new thread for each entry. */
    public static int onNewThreads(Integer steps) throws InterruptedException {
        for (int i = 0; i < steps; i++) {
            Thread thread = new Thread(() -> cache[next++ % cache.length] = new byte[4000]);
            thread.start();
            thread.join();
        }
        return steps;
    }

    /** Needs JDK 21. */
    public static int onVirtualThreads(Integer steps) throws Exception {
        ExecutorService threads =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (int i = 0; i < steps; i++) threads.execute(() -> { Thread.yield(); step(true); });
        threads.shutdown();
        threads.awaitTermination(1, TimeUnit.MINUTES);
        return sessions.size();
    }

    public static String collect() {
        System.gc();
        return "collected";
    }

    public static void main(String[] arguments) throws InterruptedException {
        run(Integer.valueOf(arguments[0]), Integer.valueOf(arguments[1]), 1);
        collect();
        run(1, 2, 0);
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
    }
}

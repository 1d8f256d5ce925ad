import java.util.concurrent.Semaphore;

/** A loop with no safepoint in the two methods that it inlines. One takes three times as long as the other. */
public class Split {
    static final Semaphore rounds = new Semaphore(0);
    static volatile long sink;

    static long light(long x) {
        x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x;
        return x;
    }

    static long heavy(long x) {
        x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x;
        x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x;
        x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x; x *= x;
        return x;
    }

    static long round(long x) {
        for (int i = 0; i < 20_000; i++) x = light(heavy(x));
        return x;
    }

    public static int start() {
        Thread thread = new Thread(() -> {
            for (;; rounds.release()) sink = round(sink | 1);
        });
        thread.setDaemon(true);
        thread.start();
        return 0;
    }

    public static int await(int count) throws InterruptedException {
        rounds.drainPermits();
        for (int i = 0; i < count; i++) rounds.acquire();
        return count;
    }
}

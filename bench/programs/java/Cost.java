import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.IntUnaryOperator;

/** What a call costs, as the median of many short batches of this thread's CPU time. */
public class Cost {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static volatile int sink;
    static long calls;

    static int scale(int x) { return x * 31; }

    static int traced(int x) { return scale(x) ^ scale(x >> 3); }

    static int tracedBatch(int count) {
        int x = 1;
        for (int i = 0; i < count; i++) x = traced(x + i);
        calls += count;
        return x;
    }

    static final String[] PATHS = {"/shop/cart/checkout", "/shop/users/profile", "/shop/search", "/"};

    static int keyed(String path, int x) { return scale(x) ^ path.length(); }

    static int keyedBatch(int count) {
        int x = 1;
        for (int i = 0; i < count; i++) x = keyed(PATHS[i & 3], x + i);
        calls += count;
        return x;
    }

    public static double keyedNs(int count, int milliseconds) {
        return median(Cost::keyedBatch, count, milliseconds);
    }

    /** Fast only if calls are inlined and objects are not allocated. */
    static final class Pair {
        final int left, right;

        Pair(int left, int right) { this.left = left; this.right = right; }

        Pair mix(Pair other) { return new Pair(scale(left) + other.right, right ^ other.left); }
    }

    static int untracedBatch(int count) {
        int x = 1;
        for (int i = 0; i < count; i++) {
            Pair pair = new Pair(x, i).mix(new Pair(i, 5)).mix(new Pair(3, x));
            x = pair.left ^ pair.right;
        }
        return x;
    }

    static double median(IntUnaryOperator batch, int count, int milliseconds) {
        List<Long> times = new ArrayList<>();
        for (long end = System.nanoTime() + milliseconds * 1_000_000L; System.nanoTime() < end; ) {
            long start = CLOCK.getCurrentThreadCpuTime();
            sink = batch.applyAsInt(count);
            times.add(CLOCK.getCurrentThreadCpuTime() - start);
        }
        Collections.sort(times);
        return (double) times.get(times.size() / 2) / count;
    }

    public static double tracedNs(int count, int milliseconds) {
        return median(Cost::tracedBatch, count, milliseconds);
    }

    public static double untracedNs(int count, int milliseconds) {
        return median(Cost::untracedBatch, count, milliseconds);
    }

    public static long takeCalls() {
        long made = calls;
        calls = 0;
        return made;
    }
}

import java.io.DataInputStream;
import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.IntUnaryOperator;

/** Calls methods in each of the ways that HotSpot treats differently, a known number of times. */
public class Calls {
    static volatile int sink;
    static volatile int rareInput = -1;

    public static class Traced {
        static final RuntimeException FAILURE = new RuntimeException();
        final int value;

        Traced(int value) { this.value = value; }
        int getter() { return value; }
        static int tiny(int x) { return x * 31 + 7; }
        static int handled(int x) { return x + 1; }
        static synchronized long locked(long x) { return x + (1L << 40); }
        static double half(double x) { return x * 0.5; }
        static int recursive(int n) { return n == 0 ? 0 : recursive(n - 1) + 1; }
        static int trapping(int x) { return x == rareInput ? String.valueOf(x).length() : x; }
        static void fails(int x) { if (x % 4 == 0) throw FAILURE; }

        /** Throws for half of all numbers: through a call, or by an implicit check. */
        static int passesOn(int x) { fails(x); return 100 / (x % 4 - 1); }

        static int looping(int x) {
            for (int i = 0; i < 200_000; i++) x = x * 31 + i;
            return x;
        }
    }

    static final MethodHandle HANDLE;

    static {
        try {
            HANDLE = MethodHandles.lookup().findStatic(
                    Traced.class, "handled", MethodType.methodType(int.class, int.class));
        } catch (ReflectiveOperationException e) {
            throw new Error(e);
        }
    }

    static int everyKind(int i) {
        try {
            if (Traced.half(i) != i / 2.0 || Traced.locked(i) != i + (1L << 40)
                    || (int) HANDLE.invokeExact(i) != i + 1 || Traced.recursive(2) != 2)
                Runtime.getRuntime().halt(3);
            return Traced.tiny(i) + Traced.trapping(i) + new Traced(i).getter() + Traced.passesOn(i);
        } catch (Throwable expected) {
            return 0;
        }
    }

    public static class Spare { int value() { return 1; } }

    static class Loader extends ClassLoader {
        Class<?> define(String name) throws Exception {
            try (InputStream in = Calls.class.getResourceAsStream(name + ".class")) {
                byte[] bytes = new byte[in.available()];
                new DataInputStream(in).readFully(bytes);
                return defineClass(name, bytes, 0, bytes.length);
            }
        }
    }

    /** Runs the body in many threads, while classes come and go and garbage is collected. */
    static String underChurn(int threads, int each, IntUnaryOperator body) throws Exception {
        List<Thread> all = new ArrayList<>();
        for (int t = 0; t < threads; t++)
            all.add(new Thread(() -> {
                int sum = 0;
                for (int i = 0; i < each; i++) sum += body.applyAsInt(i);
                sink = sum;
            }));
        all.forEach(Thread::start);
        for (Thread thread : all)
            while (thread.isAlive()) {
                new Loader().define("Calls$Spare").getConstructor().newInstance();
                System.gc();
                thread.join(100);
            }
        return "done";
    }

    /** `rare` is an input that C2 has never seen, so that it deoptimises in a traced call. */
    public static String mixed(int threads, int each, int rare) throws Exception {
        rareInput = rare;
        for (int i = 0; i < 10; i++) sink = Traced.looping(i);
        return underChurn(threads, each, Calls::everyKind);
    }

    public static String small(int threads, int each, int rare) throws Exception {
        rareInput = rare;
        return underChurn(threads, each, i -> Traced.tiny(i) + Traced.trapping(i));
    }

    /** The only way to the handler is out of an inlined method, and the handler needs locals. */
    public static long catching(int count) {
        long caught = 0;
        for (int i = 0; i < count; i++)
            try { Traced.fails(i); } catch (RuntimeException expected) { caught += i; }
        return caught;
    }

    static void endless() { sink++; endless(); }

    public static int overflow() {
        sink = 0;
        try { endless(); } catch (StackOverflowError expected) { }
        return sink;
    }

    static void pause(int milliseconds) {
        try { Thread.sleep(milliseconds); } catch (InterruptedException e) { throw new Error(e); }
    }

    static void writeByte() {
        try (java.io.OutputStream out = new java.io.FileOutputStream("/dev/null")) {
            out.write(1);
        } catch (java.io.IOException e) {
            throw new Error(e);
        }
    }

    static void parking() { pause(1); writeByte(); }

    /** Each thread writes once inside parking(), after it may have moved, and once outside. */
    public static String virtual(int threads, int each) throws Exception {
        ExecutorService pool = (ExecutorService)
                Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (int t = 0; t < threads; t++)
            pool.execute(() -> {
                for (int i = 0; i < each; i++) { parking(); pause(1); writeByte(); }
            });
        pool.shutdown();
        while (!pool.awaitTermination(50, TimeUnit.MILLISECONDS)) System.gc();
        return "done";
    }

    public static String sleeps(int count, int milliseconds) {
        for (int i = 0; i < count; i++) pause(milliseconds);
        return "done";
    }

    public static int intrinsic(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) sum += Long.reverseBytes(i) > 0 ? 1 : 0;
        return sum;
    }

    /** For `sonde -c`. */
    public static void main(String[] arguments) throws Exception {
        mixed(2, Integer.parseInt(arguments[0]), -1);
    }
}

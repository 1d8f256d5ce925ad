import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;

/** Calls with values of every kind, and its own sums of them. It keeps the collector busy. */
public class Checksums {
    enum Size {
        SMALL,
        LARGE {};
        final String name = "not the constant's";
    }

    static class Customer {
        static int unrelated;
        final String name;
        java.util.List<String> generic;
        final int constant = 3;
        Size size;

        Customer(String name, Size size) {
            this.name = name;
            this.size = size;
        }
    }

    static class Order {
        Object customer;
        long total;
        Integer boxed;
        int[] items;
    }

    /** Has the same fields at other offsets. */
    static class Gift {
        long padding;
        int[] items;
        long total;
        Integer boxed;
        Object wrapping;
        Object customer;
    }

    static final String[] NAMES = {"ann", "", "a name that is longer than two words", "caf\u00e9", "\u20ac\ud83d\ude00"};
    static final Map<String, LongAdder> sums = new ConcurrentHashMap<>();
    static volatile Object garbage;

    static {
        System.load(System.getProperty("natives"));
    }

    long id;

    Checksums(long id, String name) {
        this.id = id + name.length();
    }

    /** Some are never used, and some are passed on the stack. */
    long primitives(byte a, short b, char c, int d, long e, boolean f, int g, long h, float i, double j) {
        return id + d + h;
    }

    static double reals(double a, float b, double c, double d, double e, double f, double g, double h, float i, double j) {
        return a + j;
    }

    static synchronized String name(Object order, int number) {
        if (number % 64 == 0) throw new IllegalStateException(NAMES[number / 64 % NAMES.length]);
        return number % 7 == 0 ? null : NAMES[number % NAMES.length];
    }

    /** Returns `text`, or throws. */
    native String echo(int fails, String text, long b, long c, long d, double e, Object last);

    static void add(String name, long amount) {
        sums.computeIfAbsent(name, key -> new LongAdder()).add(amount);
    }

    static void step(int n) {
        String text = new String(NAMES[n % NAMES.length].toCharArray());
        Checksums values = new Checksums(n, text);
        add("new " + text, n);

        long e = n * 0x9e3779b97f4a7c15L;
        long result = values.primitives((byte) n, (short) (n * 31), (char) -n, -n, e, n % 3 == 0, n ^ 5, -e, n % 1000 + 0.5f, -n - 0.25);
        add("primitives", values.id + (byte) n + 3L * (short) (n * 31) + 5L * (char) -n - 7L * n + 11 * e + (n % 3 == 0 ? 13 : 0)
                + 17L * (n ^ 5) - 19 * e + 23L * (n % 1000) - 29L * n);
        add("result", result);
        add("reals " + (n % 4 + 0.1f) + " " + (n % 3 + 0.3), 1);
        add("real result", (long) reals(n, 0, 0, 0, 0, 0, 0, 0, n % 4 + 0.1f, n % 3 + 0.3));

        Customer customer = new Customer(text, Size.values()[n % 2]);
        Object argument;
        if (n % 5 < 3) {
            Order order = new Order();
            order.customer = customer;
            order.total = e;
            order.boxed = n;
            order.items = new int[] {0, -n};
            argument = order;
        } else {
            Gift gift = new Gift();
            gift.customer = customer;
            gift.total = e;
            gift.boxed = n;
            gift.items = new int[] {0, -n};
            argument = gift;
        }
        add("order " + argument.getClass().getName() + " " + text + " " + customer.size, e + 3L * n - 5L * n + 2);
        try {
            add("name " + name(argument, n), 1);
        } catch (IllegalStateException thrown) {
            add("name ", 1);
            add("thrown " + thrown, 1);
        }
        customer.size = null;

        add("echo " + text + " " + text, values.id + e + n);
        try {
            add("echoed " + values.echo(n % 32 == 0 ? 1 : 0, text, 0, 0, e, n, customer), 1);
        } catch (IllegalStateException thrown) {
            add("echoed ", 1);
            add("thrown " + thrown, 1);
        }
        garbage = new byte[4000];
    }

    /** Each step makes five calls. */
    public static String run(int steps, int threadCount) throws InterruptedException {
        Thread[] threads = new Thread[threadCount];
        sums.clear();
        for (int i = 0; i < threadCount; i++) {
            int first = i;
            threads[i] = new Thread(() -> {
                for (int n = first; n < steps; n += threadCount) step(n);
            });
            threads[i].start();
        }
        for (Thread thread : threads) thread.join();
        StringBuilder out = new StringBuilder();
        for (Map.Entry<String, LongAdder> sum : new TreeMap<>(sums).entrySet())
            out.append(sum.getKey()).append('=').append(sum.getValue()).append(';');
        return java.util.Base64.getEncoder().encodeToString(out.toString().getBytes(java.nio.charset.StandardCharsets.UTF_8));
    }

    static void odd(Order order, double real, WeakReference<String> weak, String text) {}

    public static String oddities() {
        odd(new Order(), 0.1 + 0.2, new WeakReference<>("x"), "a\0b" + new String(new char[300]).replace('\0', '\u00e9'));
        return "done";
    }
}

import java.io.InputStream;
import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Objects that are held in every way, for Driver. Each way has a class of its own. */
public class Held {
    static final int EACH = 1000;

    static class Account { final byte[] avatar = new byte[96]; }
    static class Session extends Account { long seen; List<Map<String, String>> notes; byte[] payload = new byte[192]; }
    static class Registry { static final Map<Integer, Session> sessions = new HashMap<>(); }
    static class Link { Link next; }
    static class OnlyWeak { }
    static class OnlySoft { }
    static class OnlyPhantom { }
    static class AlsoWeak { }
    static class InThreadLocal { }
    static class InLocal { }
    static class InVirtualThread { }
    static class Finalizable { @Override protected void finalize() { for (;;) LockSupport.park(); } }
    public static class Plugin { public static byte[] state; }
    public static class Library { public static byte[] state; }

    /** It has no field for the loader that it took a class from, so only the JVM keeps that one. */
    static class Borrower extends ClassLoader {
        @Override protected Class<?> loadClass(String name, boolean resolves) {
            try {
                return new PluginLoader().load(name, 30_000);
            } catch (Exception e) {
                throw new Error(e);
            }
        }
    }

    static class PluginLoader extends ClassLoader {
        Class<?> load(int stateBytes) throws Exception { return load("Held$Plugin", stateBytes); }

        Class<?> load(String name, int stateBytes) throws Exception {
            byte[] code = new byte[4096];
            try (InputStream in = Held.class.getResourceAsStream(name + ".class")) {
                Class<?> plugin = defineClass(name, code, 0, in.read(code));
                plugin.getField("state").set(null, new byte[stateBytes]);
                return plugin;
            }
        }
    }

    static final ThreadLocal<Object> context = new ThreadLocal<>();
    static final List<Object> references = new ArrayList<>();
    static Object[][] further;
    static Link chain;
    static Object plugin, forgotten;
    static final ClassLoader borrower = new Borrower();
    static volatile Object garbage;
    static volatile long rounds;

    static Object[] many(java.util.function.Supplier<Object> maker) {
        Object[] all = new Object[EACH];
        Arrays.setAll(all, i -> maker.get());
        return all;
    }

    static void hold(java.util.function.Supplier<Object> maker, CountDownLatch started) {
        Object[] local = many(maker);
        Object one = local[0]; // as a stale word would, this leads past the array
        started.countDown();
        while (local[0] == one) LockSupport.park();
    }

    static void start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static int sessions(int count) {
        for (int i = 0; i < count; i++) {
            Registry.sessions.put(1000 + Registry.sessions.size(), new Session());
            garbage = new byte[256]; // so that their pages are worth compacting
        }
        return Registry.sessions.size();
    }

    /** As many objects in all, in an order that has nothing to do with their addresses. */
    public static int shuffled(int objects) {
        Link[] links = new Link[objects];
        Arrays.setAll(links, i -> new Link());
        Collections.shuffle(Arrays.asList(links), new Random(1));
        for (int i = objects / 4; i < objects; i++) links[i - objects / 4].next = links[i];
        plugin = Arrays.copyOf(links, objects / 4);
        return objects;
    }

    static void plantReferences() {
        further = new Object[][] {many(AlsoWeak::new)};
        for (Object each : further[0]) references.add(new WeakReference<>(each));
        references.add(new WeakReference<>(many(OnlyWeak::new)));
        references.add(new SoftReference<>(many(OnlySoft::new)));
        references.add(new PhantomReference<>(many(OnlyPhantom::new), new ReferenceQueue<>()));
    }

    static void plantInThreads() throws Exception {
        CountDownLatch started = new CountDownLatch(4);
        for (int i = 1; i <= 2; i++)
            start("worker-" + i, () -> {
                context.set(many(InThreadLocal::new));
                hold(Object::new, started);
            });
        start("holder\033", () -> hold(InLocal::new, started));
        try {
            Runnable work = () -> hold(InVirtualThread::new, started);
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
        } catch (NoSuchMethodException e) {
            started.countDown();
        }
        started.await();
    }

    /** On a thread that ends, so that no stack keeps a stale word for any of it. */
    public static String plant() throws Exception {
        Thread planter = new Thread(() -> {
            try {
                plantInThreads();
                for (Map.Entry<Integer, Session> entry : Registry.sessions.entrySet())
                    entry.getValue().notes = new ArrayList<>(Collections.singleton(new HashMap<>()));
                for (int i = 0; i < EACH; i++) {
                    Link link = new Link();
                    link.next = chain;
                    chain = link;
                }
                many(Finalizable::new);
                forgotten = new PluginLoader().load(50_000).getConstructor().newInstance();
                new PluginLoader().load(700_000);
                plugin = new PluginLoader().load(100_000).getConstructor().newInstance();
                Class.forName("Held$Library", false, borrower);
                plantReferences();
            } catch (Exception e) {
                throw new Error(e);
            }
        });
        planter.start();
        planter.join();
        return "planted";
    }

    /** Keeps the collector moving the sessions, which stay the same in number and size. */
    public static String churn(int restMicros) throws Exception {
        start("churn", () -> {
            for (;; rounds++) {
                for (Map.Entry<Integer, Session> entry : Registry.sessions.entrySet()) {
                    if ((entry.getKey() + rounds) % 4 != 0) continue;
                    Session fresh = new Session();
                    fresh.notes = entry.getValue().notes;
                    entry.setValue(fresh);
                }
                System.gc();
                LockSupport.parkNanos(1000L * restMicros);
            }
        });
        while (rounds < 2) Thread.sleep(1);
        return "churning";
    }

    public static long rounds() { return rounds; }
}

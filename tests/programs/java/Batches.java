import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Work for tests/runtime/test_batches.py, like that of php/batches.php. Each gives its calls of step. */
public class Batches {
    static final ReentrantLock turn = new ReentrantLock(true);
    static final File root = new File("/");
    static int steps;

    static int step(int number) {
        steps++;
        if (number % 7 == 0) rare(number);
        if (number % 11 == 0) root.canExecute();
        if (number % 13 == 0) throw new IllegalStateException();
        return number;
    }

    static int rare(int number) {
        return number;
    }

    /** Gives way to others in the middle. */
    static void outer(Random chance) {
        for (int i = chance.nextInt(5); i >= 0; i--) {
            for (int j = chance.nextInt(100); j > 0; j--) {
                try {
                    step(chance.nextInt(1000));
                } catch (IllegalStateException expected) {
                }
            }
            turn.unlock();
            LockSupport.parkNanos(50_000); // after which any carrier may take a virtual thread
            turn.lock();
        }
    }

    static Runnable task(int seed) {
        return () -> {
            turn.lock();
            outer(new Random(seed));
            turn.unlock();
        };
    }

    public static int alone(int seed, int tasks) {
        steps = 0;
        for (int i = 0; i < tasks; i++) task(seed + i).run();
        return steps;
    }

    public static int apart(int seed, int tasks) throws InterruptedException {
        List<Thread> threads = new ArrayList<>();
        steps = 0;
        for (int i = 0; i < tasks; i++) threads.add(new Thread(task(seed + i)));
        turn.lock();
        for (Thread thread : threads) thread.start();
        turn.unlock();
        for (Thread thread : threads) thread.join();
        return steps;
    }

    public static int logical(int seed, int tasks) throws Exception {
        ExecutorService threads =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        steps = 0;
        turn.lock();
        for (int i = 0; i < tasks; i++) threads.execute(task(seed + i));
        turn.unlock();
        ((AutoCloseable) threads).close();
        return steps;
    }
}

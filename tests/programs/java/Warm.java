import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.function.IntUnaryOperator;

/** Methods that leave no trace where the JIT inlines them, and one that has nothing to do with them. */
public class Warm {
    interface Step { int next(int x); }

    static final class Doubling implements Step {
        public int next(int x) { return overriding(x); }
    }

    static final Step STEP = new Doubling();
    static final MethodHandle HANDLE = find("handled");
    static final IntUnaryOperator PROXY = MethodHandleProxies.asInterfaceInstance(IntUnaryOperator.class, find("proxied"));
    static MethodHandle variable = find("looked");

    static MethodHandle find(String name) {
        try {
            return MethodHandles.lookup().findStatic(Warm.class, name, MethodType.methodType(int.class, int.class));
        } catch (ReflectiveOperationException e) {
            throw new Error(e);
        }
    }

    static int deep(int x) { return x ^ 5; }
    static int second(int x) { return deep(x) + 1; }
    static int first(int x) { return second(x) + 1; }
    static int overriding(int x) { return x * 2; }
    static int handled(int x) { return x + 3; }
    static int proxied(int x) { return x + 4; }
    static int looked(int x) { return x + 5; }
    static int throughHandle(int x) throws Throwable { return (int) HANDLE.invokeExact(x); }

    static int byCalls(int x) { return first(x); }
    static int byInterface(int x) { return STEP.next(x); }
    static int byHandle(int x) throws Throwable { return throughHandle(x); }
    static int byVariable(int x) throws Throwable { return (int) variable.invokeExact(x); }
    static int unrelated(int x) { return x * x + 11; }

    public static int run(int count) throws Throwable {
        int sum = 0;
        for (int i = 0; i < count; i++)
            sum += byCalls(i) + byInterface(i) + byHandle(i) + byVariable(i) + PROXY.applyAsInt(i) + unrelated(i);
        return sum;
    }
}

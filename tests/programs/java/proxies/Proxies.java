import java.lang.reflect.Proxy;
import java.util.concurrent.Callable;
import net.bytebuddy.ByteBuddy;
import net.bytebuddy.dynamic.loading.ClassLoadingStrategy;
import net.bytebuddy.implementation.MethodDelegation;
import net.bytebuddy.implementation.bind.annotation.RuntimeType;
import net.bytebuddy.implementation.bind.annotation.SuperCall;
import net.bytebuddy.matcher.ElementMatchers;

/** The two kinds of proxy that frameworks put around a service. Each use makes new classes, in a new loader. */
public class Proxies {
    public interface Priced {
        default int price(int item) { return item; }
    }

    public static class Shop {
        public int order(int item) { return item + 1; }
    }

    public static class Advice {
        @RuntimeType
        public static Object around(@SuperCall Callable<?> original) throws Exception { return original.call(); }
    }

    static final java.util.List<Priced> prices = new java.util.ArrayList<>();
    static final java.util.List<Shop> shops = new java.util.ArrayList<>();

    public static int add() throws Exception {
        ClassLoader loader = new ClassLoader(Proxies.class.getClassLoader()) {};
        prices.add((Priced) Proxy.newProxyInstance(loader, new Class<?>[] {Priced.class}, (proxy, method, values) -> 2));
        shops.add(new ByteBuddy().subclass(Shop.class)
                .method(ElementMatchers.named("order")).intercept(MethodDelegation.to(Advice.class))
                .make().load(loader, ClassLoadingStrategy.Default.WRAPPER).getLoaded()
                .getConstructor().newInstance());
        return shops.size();
    }

    public static int run(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) {
            for (Priced priced : prices) sum += priced.price(1);
            for (Shop shop : shops) sum += shop.order(1);
        }
        return sum;
    }
}

import java.io.BufferedReader;
import java.io.InputStreamReader;

/** For each line of input, 200 sales, of which two are slow. With an argument, in virtual threads. */
public class Till {
    static class Order {
        String name;
    }

    static void fetch(int ms) throws InterruptedException {
        if (ms > 0) {
            Thread.sleep(ms);
        }
    }

    static int sell(Order order, int number, float price) throws InterruptedException {
        order.name = "sold";
        if (number % 100 == 50) {
            Thread.sleep(40);
        }
        fetch(number % 100 == 50 ? 110 : number % 10 == 9 ? 1 : 0);
        if (number % 50 == 0 && number >= 100) {
            throw new IllegalStateException();
        }
        return number + 1;
    }

    static void sellAll() {
        for (int number = 0; number < 200; number++) {
            Order order = new Order();
            order.name = "order" + number;
            try {
                sell(order, number, 0.1f);
            } catch (IllegalStateException | InterruptedException planted) {
                continue;
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (System.out.println("ready"); input.readLine() != null; System.out.println("ready")) {
            if (arguments.length == 0) {
                sellAll();
            } else {
                ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class)
                        .invoke(null, (Runnable) Till::sellAll)).join();
            }
        }
    }
}

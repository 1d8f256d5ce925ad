/** Calls into libjvm once a millisecond. */
public class Sleeper {
    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("ready");
        while (true) Thread.sleep(1);
    }
}

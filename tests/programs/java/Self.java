import java.lang.management.ManagementFactory;

/** What a program can see of its own JVM. */
public class Self {
    public static String options() { return ManagementFactory.getRuntimeMXBean().getInputArguments().toString(); }

    public static int threads() { return Thread.activeCount(); }

    public static void exit(int status) { System.exit(status); }

    public static void main(String[] arguments) { System.out.println(options()); }
}

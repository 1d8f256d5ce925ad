package fleet;

/** Calls handle() as often as each line says. */
public class Service {
    static int handle(int number) {
        return number + 1;
    }

    public static void main(String[] words) throws Exception {
        var lines = new java.io.BufferedReader(new java.io.InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = lines.readLine()) != null; System.out.println()) {
            for (int i = Integer.parseInt(line.split(" ")[0]); i > 0; i--) {
                handle(i);
            }
        }
    }
}

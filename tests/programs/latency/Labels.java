import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Makes a slow call with each line of input. Its holder is of two classes in turn. */
public class Labels {
    static class Bare {
        String text;
    }

    static class Padding {
        long first = -1, second = -1;
    }

    static class Padded extends Padding {
        String text;
    }

    static void print(String text, Object holder) throws InterruptedException {
        Thread.sleep(2);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        Bare bare = new Bare();
        Padded padded = new Padded();
        System.out.println("ready");
        for (int count = 0; ; count++) {
            String line = input.readLine();
            if (line == null) {
                return;
            }
            String text = bare.text = padded.text = line.equals("null") ? null : line;
            print(text, count % 2 == 0 ? bare : padded);
            System.out.println("ready");
        }
    }
}

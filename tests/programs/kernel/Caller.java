import java.net.Socket;
import java.nio.ByteBuffer;

/** After a line of input, opens a connection and touches fresh memory. */
public class Caller {
    static void dial(int port) throws Exception {
        new Socket("127.0.0.1", port).close();
    }

    static Object fill() {
        return ByteBuffer.allocateDirect(40 << 20);
    }

    public static void main(String[] words) throws Exception {
        System.out.println("ready");
        System.in.read();
        dial(Integer.parseInt(words[0]));
        fill();
        System.out.println("done");
        System.in.read();
    }
}

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Two lines keep direct buffers, which come from malloc through the same native frames. */
public class Buffers {
    static final List<ByteBuffer> kept = new ArrayList<>();

    static void small() {
        kept.add(ByteBuffer.allocateDirect(1000)); // leak small
    }

    static void large() {
        kept.add(ByteBuffer.allocateDirect(3000)); // leak large
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < 6000; i++) {
            small();
            large();
        }
        System.out.println("done");
        System.in.read();
    }
}

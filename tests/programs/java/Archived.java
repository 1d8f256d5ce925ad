import java.util.BitSet;
import java.util.Vector;

/** Calls methods of classes that the JDK puts in its shared archive. */
public class Archived {
    public static int run(int count) {
        Vector<String> words = new Vector<>();
        BitSet bits = new BitSet();
        words.add("word");
        for (int i = 0; i < count; i++) bits.flip(words.firstElement().length());
        return bits.cardinality();
    }
}

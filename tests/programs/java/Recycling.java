import java.lang.reflect.Array;
import java.nio.file.Files;
import java.nio.file.Path;

/** Has an array class take the memory of an unloaded class, with no class linked in between. */
public class Recycling extends ClassLoader {
    public static class Filler { }
    public static class Box { long content = 7; }

    static void take(Object object) { }

    Class<?> define(byte[] code) { return defineClass(null, code, 0, code.length); }

    static void runOnce(byte[] filler, byte[] box) throws Exception {
        Recycling loader = new Recycling();
        Class<?> element = loader.define(filler);
        if (box != null) take(loader.define(box).getConstructor().newInstance());
        for (int dimensions = 1; box == null && dimensions <= 4; dimensions++) {
            Object array = Array.newInstance(element, 0);
            take(array);
            element = array.getClass();
        }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] filler = Files.readAllBytes(Path.of(arguments[0], "Recycling$Filler.class"));
        byte[] box = Files.readAllBytes(Path.of(arguments[0], "Recycling$Box.class"));
        for (int i = 0; i < 12; i++) {
            runOnce(filler, i % 2 == 0 ? box : null);
            System.gc();
        }
    }
}

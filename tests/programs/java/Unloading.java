import java.io.File;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** Defines Gone10, Gone11 and so on, each of which takes the memory of the one before, at a byte of input. */
public class Unloading extends ClassLoader {
    public static void main(String[] arguments) throws Exception {
        byte[] model = Files.readAllBytes(Path.of(arguments[0], "Gone00.class"));
        for (int i = 10; i < 22; i++) {
            runOnce("Gone" + i, new String(model, StandardCharsets.ISO_8859_1));
            System.gc();
        }
    }

    static void runOnce(String name, String model) throws Exception {
        byte[] bytes = model.replace("Gone00", name).getBytes(StandardCharsets.ISO_8859_1);
        Method method = new Unloading().defineClass(name, bytes, 0, bytes.length).getMethod("look");
        method.setAccessible(true);
        method.invoke(null);
        System.in.read();
    }
}

class Gone00 {
    public static void look() {
        new File("/absent/Gone00").exists();
    }
}

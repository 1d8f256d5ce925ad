import javax.tools.ToolProvider;

/** A service with deep and varied stacks: compiles a file again and again. */
public class Compiler {
    public static void main(String[] arguments) throws Exception {
        while (true) {
            ToolProvider.getSystemJavaCompiler().run(null, null, null, "-d", "compiled", arguments[0]);
            Thread.sleep(500);
        }
    }
}

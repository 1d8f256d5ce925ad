import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/** `Serve PORT JOB ARGUMENT...` does the job for each client that sends a byte, and sends the result. */
public class Serve {
    static List<Path> filesUnder(Path folder) throws Exception {
        try (Stream<Path> paths = Files.walk(folder)) {
            return paths.filter(Files::isRegularFile).sorted().collect(Collectors.toList());
        }
    }

    /** Compiles a module of the JDK, and gives the number and the digest of its class files. */
    static String javac(Path module) throws Exception {
        List<String> words = new ArrayList<>(Arrays.asList("-g", "-nowarn", "-proc:none", "-XDignore.symbol.file", "-d", "out"));
        Files.createDirectories(Paths.get("out"));
        if (!System.getProperty("java.version").startsWith("1.8"))
            words.addAll(Arrays.asList("--patch-module", module.getFileName() + "=" + module,
                    "--add-exports", "java.base/jdk.internal.misc=" + module.getFileName()));
        for (Path source : filesUnder(module)) words.add(source.toString());
        if (ToolProvider.getSystemJavaCompiler().run(null, null, null, words.toArray(new String[0])) != 0)
            throw new Error("javac failed");
        MessageDigest digest = MessageDigest.getInstance("SHA-256");
        List<Path> outputs = filesUnder(Paths.get("out"));
        for (Path output : outputs) {
            digest.update(Files.readAllBytes(output));
            Files.delete(output);
        }
        return outputs.size() + " " + Base64.getEncoder().encodeToString(digest.digest());
    }

    /** H2 reports a broken constraint or a bad statement by an exception from deep within. */
    static String h2() throws Exception {
        List<String> statements = new ArrayList<>(Arrays.asList(
                "CREATE TABLE item(id INT PRIMARY KEY, name VARCHAR UNIQUE, price DECIMAL(9, 2) CHECK price > 0)",
                "CREATE TABLE sale(item INT REFERENCES item, amount INT)"));
        for (int i = 0; i < 60; i++) {
            statements.add("INSERT INTO item VALUES(" + i % 47 + ", 'n" + i * 7 % 53 + "', " + i % 9 + ".0)");
            statements.add("INSERT INTO sale SELECT " + i + ", 100 / MOD(x + " + i + ", 31) FROM SYSTEM_RANGE(1, 8)");
            statements.add(i % 7 == 0 ? "ROLLBACK" : i % 5 == 0 ? "SELECT FROM WHERE" : "COMMIT");
        }
        statements.add("UPDATE sale SET amount = amount * 3 WHERE item IN (SELECT id FROM item WHERE name LIKE 'n1%')");
        statements.add("SELECT name, SUM(amount * price), RANK() OVER (ORDER BY COUNT(*), name)"
                + " FROM item JOIN sale ON id = item GROUP BY name ORDER BY name");
        StringBuilder result = new StringBuilder();
        try (Connection database = DriverManager.getConnection("jdbc:h2:mem:;AUTOCOMMIT=OFF");
                Statement statement = database.createStatement()) {
            for (String text : statements)
                try {
                    if (!statement.execute(text)) result.append(statement.getUpdateCount()).append(' ');
                    else
                        for (ResultSet rows = statement.getResultSet(); rows.next(); )
                            for (int column = 1; column <= 3; column++) result.append(rows.getString(column)).append(' ');
                } catch (SQLException refusal) {
                    result.append('E').append(refusal.getErrorCode()).append(' ');
                }
        }
        return result.toString();
    }

    static String generated(String[] names) throws Exception {
        List<Object> sums = new ArrayList<>();
        for (String name : names) sums.add(Class.forName(name).getMethod("run", int.class, int.class).invoke(null, 500, 5));
        return sums.toString();
    }

    public static void main(String[] words) throws Exception {
        ServerSocket server = new ServerSocket(Integer.parseInt(words[0]), 8, InetAddress.getLoopbackAddress());
        while (true)
            try (Socket client = server.accept(); OutputStream out = client.getOutputStream()) {
                if (client.getInputStream().read() < 0) continue;
                String job = words[1];
                String result = job.equals("javac") ? javac(Paths.get(words[2]))
                        : job.equals("h2") ? h2() : generated(words[2].split(","));
                out.write(result.getBytes());
            }
    }
}

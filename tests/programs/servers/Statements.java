import java.sql.*;
import java.util.Scanner;

/** Runs a statement in each way that JDBC has, for each line of input. */
public class Statements {
    public static void main(String[] arguments) throws SQLException {
        Connection connection = DriverManager.getConnection(arguments[0]);
        Statement plain = connection.createStatement();
        plain.execute("create temporary table t (n int)");
        PreparedStatement find = connection.prepareStatement("select n from t where n = ?");
        PreparedStatement add = connection.prepareStatement("insert into t values (?)");
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
            find.setInt(1, 7);
            find.executeQuery().close();
            find.execute();
            add.setInt(1, 7);
            add.executeUpdate();
            add.executeLargeUpdate();
            add.addBatch();
            add.addBatch();
            add.executeBatch();
            plain.addBatch("delete from t");
            plain.executeBatch();
            plain.executeUpdate("delete from t where n = 8");
            System.out.println("done");
        }
    }
}

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Refreshes a copy with LOAD, so no row passes through this program. Its one argument is the gateway's JDBC URL. */
final class Loader {
    private Loader() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
             Statement statement = connection.createStatement()) {
            // A load that runs out of time leaves the copy as it was.
            statement.setQueryTimeout(3600);
            statement.execute("DECLARE fresh CURSOR FOR SELECT * FROM sales.orders");
            ResultSet counts = statement.executeQuery("LOAD FROM fresh OF CURSOR REPLACE INTO order_copy");
            counts.next();
            System.out.printf("read %d, loaded %d, deleted %d%n",
                counts.getLong("rows_read"), counts.getLong("rows_loaded"), counts.getLong("rows_deleted"));
        }
    }
}

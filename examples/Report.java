import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

/** Reads a join of PostgreSQL and SQLite through pgJDBC. Its one argument is the gateway's JDBC URL. */
final class Report {
    private static final String QUERY = """
        SELECT t.title, sum(o.quantity) AS sold
        FROM sales.orders o JOIN tracks t ON t.id = o.track_id
        WHERE t.price >= ?
        GROUP BY t.title ORDER BY sold DESC""";

    private Report() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
             PreparedStatement statement = connection.prepareStatement(QUERY)) {
            // With both of these, the driver reads the result in pages.
            connection.setAutoCommit(false);
            statement.setFetchSize(1000);
            // A timeout stops the query at both sources.
            statement.setQueryTimeout(30);
            statement.setBigDecimal(1, new BigDecimal("0.50"));
            ResultSet rows = statement.executeQuery();
            while (rows.next()) {
                System.out.println(rows.getString("title") + " " + rows.getLong("sold"));
            }
        }
    }
}

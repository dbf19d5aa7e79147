import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/**
 * Refreshes a copy in one transaction, a page at a time, as a program would that works on each row. Its one argument is
 * the gateway's JDBC URL.
 */
final class PagedLoader {
    /** Small, to suit the example's table. A thousand is more usual. */
    private static final int PAGE = 2;

    private PagedLoader() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
             Statement statement = connection.createStatement();
             PreparedStatement insert = connection.prepareStatement("INSERT INTO order_copy VALUES (?, ?, ?, ?)")) {
            // The first FETCH waits for the orders that are being entered. All pages then come from one snapshot.
            statement.execute("SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO 'W' FOR SERVER erp");
            connection.setAutoCommit(false);
            statement.execute("DECLARE fresh CURSOR FOR SELECT id, track_id, quantity, placed FROM sales.orders");
            statement.executeUpdate("DELETE FROM order_copy");
            int copied = 0;
            for (int rows = copyPage(statement, insert); rows > 0; rows = copyPage(statement, insert)) {
                copied += rows;
                System.out.println(copied + " rows");
            }
            connection.commit();
        }
    }

    private static int copyPage(Statement statement, PreparedStatement insert) throws SQLException {
        ResultSet page = statement.executeQuery("FETCH " + PAGE + " FROM fresh");
        while (page.next()) {
            for (int column = 1; column <= page.getMetaData().getColumnCount(); column++) {
                insert.setObject(column, page.getObject(column));
            }
            insert.addBatch();
        }
        return insert.executeBatch().length;
    }
}

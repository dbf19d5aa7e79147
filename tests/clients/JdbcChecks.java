import java.math.BigDecimal;
import java.sql.BatchUpdateException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.sql.Timestamp;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;

/** Drives the gateway through pgJDBC. The schemas pg and lite hold tests/cases/library.sql. */
final class JdbcChecks {
    private JdbcChecks() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            same(connection.isValid(10), true);
            same(connection.getTransactionIsolation(), Connection.TRANSACTION_READ_COMMITTED);
            connection.setSchema("pg");
            same(connection.getSchema(), "pg");
            for (String books : new String[] {"pg.books", "lite.books"}) {
                parameters(connection, books);
                pages(connection, books);
            }
            timeout(connection);
            cancel(connection, arguments[0]);
            lookedUpTypes(connection);
            updatable(connection);
            load(connection);
            batches(connection, "pg.loans", 2000);
            batches(connection, "lite.loans", 300);
            passthru(connection);
        }
        System.out.println("all held");
    }

    /** From its sixth run on, the driver prepares the statement at the server and reads binary values. */
    private static void parameters(Connection connection, String books) throws SQLException {
        String sql = "SELECT b.title, b.price, b.published, l.taken, l.fee / 8 FROM loans l JOIN " + books
            + " b ON b.id = l.book_id WHERE l.id = ? AND b.title <> ? AND b.price > ? AND l.taken < ? AND b.published > ?";
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int run = 0; run < 8; run++) {
                statement.setInt(1, 12);
                statement.setString(2, "it's");
                statement.setBigDecimal(3, new BigDecimal("0.5"));
                statement.setTimestamp(4, Timestamp.valueOf("2030-01-01 00:00:00"));
                statement.setObject(5, LocalDate.of(2000, 1, 1));
                ResultSet row = statement.executeQuery();
                same(row.next(), true);
                same(row.getString(1), "\u00d8rn");
                same(row.getBigDecimal(2), new BigDecimal("999999.99"));
                same(row.getObject(3, LocalDate.class), LocalDate.of(2024, 1, 31));
                same(row.getTimestamp(4), Timestamp.valueOf("2023-11-05 01:30:59.25"));
                same(row.getBigDecimal(5), new BigDecimal("0.04687500000000000000"));
                same(row.getMetaData().getScale(2), 2);
            }
        }
    }

    private static void pages(Connection connection, String books) throws SQLException {
        connection.setAutoCommit(false);
        try (Statement statement = connection.createStatement()) {
            statement.setFetchSize(7);
            ResultSet rows = statement.executeQuery("SELECT l.id FROM loans l, " + books);
            int count = 0;
            while (rows.next()) {
                count++;
            }
            same(count, 480);
        }
        connection.commit();
        connection.setAutoCommit(true);
    }

    private static void timeout(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.setQueryTimeout(1);
            same(failure(statement), "57014");
        }
    }

    private static void cancel(Connection connection, String url) throws SQLException {
        try (Statement statement = connection.createStatement();
            Connection other = DriverManager.getConnection(url);
            Statement watcher = other.createStatement()) {
            CompletableFuture<String> state = CompletableFuture.supplyAsync(() -> failure(statement));
            while (!watcher.executeQuery("SELECT FROM syscat.remote_queries WHERE remote_state = 'active'").next()) {
                same(state.isDone(), false);
            }
            statement.cancel();
            same(state.join(), "57014");
        }
    }

    private static String failure(Statement statement) {
        try {
            statement.executeQuery("SELECT * FROM asleep");
            return "no error";
        } catch (SQLException error) {
            return error.getSQLState();
        }
    }

    /** The driver asks the system catalogs about these. */
    private static void lookedUpTypes(Connection connection) throws SQLException {
        String sql = "SELECT jsonb_build_object('n', id), ARRAY[name], '1 day'::interval FROM authors WHERE id = ANY (?)";
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            statement.setArray(1, connection.createArrayOf("int4", new Integer[] {4, 77}));
            ResultSet row = statement.executeQuery();
            same(row.next(), true);
            same(row.getObject(1).toString(), "{\"n\": 4}");
            same(((Object[]) row.getArray(2).getArray())[0], "Douglas");
            same(row.getMetaData().getColumnTypeName(3), "interval");
        }
    }

    /** The driver finds the table, its key and NOT NULL by each column's origin. */
    private static void updatable(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement(ResultSet.TYPE_FORWARD_ONLY, ResultSet.CONCUR_UPDATABLE)) {
            ResultSet row = statement.executeQuery("SELECT name AS n, *, 1 FROM pg.authors WHERE id = 5");
            ResultSetMetaData columns = row.getMetaData();
            same(columns.getTableName(1) + " " + columns.getTableName(6), "authors ");
            same(columns.isNullable(1), ResultSetMetaData.columnNoNulls);
            same(columns.isNullable(4), ResultSetMetaData.columnNullable);
            same(row.next(), true);
            row.updateInt("born", 1999);
            row.updateRow();
            same(statement.executeQuery("SELECT FROM authors WHERE born = 1999").next(), true);
        }
    }

    private static void load(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.execute("DECLARE c CURSOR FOR SELECT * FROM lite.loans WHERE id <= 10");
            ResultSet counts = statement.executeQuery("LOAD FROM c OF CURSOR REPLACE INTO loans");
            same(counts.next(), true);
            same(counts.getLong("rows_loaded") + " " + counts.getLong("rows_deleted"), "10 60");
        }
    }

    private static void batches(Connection connection, String loans, int size) throws SQLException {
        connection.setAutoCommit(false);
        String insert = "INSERT INTO " + loans + " (id, book_id, fee) VALUES (?, 1, ?)";
        try (PreparedStatement statement = connection.prepareStatement(insert, new String[] {"id"})) {
            for (int id = 1000; id < 1000 + size; id++) {
                statement.setInt(1, id);
                statement.setBigDecimal(2, new BigDecimal("0.25"));
                statement.addBatch();
            }
            same(Arrays.stream(statement.executeBatch()).sum(), size);
            ResultSet keys = statement.getGeneratedKeys();
            same(keys.next() && keys.next() ? keys.getInt(1) : 0, 1001);
        }
        Savepoint savepoint = connection.setSavepoint();
        try (Statement statement = connection.createStatement()) {
            statement.addBatch("DELETE FROM " + loans + " WHERE id >= 1010");
            statement.addBatch("UPDATE " + loans + " SET id = 1000 WHERE id = 1001");
            statement.executeBatch();
            same("no error", "an error");
        } catch (BatchUpdateException error) {
            same(error.getSQLState() + " " + error.getMessage().startsWith("Batch entry 1"), "23505 true");
        }
        connection.rollback(savepoint);
        try (Statement statement = connection.createStatement()) {
            same(statement.executeUpdate("DELETE FROM " + loans + " WHERE id >= 1000"), size);
        }
        connection.commit();
        connection.setAutoCommit(true);
    }

    private static void passthru(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        try (Statement statement = connection.createStatement()) {
            statement.execute("SET PASSTHRU lite");
            try (PreparedStatement glob = connection.prepareStatement("DELETE FROM loans WHERE id GLOB ?")) {
                glob.setString(1, "?");
                same(glob.executeUpdate(), 9);
            }
            connection.rollback();
            statement.execute("SET PASSTHRU RESET");
            ResultSet count = statement.executeQuery("SELECT count(*) FROM lite.loans");
            same(count.next() ? count.getInt(1) : 0, 60);
        }
        connection.setAutoCommit(true);
    }

    private static void same(Object got, Object wanted) {
        if (!Objects.equals(got, wanted)) {
            throw new AssertionError("got " + got + ", wanted " + wanted);
        }
    }
}

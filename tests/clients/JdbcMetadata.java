import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/** Prints what DatabaseMetaData says of the schema shop, for comparing the gateway with PostgreSQL. */
final class JdbcMetadata {
    private JdbcMetadata() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[arguments.length - 1])) {
            DatabaseMetaData metadata = connection.getMetaData();
            print("catalogs", metadata.getCatalogs(), "fedgate");
            print("schemas", metadata.getSchemas(null, "sh%"), "");
            print("tables", metadata.getTables(null, "shop", "%", new String[] {"FOREIGN TABLE", "VIEW"}), "");
            print("columns", metadata.getColumns(null, "shop", "%", "%"), "");
            print("privileges", metadata.getTablePrivileges(null, "shop", "%"), "ann");
            print("column privileges", metadata.getColumnPrivileges(null, "shop", "books", "%"), "bob");
            print("imported keys", metadata.getImportedKeys(null, "shop", "books"), "");
            print("exported keys", metadata.getExportedKeys(null, "shop", "books"), "");
            print("functions", metadata.getFunctions(null, "shop", "%"), "");
            print("procedures", metadata.getProcedures(null, "shop", "%"), "");
            print("user types", metadata.getUDTs(null, "shop", "%", new int[] {java.sql.Types.DISTINCT}), "");
            print("types", metadata.getTypeInfo(), "numeric");
            System.out.println(metadata.getMaxColumnNameLength() + " " + metadata.getDefaultTransactionIsolation());
            print("keys", metadata.getPrimaryKeys(null, "shop", "books"), "");
            print("keys", metadata.getIndexInfo(null, "shop", "books", true, true), "");
            print("keys", metadata.getBestRowIdentifier(null, "shop", "books", 0, false), "");
        }
    }

    /** Only the rows that have the wanted value, unless that is empty. */
    private static void print(String title, ResultSet rows, String wanted) throws SQLException {
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                values.add(rows.getString(column));
            }
            if (wanted.isEmpty() || values.contains(wanted)) {
                System.out.println(title + " " + values);
            }
        }
    }
}

admin: SELECT relname, relkind, relnatts, relowner::regrole, obj_description(oid, 'pg_class'), pg_table_is_visible(oid), oid::regclass FROM pg_class WHERE relnamespace = 'shop'::regnamespace AND relkind <> 'i'
admin: SELECT attname, attnum, format_type(atttypid, atttypmod), atttypid::regtype, attlen, attnotnull, attacl, col_description(attrelid, attnum) FROM pg_attribute WHERE attrelid IN ('shop.books'::regclass, 'shop."Lent Out"'::regclass, 'shop.cheap'::regclass) AND attnum > 0
admin: SELECT * FROM information_schema.columns WHERE table_schema = 'shop' AND table_name <> 'cheap' AND column_name <> 'n'
admin: SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'shop'
admin: SELECT * FROM information_schema.foreign_tables
admin: SELECT * FROM information_schema.foreign_server_options WHERE option_name = 'host'
admin: SELECT * FROM information_schema.table_privileges WHERE table_schema = 'shop' AND grantee <> 'admin'
admin: SELECT * FROM information_schema.column_privileges WHERE grantee = 'bob'
admin: SELECT schemaname, viewname, viewowner FROM pg_views WHERE schemaname = 'shop'
admin: SELECT rolname, rolsuper, rolinherit, rolcanlogin, rolconnlimit, rolvaliduntil, rolpassword FROM pg_roles WHERE rolname IN ('ann', 'bob', 'cy', 'readers')
admin: SELECT roleid::regrole, member::regrole, admin_option FROM pg_auth_members WHERE roleid = 'readers'::regrole
admin: SELECT a.grantee::regrole, a.privilege_type, a.is_grantable FROM pg_class, aclexplode(relacl) a WHERE relname = 'books' AND a.grantee <> relowner
admin: SELECT ftrelid::regclass, srvname, o.* FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver, pg_options_to_table(ftoptions) o
admin: SELECT oid, typname, typlen, typtype, typcategory, typelem, typarray, format_type(oid, NULL) FROM pg_type WHERE typname ~ '^_?(int|time|json|bool|uuid|num|text|varchar|bpchar|date|float|bytea)' AND oid < 10000
admin: SELECT format_type(t::regtype, m) FROM (VALUES ('numeric', 655366), ('timestamptz', 3), ('bpchar', -1), ('varchar[]', 14), ('bit', 3), ('time', 0)) v (t, m)
admin: SELECT 'int'::regtype::oid, 'double precision[]'::regtype, 'pg_class'::regclass::oid, 1259::regclass::text, to_regclass('books'), to_regclass('shop.BOOKS')
admin: CREATE VIEW "position" AS SELECT 1; CREATE VIEW "table" AS SELECT 1; SELECT 'position'::regclass, 'table'::regclass
admin: SELECT 'books'::regclass -- fails
admin: SELECT 'nope'::regtype -- fails
admin: SET search_path = shop, public
admin: SELECT 'books'::regclass, pg_table_is_visible('books'::regclass), current_schemas(true)
admin: SELECT a.name, c.relname FROM authors a JOIN pg_class c ON c.relnatts = a.id AND c.relname = 'authors'
admin: BEGIN; ALTER FOREIGN TABLE books RENAME TO tomes; SELECT relname FROM pg_class WHERE relname IN ('books', 'tomes')
ann: SELECT relname FROM pg_class WHERE relname IN ('books', 'tomes')
admin: ROLLBACK

-- The standard's views show a user only what they may use.
bob: SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'shop'
ann: SELECT table_name FROM information_schema.tables WHERE table_schema = 'shop'
ann: SELECT usename, umoptions FROM pg_user_mappings

-- Definitions that the gateway and a PostgreSQL with postgres_fdw both accept. The source has library.sql.
CREATE EXTENSION IF NOT EXISTS postgres_fdw;
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (dbname '$name', host '127.0.0.1', port '$port');
CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (password '$password', user '$name');
CREATE SCHEMA shop;
IMPORT FOREIGN SCHEMA public LIMIT TO (authors, books) FROM SERVER far INTO shop;
CREATE FOREIGN TABLE shop."Lent Out" (n bigint OPTIONS (column_name 'id') NOT NULL, fee numeric(6,3), taken timestamp)
  SERVER far OPTIONS (schema_name 'public', table_name 'loans');
CREATE VIEW shop.cheap AS SELECT id, title, price FROM shop.books WHERE price < 10;
COMMENT ON SCHEMA shop IS 'What''s sold';
COMMENT ON SERVER far IS 'Far away';
COMMENT ON FOREIGN TABLE shop.books IS 'In stock';
COMMENT ON COLUMN shop.books.price IS 'net';
COMMENT ON VIEW shop.cheap IS 'Under 10';

CREATE ROLE readers;
CREATE USER ann PASSWORD '$password' IN ROLE readers;
CREATE USER bob PASSWORD '$password' CONNECTION LIMIT 9 VALID UNTIL '2100-01-01 00:00:00+00';
CREATE USER cy PASSWORD '$password' NOINHERIT IN ROLE readers;
GRANT USAGE ON SCHEMA shop TO readers, bob, cy;
GRANT SELECT ON shop.authors TO readers;
GRANT SELECT, INSERT ON shop.books TO ann WITH GRANT OPTION;
GRANT SELECT (id, title), UPDATE (title) ON shop.books TO bob;

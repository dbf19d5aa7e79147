-- The demo's second source, in SQLite's SQL.
CREATE TABLE products (id integer PRIMARY KEY, name varchar(40) NOT NULL, category varchar(20) NOT NULL, price numeric(10,2) NOT NULL);

INSERT INTO products VALUES
  (1, 'Kettle', 'Kitchen', 34.90),
  (2, 'Trowel', 'Garden', 8.25),
  (3, 'Desk lamp', 'Office', 27.00),
  (4, 'Bread knife', 'Kitchen', 19.99),
  (5, 'Watering can', 'Garden', 14.50),
  (6, 'Stapler', 'Office', 6.75);

-- The target of the full refresh, with one stale row.
CREATE TABLE revenue (category varchar(20) PRIMARY KEY, orders integer NOT NULL, revenue numeric(12,2) NOT NULL);

INSERT INTO revenue VALUES ('Kitchen', 1, 69.80);

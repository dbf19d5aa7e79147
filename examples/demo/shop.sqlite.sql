-- The demo's first source, in SQLite's SQL.
CREATE TABLE orders (id integer PRIMARY KEY, product_id integer NOT NULL, quantity integer NOT NULL, placed timestamp NOT NULL);

WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
INSERT INTO orders SELECT i, i * i % 7 + i % 2 + 1, i % 4 + 1, datetime('2026-01-01', '+' || (i * 437) || ' minutes') FROM n;

-- Counts for ever: something to cancel.
CREATE VIEW endless AS
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS last FROM n;

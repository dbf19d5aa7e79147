-- A nightly refresh of a PostgreSQL table from a join of both sources. In a crontab:
--   0 2 * * * psql URL -f examples/refresh.sql
-- If it fails or takes over an hour, psql exits with 3 and the table has yesterday's rows.
\set ON_ERROR_STOP on
SET statement_timeout = '1h';

-- An order that is being entered right now is waited for.
SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO 'W' FOR SERVER erp;

DECLARE fresh CURSOR FOR
SELECT t.genre, sum(o.quantity * t.price)
FROM sales.orders o JOIN tracks t ON t.id = o.track_id
GROUP BY t.genre;

LOAD FROM fresh OF CURSOR REPLACE INTO sales.genre_revenue (genre, revenue);

SELECT * FROM sales.genre_revenue ORDER BY revenue DESC;
SELECT target, state, rows_loaded, seconds FROM syscat.loads WHERE handle = pg_backend_pid();

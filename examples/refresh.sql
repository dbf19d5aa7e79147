-- A full refresh of a PostgreSQL table from a join of both sources: psql URL -f examples/refresh.sql
\set ON_ERROR_STOP on

DECLARE fresh CURSOR FOR
SELECT t.genre, sum(o.quantity * t.price)
FROM sales.orders o JOIN tracks t ON t.id = o.track_id
GROUP BY t.genre;

LOAD FROM fresh OF CURSOR REPLACE INTO sales.genre_revenue (genre, revenue);

SELECT * FROM sales.genre_revenue ORDER BY revenue DESC;

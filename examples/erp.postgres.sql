-- The examples' PostgreSQL source. Run it as the user app in the database erp.
CREATE TABLE orders (id integer PRIMARY KEY, track_id integer NOT NULL, quantity integer NOT NULL, placed date NOT NULL);

INSERT INTO orders VALUES (1, 1, 2, '2026-03-01'), (2, 2, 1, '2026-03-01'), (3, 1, 3, '2026-03-02'), (4, 3, 2, '2026-03-04');

CREATE TABLE genre_revenue (genre text PRIMARY KEY, revenue numeric(12,2) NOT NULL);

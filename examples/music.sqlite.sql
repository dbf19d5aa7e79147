-- The examples' SQLite source: sqlite3 music.db < examples/music.sqlite.sql
CREATE TABLE tracks (id integer PRIMARY KEY, title text NOT NULL, genre text NOT NULL, price numeric(10,2) NOT NULL);

INSERT INTO tracks VALUES (1, 'Blue Harbour', 'Jazz', 1.49), (2, 'Slow Tram', 'Jazz', 1.49), (3, 'North Road', 'Folk', 1.29);

CREATE TABLE order_copy (id integer PRIMARY KEY, track_id integer NOT NULL, quantity integer NOT NULL, placed date NOT NULL);

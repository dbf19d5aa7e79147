-- The tables, an empty line, then one statement a line. Each runs in every layout and in PostgreSQL, is compared by its
-- rows, count or SQLSTATE and by what the tables then hold, and is rolled back. Where one ends in "-- relayed", only
-- the relay has to take it; the others may refuse it with 0A000.
CREATE TABLE items (id integer PRIMARY KEY, name varchar(6) NOT NULL DEFAULT 'none', price numeric(6,2) CHECK (price >= 0), sold date, fine boolean, note text);
CREATE TABLE moves (item integer, pieces bigint DEFAULT 1, at timestamp);
CREATE TABLE offers (id integer PRIMARY KEY, label text, price numeric(8,4));
INSERT INTO items VALUES (1, 'oak', 1.50, '2024-02-29', true, NULL), (2, 'Oak', 2.25, NULL, false, 'it''s'), (3, 'elm', NULL, '2023-01-01', NULL, '\');
INSERT INTO moves VALUES (1, 5, '2024-01-01 10:00:00'), (1, 5, '2024-01-01 10:00:00'), (2, 7, NULL), (NULL, 0, NULL);
INSERT INTO offers VALUES (2, 'ash', 9.9951), (3, 'birch', 0.5), (4, 'too long', 3), (5, 'fir', 1);

INSERT INTO items VALUES (4, 'ash', 1.005, '2024-03-01', 'yes', 'a	b\n')
INSERT INTO items VALUES (4), (5)
INSERT INTO items (price, id) VALUES ('1.5', 4.5), (NULL, '7')
INSERT INTO items (id, name) VALUES (4, 12), (5, 'x'), (6, true)
INSERT INTO items (id, name) VALUES (4, 'toolong')
INSERT INTO items (id, name) VALUES (4, 'spaces    ')
INSERT INTO items (id, name) VALUES (4, NULL)
INSERT INTO items (id, price) VALUES (4, -1)
INSERT INTO items (id, price) VALUES (4, 10000)
INSERT INTO items (id) VALUES (4), (1)
INSERT INTO items (id) VALUES (3000000000)
INSERT INTO items (id) VALUES ('four')
INSERT INTO items (id, sold) VALUES (4, 5)
INSERT INTO items (id, id) VALUES (4, 5)
INSERT INTO items (id, nope) VALUES (4, 5)
INSERT INTO items (id, name) VALUES (4)
INSERT INTO items (id) VALUES (4, 'x')
INSERT INTO items VALUES (4, 'a', 1, NULL, NULL, NULL, 'more')
INSERT INTO items VALUES (4, DEFAULT, 1), (5, DEFAULT, 2) RETURNING *
INSERT INTO items VALUES (4, DEFAULT), (5, 'x') -- relayed
INSERT INTO moves DEFAULT VALUES RETURNING pieces
INSERT INTO moves (pieces) VALUES (DEFAULT), (DEFAULT)
INSERT INTO moves (item) VALUES ((SELECT max(id) FROM offers)), (2)
INSERT INTO items AS i (id) VALUES (4) RETURNING i.id, upper(name) AS loud, i.*, id * 2
INSERT INTO items (id) VALUES (4) RETURNING 1 / (id - 4)
INSERT INTO items (id) VALUES (4) RETURNING nope
INSERT INTO items (id) VALUES (4) RETURNING count(*)
INSERT INTO items (id) VALUES (4) RETURNING rank() OVER ()
INSERT INTO items (id) VALUES (4) RETURNING (SELECT count(*) FROM items) -- relayed
INSERT INTO items (id) SELECT 4 WHERE false RETURNING id
INSERT INTO items SELECT * FROM offers WHERE id = 5
INSERT INTO items (id, name, price) SELECT id + 10, label, price FROM offers WHERE id <> 4 RETURNING price
INSERT INTO items (id, name) SELECT id + 10, label FROM offers
INSERT INTO items (id) SELECT label FROM offers
INSERT INTO items (id, sold, fine) SELECT id + 10, '2024-05-05', NULL FROM offers ORDER BY 1 LIMIT 2
INSERT INTO items (id, name) (SELECT id + 10, name FROM items UNION ALL SELECT id + 20, 'x' FROM offers)
INSERT INTO moves SELECT * FROM moves
INSERT INTO moves (item, pieces) SELECT a.item, count(*) FROM moves a JOIN offers o ON o.id > a.item JOIN items i ON i.id = o.id GROUP BY 1
WITH cheap AS (SELECT * FROM offers WHERE price < 2) INSERT INTO moves (item) SELECT id FROM cheap
INSERT INTO moves (item) WITH n AS (SELECT 8 AS n) SELECT n FROM n
WITH moves AS (SELECT 8 AS n) INSERT INTO moves (item) SELECT n FROM moves
INSERT INTO items (id, price) SELECT id, price FROM offers ON CONFLICT DO NOTHING RETURNING id
INSERT INTO items (id, price) SELECT id, price FROM offers ON CONFLICT (id) DO UPDATE SET price = excluded.price RETURNING id, name, price
INSERT INTO items (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET price = items.price + 1 WHERE excluded.name = 'none' -- relayed
INSERT INTO items (id) VALUES (1) ON CONFLICT ON CONSTRAINT items_pkey DO NOTHING -- relayed
INSERT INTO items (id) OVERRIDING SYSTEM VALUE VALUES (9) -- relayed
INSERT INTO items OVERRIDING USER VALUE VALUES (9, 'x') -- relayed
UPDATE items SET price = price * 1.1
UPDATE items SET price = price / 0 WHERE id = 2
UPDATE items SET name = 'x' WHERE name = 'oak'
UPDATE items SET name = name || name || name
UPDATE items SET name = NULL WHERE id = 1
UPDATE items SET id = 1 WHERE id = 2
UPDATE items SET id = id + 10 RETURNING id
UPDATE items SET sold = '2020-01-01', fine = 'no', price = '7' WHERE sold IS NULL RETURNING *
UPDATE items SET (name, price) = ('x', 3) WHERE id IN (1, 3)
UPDATE items SET (name, price) = ('x', 3, 4)
UPDATE items SET (name, price) = (SELECT label, price FROM offers WHERE id = 5) -- relayed
UPDATE items SET name = DEFAULT -- relayed
UPDATE items SET nope = 1
UPDATE items SET price = row_number() OVER ()
UPDATE items SET price = max(price)
UPDATE items SET price = generate_series(1, 2)
UPDATE items SET price = (SELECT max(n) FROM (SELECT rank() OVER (ORDER BY id) n FROM offers) ranks)
UPDATE items SET price = 1 RETURNING unnest(ARRAY[1, 2])
UPDATE items SET price = 1 RETURNING (SELECT sum(n) + id FROM (VALUES (1), (2)) v (n))
UPDATE items SET price = 1 RETURNING (SELECT sum(id))
UPDATE items SET price = (SELECT sum(price))
UPDATE items SET note = to_json(items)::text -- relayed
UPDATE items SET price = _rowid_
DELETE FROM items RETURNING to_json(items)::text
UPDATE items SET price = nope
UPDATE items SET price = 1 WHERE 5
UPDATE items SET sold = 5
UPDATE items AS i SET price = i.id WHERE i.id > 1 RETURNING i.price - 1 AS less
UPDATE items i SET price = (SELECT max(pieces) FROM moves m WHERE m.item = i.id)
UPDATE items SET price = o.price, name = label FROM offers o WHERE o.id = items.id RETURNING items.*
UPDATE items SET price = pieces FROM moves WHERE item = id
UPDATE items SET price = 0 FROM offers o WHERE o.id = items.id RETURNING o.label -- relayed
UPDATE items SET price = 0 FROM offers o WHERE o.id = items.id RETURNING * -- relayed
UPDATE ONLY items SET price = 0 -- relayed
UPDATE moves SET pieces = pieces + 1 WHERE item = 1 RETURNING pieces, at + interval '1 day'
UPDATE moves SET item = 9 WHERE false RETURNING *
WITH dear AS (SELECT id FROM offers WHERE price > 2) UPDATE items SET fine = true WHERE id IN (SELECT id FROM dear)
DELETE FROM moves
DELETE FROM moves WHERE item = 1 RETURNING *
DELETE FROM moves WHERE item NOT IN (SELECT id FROM offers)
DELETE FROM items WHERE name LIKE 'o%' RETURNING name, price * 2
DELETE FROM items i USING moves m, offers o WHERE m.item = i.id AND o.id > i.id RETURNING i.id
DELETE FROM items WHERE NOT EXISTS (SELECT FROM offers o WHERE o.id = items.id)
DELETE FROM items WHERE 1 / (id - 3) = 0
DELETE FROM items LIMIT 1
DELETE FROM items WHERE id = 1 ORDER BY id
DELETE items
DELETE FROM items, moves
INSERT OR REPLACE INTO items (id) VALUES (1)
UPDATE items JOIN moves ON item = id SET price = 0
WITH gone AS (DELETE FROM moves WHERE item = 2 RETURNING *) INSERT INTO items (id) SELECT pieces FROM gone -- relayed
WITH gone AS (DELETE FROM moves RETURNING pieces) SELECT sum(pieces) FROM gone -- relayed
TRUNCATE moves
TRUNCATE TABLE moves, items RESTART IDENTITY
SELECT name FROM items i JOIN moves ON item = id FOR SHARE OF i NOWAIT -- relayed
UPDATE items SET fine = true WHERE id = (SELECT id FROM items ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id -- relayed
INSERT INTO items (id, sold, fine) VALUES (4, ('2020-01-02'), ((NULL)))
INSERT INTO moves TABLE moves
INSERT INTO items (id) VALUES (8), (8) ON CONFLICT (id) DO UPDATE SET name = excluded.name
INSERT INTO items (id) VALUES (8), (8) ON CONFLICT DO NOTHING
DECLARE c CURSOR FOR SELECT item FROM moves; DELETE FROM moves; FETCH ALL FROM c
DELETE FROM items WHERE nosuch.items.id = 1

-- Tables that PostgreSQL and SQLite both accept.
CREATE TABLE authors (id integer PRIMARY KEY, name varchar(30) NOT NULL, country char(3), born smallint);
INSERT INTO authors VALUES
  (1, 'Ash', 'NO', 1950), (2, 'birch', 'NOR', 1971), (3, 'Çedar', NULL, NULL), (4, 'Douglas', 'NZ', 1950), (5, 'Elm', '', 2001);

CREATE TABLE books (id integer PRIMARY KEY, author_id integer, title text, pages integer, price numeric(8,2),
  rating double precision, published date, in_print boolean);
INSERT INTO books VALUES
  (1, 1, 'Salt', 320, 12.99, 4.5, '2001-02-28', true),
  (2, 1, 'salt', 96, 7.50, 3.25, '2020-02-29', false),
  (3, 2, 'Salt ', NULL, 0.30, NULL, NULL, NULL),
  (4, 2, 'It''s 100% \ true', 0, 0, 0, '1999-12-31', true),
  (5, 3, 'Ørn', 1200, 999999.99, 0.125, '2024-01-31', true),
  (6, NULL, '', 96, NULL, 4.5, '2020-02-29', false),
  (7, 9, NULL, 2147483647, -2.50, -1, '0001-01-01', NULL),
  (8, 1, '塩_and_sea', 320, 12.99, 5, '2012-07-01', true);

CREATE TABLE loans (id bigint PRIMARY KEY, book_id integer, days smallint, fee numeric(6,3), taken timestamp);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
INSERT INTO loans (id, book_id, days, fee) SELECT i, nullif(i % 7, 0), nullif(i % 5, 4) * 7, (i * 13 % 17) / 8.0 FROM n;
UPDATE loans SET taken = '2024-03-10 02:30:00' WHERE id % 3 = 0;
UPDATE loans SET taken = '2023-11-05 01:30:59.25' WHERE id % 4 = 0;

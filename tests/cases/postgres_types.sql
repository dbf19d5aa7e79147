-- Awkward values of the types that SQLite does not have.
CREATE DOMAIN cents AS numeric(9,2);
CREATE TABLE numbers (id int PRIMARY KEY, small int2, big int8, free numeric, fixed numeric(12,4), wide numeric(60,10),
  coarse numeric(5,-2), f4 float4, f8 float8, paid cents);
INSERT INTO numbers VALUES
  (1, 32767, 9223372036854775807, 1.50, 1.5, 1e49, 1200, 0.1, 0.1, 1),
  (2, -32768, 9223372036854775807, 1.5, 'NaN', -0.0000000001, 0, 'NaN', 'NaN', 2.5),
  (3, 0, -9223372036854775808, -1e-25, -99999999.9999, 'NaN', -9999900, '-0', '-0', 0),
  (4, 7, 0, 'Infinity', 0.0001, 0, NULL, 1e10, 1e15, NULL),
  (5, NULL, NULL, NULL, NULL, NULL, 100, 0, 0, -0.01),
  (6, 2, 10000, 'NaN', 2.5, 2.5, 100, '-Infinity', 2.5e-5, 3),
  (7, -3, -1, -10000.000, 10000, 1, 300, 123456.7, 123456789012345, 3);

CREATE TABLE moments (id int PRIMARY KEY, day date, clock time, local timestamp, instant timestamptz, span interval);
INSERT INTO moments VALUES
  (1, '2024-01-31', '00:00', '2024-03-10 02:30', '2024-03-10 05:29:59.5+00', '1 mon'),
  (2, '0044-03-15 BC', '24:00', '0001-12-31 23:59:59.999999 BC', '1880-01-01 00:00+00', '30 days'),
  (3, 'infinity', '13:05:00.12', 'infinity', '-infinity', '-1 year 2 mons -3 days +04:05:06.7'),
  (4, '12345-06-07', NULL, '20000-02-29 12:00', '15000-07-01 12:00+00', '720:00'),
  (5, NULL, '09:00', '2024-11-03 01:30', '2024-11-03 04:00+00', '0'),
  (6, '2021-01-03', '09:00', '1969-12-31 23:59:59.5', NULL, '-00:00:00.000001');

CREATE COLLATION english (provider = libc, locale = 'en_US.UTF-8');
CREATE TABLE words (id int PRIMARY KEY, bytes text, icu text COLLATE "de-x-icu", libc text COLLATE english, padded char(4),
  bounded varchar(6));
INSERT INTO words SELECT id, w, w, w, left(w, 4), w
FROM unnest(ARRAY['ab', 'ab ', 'Ab', 'a b', 'äb', 'B', '', NULL, '_z', 'straße', E'a\tb', '10', '9', 'ÄB']) WITH ORDINALITY u (w, id);

CREATE TYPE state AS ENUM ('new', 'lent', 'lost');
CREATE TYPE pair AS (a int, b text);
CREATE TABLE others (id int PRIMARY KEY, doc jsonb, state state, key uuid, raw bytea, list int[], host inet, duo pair,
  during tstzrange);
INSERT INTO others VALUES
  (1, '{"a": [1, 2.50]}', 'lost', 'f0000000-0000-0000-0000-00000000000a', '\x00ff5c', '{1,NULL}', '10.1.2.3', (NULL, NULL), '[2024-01-01 00:00+00,)'),
  (2, 'null', 'new', '00000000-0000-0000-0000-000000000001', '', '{}', '::1/64', (1, 'x y'), 'empty'),
  (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);

-- The constants of an IN list share a type with the tested value, so a real is not widened there.
SELECT id, f4 = 0.1, f4 IN (0.1), f4 IN (0.1, 0), f4 NOT IN (0.1, 123456.7), f8 IN (0.1, 0), small IN (7, 2.0, '0') FROM numbers ORDER BY id
SELECT id, f8 > 0, f8 = 0, f4 < f8, f8 = 'NaN', free > 1.5, free = 1.500, free < -10000, wide >= free FROM numbers ORDER BY id
SELECT id, padded = 'ab', padded = 'ab      ', padded < 'abcde', padded = 'ab '::text, padded IN ('ab '::text, 'B'), padded = bounded FROM words ORDER BY id
SELECT id, CASE WHEN id > 3 THEN padded ELSE bytes END, CASE WHEN id > 3 THEN bytes ELSE padded END, coalesce(bounded, 'x'::name) FROM words ORDER BY id
SELECT id, clock < span FROM moments ORDER BY id
SELECT repeat('é', 40)::name, true::name AS b
-- Network addresses and OIDs
SELECT a FROM (VALUES ('10.0.0.1'::inet), ('10.0.0.1/8'), ('10.0.0.0/8'), ('9.255.0.0/16'), ('::1'), ('::1.2.3.4'), ('10.0.0.0/9')) v (a) ORDER BY a
SELECT id, host::text AS t, host(host), masklen(host), family(host), host = '10.1.2.3/32', host << '10.0.0.0/8'::cidr, host >>= '::2' FROM others ORDER BY id
SELECT '10.0.0.1/8'::cidr
SELECT o, o > 9, o::int AS i, o::int8 AS b FROM (VALUES (10::oid), ('9'), ((-1)::oid)) v (o) ORDER BY o
-- Casts
SELECT id, int4(fixed), text(small), float8(paid), num_nulls(small, free, NULL), num_nonnulls(coarse) FROM numbers WHERE id <> 2 ORDER BY id
SELECT true::date -- invalid

-- Queries of postgres_types.sql, and of constants. Each must answer as PostgreSQL does on both paths.

-- Numbers
SELECT * FROM numbers ORDER BY id
SELECT id FROM numbers ORDER BY free, id
SELECT id FROM numbers ORDER BY wide DESC, id
SELECT id FROM numbers ORDER BY fixed, id
SELECT id FROM numbers ORDER BY f8 DESC, f4, id
SELECT count(DISTINCT free), count(DISTINCT f8), count(DISTINCT f4), count(DISTINCT coarse) FROM numbers
SELECT min(free), max(free), min(fixed), max(fixed), min(f8), max(f8), min(f4), max(wide), max(paid) FROM numbers
SELECT sum(big), avg(big), sum(small), avg(small), sum(fixed), avg(fixed), sum(free), sum(wide), sum(coarse), sum(paid) FROM numbers
SELECT sum(free), avg(free), sum(fixed), sum(wide), avg(wide) FROM numbers WHERE id IN (1, 7)
SELECT a.id, b.id FROM numbers a JOIN numbers b ON a.free = b.fixed OR a.f8 = b.f8 ORDER BY 1, 2
SELECT a.id, b.id FROM numbers a JOIN numbers b ON a.free = b.wide ORDER BY 1, 2
SELECT id, free + fixed, free - wide, fixed * fixed, fixed * big, wide * wide, free / 3, 1 / free, free % 2, 5 % free, -free, abs(free), -fixed FROM numbers ORDER BY id
SELECT id, f4 + f4, f4 * 2, f8 / 4, f4::float8, f8::float4, f4::numeric, f8::numeric, f4 = 0.1, f8 = 0, f8 > 1e300, f4::text FROM numbers ORDER BY id
SELECT id, free = 1.5, free > 0, fixed = 'NaN', fixed < 2.50001, wide IN (1, 2.5), big > 1e18, small = 7.0 FROM numbers ORDER BY id
SELECT id, round(free, 1), trunc(wide), ceil(fixed), round(fixed, 6), round(coarse, -3), free::float8, greatest(free, fixed), least(f8, f4) FROM numbers ORDER BY id
SELECT small + small FROM numbers
SELECT -small FROM numbers
SELECT abs(big) FROM numbers
SELECT big / -1 FROM numbers
SELECT big::int FROM numbers
SELECT f8::int FROM numbers
SELECT fixed::numeric(5,2) FROM numbers
SELECT f8 * 1e300 FROM numbers
SELECT f8 / 0 FROM numbers
SELECT free / 0 FROM numbers
SELECT fixed::int FROM numbers
SELECT 2147483647, 2147483648, -2147483648, 9223372036854775808, 1e3, 1.50e1, .5, 5., 0.000, -0.0, 1e-3, 7 / 2, -7 / 2, -7 % 3, 2.0 / 3, 1 / 3::float8
SELECT 2.5::int, 3.5::int, (-2.5)::int, 2.5::float8::int, ' 12 '::int, '+1.5e2'::numeric, 'inf'::float4, 1e-5::float8, 1234567::float4, 0.0001::float8, 0.0001::float4, 1e23::float8, 33554450::float4, 1.7976931348623157e308::float8, 5e-324::float8
SELECT '1.5'::int
SELECT '99999'::int2
SELECT '1e999'::float8
SELECT '1e999999999'::numeric
SELECT '1_0'::numeric
SELECT 'yes'::bool, 'OFF'::bool, ' t '::bool, 3::bool, NULL::int IS NULL, NULL = NULL, 'a' < 'b', '10' + 1

-- Dates and times
SELECT * FROM moments ORDER BY id
SELECT id FROM moments ORDER BY span, id
SELECT count(DISTINCT span), min(span), min(day), max(day), min(local), max(instant), max(clock) FROM moments
SELECT id, day::timestamp, day::timestamptz, local::date, local::timestamptz, instant::timestamp, instant::date, instant::time, instant::text FROM moments ORDER BY id
SELECT id, day + 30, day + span, local - span, instant + span, instant + interval '1 day', instant + interval '24 hours', -span, span + span, span * 1.5, span / 7 FROM moments ORDER BY id
SELECT id, local - instant, day - local FROM moments WHERE id <> 3 AND id <> 4 AND id <> 2 ORDER BY id
SELECT id, day < local, local = instant, instant > '2024-03-10 01:59', span = interval '1 month', clock >= '9:00' FROM moments ORDER BY id
SELECT id, extract(year FROM day), extract(week FROM day), extract(doy FROM day), extract(isodow FROM day), extract(epoch FROM day), extract(quarter FROM local), extract(hour FROM instant), extract(epoch FROM instant), date_part('second', local) FROM moments ORDER BY id
SELECT id, date_trunc('week', day), date_trunc('quarter', local), date_trunc('DAY', instant), date_trunc('hour', instant), date_trunc('year', instant), date_trunc('second', local) FROM moments ORDER BY id
SELECT timestamptz '2024-06-01T12:00:00Z', timestamptz '2024-06-01 12:00+0530', timestamptz '2024-06-01 12:00 Asia/Tokyo', timestamp '2024-06-01 12:00:00.1234567+02', date '20240229', date '2024/2/9 +01', time '7:05', timestamp '2024-01-01 24:00'
SELECT interval '1.5 years', interval '1.5 mons', interval '1.5 weeks', interval '90 min', interval '1 day 2:03 ago', interval '3' day, interval '5', interval '1d 2h', interval '2 10:00'
SELECT date '2023-02-29'
SELECT timestamp '2024-01-01 25:00'
SELECT date 'soon'
SELECT interval '1 fortnight'
SELECT date '5874897-12-31' + 1

-- Strings
SELECT * FROM words ORDER BY id
SELECT id FROM words ORDER BY bytes, id
SELECT id FROM words ORDER BY icu, id
SELECT id FROM words ORDER BY libc DESC, id
SELECT id FROM words ORDER BY padded, id
SELECT id FROM words ORDER BY icu COLLATE "C", id
SELECT id FROM words ORDER BY bytes COLLATE "sv-x-icu", id
SELECT id FROM words ORDER BY lower(icu) || 'x', id
SELECT min(icu), max(icu), min(libc), max(libc), max(bytes), max(bounded), max(padded), count(DISTINCT padded) FROM words WHERE id <> 7
SELECT id, icu < 'b', libc >= 'ab', bytes < 'b', icu BETWEEN 'a' AND 'b', greatest(icu, 'b'), icu ILIKE 'ä%', bytes ILIKE 'ä%' FROM words ORDER BY id
SELECT id, upper(icu), upper(libc), upper(bytes), lower(icu), lower(libc), lower(bytes) FROM words ORDER BY id
SELECT id, padded = 'ab', padded = bytes, padded = bounded, padded IN ('ab  ', 'B'), padded::text || '.', padded::varchar(2), padded::char(6), coalesce(padded, 'x'), nullif(bounded, 'ab'), nullif(padded, 'ab') FROM words ORDER BY id
SELECT a.id, count(*) FROM words a JOIN words b ON a.icu > b.icu GROUP BY a.id ORDER BY 1
SELECT substr(bytes, 1, -1) FROM words
SELECT repeat('ab', 2), repeat('a', -1), split_part('a,b', ',', 3), starts_with('ab', 'a'), 'abc'::char, char 'abc', '' LIKE '%', 'aab' LIKE '%ab', 'a' LIKE '%%_%_'

-- Other types pass through
SELECT * FROM others ORDER BY id
SELECT id, duo::text, state::text, doc::text, key::text, raw::text, list IS NULL FROM others ORDER BY key, raw
SELECT id FROM others WHERE key = 'F0000000-0000-0000-0000-00000000000A' OR raw = '' OR raw = '\000\377\\' ORDER BY id
SELECT 958301663301247.25::float8, 131072.125::float4, 2097152.25::float4, 1125899906842624.25::float8, 0.375::float8

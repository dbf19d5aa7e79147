-- PostgreSQL's own SQL. On one server each must answer as PostgreSQL does. Elsewhere it may be refused with 0A000, but
-- must not give another answer.
SELECT id, doc -> 'a' ->> 1, doc @> '{"a": [1]}', doc ? 'a', list[1], o.list[1:2], cardinality(list), 1 = ANY (list) FROM others o ORDER BY id
SELECT id FROM others ORDER BY state, host
SELECT id, duo IS NULL, duo IS NOT NULL FROM others ORDER BY id
SELECT id, host::text, host << '10.0.0.0/8'::inet FROM others ORDER BY id
SELECT id FROM others WHERE state = 'lost'
SELECT id FROM others WHERE state IS NULL
SELECT DISTINCT ON (author_id) author_id, id FROM books ORDER BY author_id, price DESC, id
SELECT author_id, in_print, count(*) FROM books GROUP BY ROLLUP (author_id, in_print) ORDER BY 1, 2, 3
SELECT author_id FROM books EXCEPT ALL SELECT id FROM authors ORDER BY 1
SELECT array_agg(id ORDER BY id), jsonb_agg(title ORDER BY id), stddev(pages), percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM books
SELECT a.id, b.id FROM authors a LEFT JOIN LATERAL (SELECT id FROM books WHERE author_id = a.id ORDER BY id LIMIT 1) b ON true ORDER BY 1
SELECT id, (SELECT title FROM books b WHERE b.author_id = a.id ORDER BY id LIMIT 1) FROM authors a ORDER BY id
SELECT id, (SELECT name FROM authors a WHERE a.id = b.author_id) FROM books b ORDER BY id
SELECT (SELECT title FROM books b WHERE b.author_id = a.id) FROM authors a
SELECT id, (SELECT count(*) FROM books b WHERE b.pages < a.born) FROM authors a ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT count(*) FROM books b WHERE b.author_id = a.id) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id OFFSET 2) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id LIMIT 1) ORDER BY id
SELECT id FROM authors a WHERE 0 IN (SELECT count(*) FROM books b WHERE b.author_id = a.id) ORDER BY id
SELECT id FROM authors a WHERE id IN (SELECT b.id FROM books b WHERE b.author_id = a.id ORDER BY b.id DESC LIMIT 1) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id GROUP BY pages HAVING count(*) > 1) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.pages < a.born GROUP BY pages HAVING count(*) > 2) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b LEFT JOIN loans l ON l.book_id = b.id AND l.id = a.id WHERE l.id IS NULL AND b.id = 1) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM (SELECT id, row_number() OVER (ORDER BY id) AS n FROM books b WHERE b.author_id = a.id) s WHERE n = 2) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id UNION SELECT 1 FROM loans l WHERE l.days = a.id + 10) ORDER BY id
SELECT id, (SELECT count(*) FROM books b WHERE b.author_id = a.id HAVING count(*) < 2) FROM authors a ORDER BY id
SELECT id, (SELECT count(*) + a.id FROM books b WHERE b.author_id = a.id) FROM authors a ORDER BY id
SELECT id, (SELECT count(*) FROM books b WHERE b.author_id = a.id GROUP BY b.author_id) FROM authors a ORDER BY id
SELECT id, (SELECT count(*) FROM books b WHERE b.author_id = a.id OR b.id = a.id) FROM authors a ORDER BY id
SELECT id, (SELECT count(*) FROM books b WHERE a.born > 1960) FROM authors a ORDER BY id
SELECT id FROM books WHERE pages > ALL (SELECT days FROM loans WHERE days > 0) ORDER BY id
WITH RECURSIVE n (i) AS (SELECT min(id) FROM authors UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n
SELECT id, title ~* '^s', title SIMILAR TO '(S|s)alt', title LIKE '%!%%' ESCAPE '!', substring(title FROM 'a.'), initcap(title), md5(title) FROM books ORDER BY id
SELECT id, -2 ^ 2, |/ 16, 5 # 3, @ price, sqrt(abs(price)), B'101' FROM books ORDER BY id
SELECT id, to_char(instant, 'YYYY-MM-DD HH24'), instant AT TIME ZONE 'UTC', local::timestamp(0), extract(century FROM day), interval '1-2' year to month FROM moments ORDER BY id
SELECT b.id, w.part, w.n FROM books b, unnest(string_to_array(b.title, '_')) WITH ORDINALITY w (part, n) ORDER BY 1, 3
SELECT e.key, e.value FROM others o, jsonb_each(o.doc) e WHERE o.id = 1
SELECT row_to_json(a), a::text, (id, name) < (2, 'c') FROM authors a ORDER BY id
SELECT id FROM books ORDER BY pages FETCH FIRST 1 ROW WITH TIES
SELECT id, ntile(3) OVER (ORDER BY id), sum(free) OVER (ORDER BY id ROWS 1 PRECEDING) FROM numbers ORDER BY id
SELECT id, sum(fixed) OVER (ORDER BY id ROWS 1 PRECEDING), sum(f8) OVER (ORDER BY id ROWS 1 PRECEDING) FROM numbers ORDER BY id
SELECT id, pages, grouping(pages) FROM books GROUP BY id, ROLLUP (pages) ORDER BY 1, 3
VALUES ((SELECT max(id) FROM books)), (2)
TABLE authors ORDER BY id
TABLE ONLY authors ORDER BY id LIMIT 1
WITH a AS (TABLE authors) TABLE a EXCEPT TABLE authors
SELECT id, pages BETWEEN SYMMETRIC 400 AND 90, pages NOT BETWEEN SYMMETRIC 100 AND author_id, title BETWEEN SYMMETRIC 'It''s' AND 'Z', id BETWEEN ASYMMETRIC 2 AND 3 FROM books ORDER BY id
SELECT id FROM books ORDER BY pages USING > NULLS LAST, id USING <
SELECT id FROM books ORDER BY title USING ~>~, id
SELECT id, sum(pages) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW), count(*) OVER (w GROUPS 1 PRECEDING EXCLUDE GROUP), count(*) OVER x FROM books WINDOW w AS (ORDER BY pages), x AS (w RANGE CURRENT ROW EXCLUDE TIES) ORDER BY id
SELECT id, count(*) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING EXCLUDE NO OTHERS) FROM books ORDER BY id
SELECT id, (published, published + 30) OVERLAPS (date '2020-03-01', date '2021-01-01'), ROW(published, interval '1 year') OVERLAPS ROW(date '2001-03-01', interval '1 day') AND true FROM books ORDER BY id
SELECT make_interval(days => id), make_interval(1, secs := 1.5, mins => 2), make_date(day => 1, month => 2, year => 2000 + id), jsonb_set('{}', '{a}', '1', create_if_missing => false) FROM authors ORDER BY id
SELECT id, (VALUES (1)) FROM books WHERE id IN (VALUES (1), (2)) AND id = ANY (VALUES (2)) AND (id, 1) IN (VALUES (2, 1))
SELECT id FROM books WHERE id IN ((SELECT 1), 2, (SELECT 3) + 1) AND id NOT IN ((SELECT 1) UNION (SELECT 7)) AND id IN ((SELECT id FROM authors)) ORDER BY 1
SELECT ((SELECT 1) UNION (SELECT 2) ORDER BY 1 LIMIT 1), ((SELECT 1) + 1), (((SELECT 2))), ((SELECT 1), 2), 1 = ANY ((SELECT ARRAY[1])::int[]), 1 = ANY ((SELECT 1)), EXISTS ((SELECT 1)) FROM authors WHERE id = 1
WITH a AS MATERIALIZED (SELECT id FROM books), b AS NOT MATERIALIZED (SELECT * FROM a) SELECT max(id) FROM b
WITH RECURSIVE t (id, up) AS (SELECT id, author_id FROM books WHERE id = 5 UNION ALL SELECT b.id, b.author_id FROM books b, t WHERE b.id = t.up) SEARCH DEPTH FIRST BY id SET place CYCLE id SET seen USING trail SELECT * FROM t ORDER BY place
WITH RECURSIVE t (id) AS (SELECT min(id) FROM books UNION ALL SELECT id % 3 + 1 FROM t) CYCLE id SET seen TO 'it''s' DEFAULT 'no' USING trail, u AS (SELECT 1) SELECT * FROM t, u
WITH RECURSIVE t (id) AS (SELECT min(id) FROM books UNION ALL SELECT id + 1 FROM t WHERE id < 3) SEARCH BREADTH FIRST BY id SET place SELECT * FROM t
SELECT r.* FROM authors a, ROWS FROM (generate_series(1, a.id), unnest(ARRAY['x', 'y'])) WITH ORDINALITY r (n, s, place) WHERE a.id = 3
SELECT r.* FROM authors a, LATERAL ROWS FROM (generate_series(1, a.id)) r WHERE a.id = 2
SELECT r.a, r.b FROM others o, jsonb_to_recordset('[{"a": 1, "b": "new"}]') AS r (a numeric(4,1), b state) WHERE o.id = 1
SELECT a FROM others o, jsonb_to_record(o.doc) AS (a numeric[]) WHERE o.id = 1
SELECT (jsonb_each(doc)).key, (jsonb_each_text(doc)).*, (jsonb_populate_record(NULL::pair, '{"a": 3}')).a FROM others WHERE id = 1
SELECT (duo).a, count(*) FROM others GROUP BY (duo).a ORDER BY 1
SELECT count(*) FROM books TABLESAMPLE BERNOULLI (100)
SELECT b.id FROM books AS b TABLESAMPLE bernoulli (40 + 10) REPEATABLE (7) ORDER BY 1
SELECT id, state = 'new'::state, state > CAST('new' AS public.state), state 'lent', enum_range(NULL::state)::text, '{new}'::state[], ROW(1, 'a')::pair FROM others ORDER BY id
SELECT id, 1.234::cents + paid FROM numbers ORDER BY id
SELECT pg_typeof(price), pg_typeof(id + 1.0)::text || '!', pg_typeof(title) AS t FROM books WHERE id = 1
SELECT xmlelement(name "A b", xmlattributes(id AS n, name), 'it''s', xmlforest(name, born AS year)), xmlpi(name php, 'x'), xmlcomment('c'), xmlconcat('<a/>', '<b/>') FROM authors WHERE id = 1
SELECT xmlparse(document '<a/>') IS DOCUMENT, xmlparse(content 'x' preserve whitespace) IS NOT DOCUMENT, xmlserialize(content '<a/>'::xml AS text), xmlexists('//a' PASSING BY REF '<a/>'), xmlroot('<a/>'::xml, version '1.0', standalone yes), xpath('/a/text()', '<a>1</a>') FROM authors WHERE id = 1
SELECT xmlagg(xmlelement(name n, name) ORDER BY id) FROM authors
SELECT x.* FROM authors, XMLTABLE('/r/i' PASSING '<r><i n="1">a</i></r>' COLUMNS place FOR ORDINALITY, n int PATH '@n', v text PATH '.' NOT NULL, d text DEFAULT 'it''s') x WHERE id = 1
SELECT id name, id value, id format, id open, id values, id exclude, id explain, id end, id "a'b", id set, id div, id member, id xor, id match, id operator, id left FROM authors output WHERE output.id = 1
SELECT interval, date "D", trim, time, path, t.end, t.user, t.true, struct, interval - 1, position, text, value, "exists", values FROM (SELECT id AS interval, id AS date, id AS trim, id AS time, id AS path, id AS end, id AS user, id AS true, id AS struct, id AS position, id AS text, id AS value, id AS exists, id AS values FROM authors WHERE id = 1) t
SELECT set.id, partition.id FROM authors set, authors partition WHERE set.id = 1 AND partition.id = 2
SELECT -2 ^ 2, - id ^ 2, 2 ^ 3 ^ 2, 2 ^ -1, -id::text::int, @ -5 + 2, ~ 1 + 2, |/ 7 + 9, 2 * @ -3 + 1, - - id, 1 - -1, 2 + 3 % 2 * 4 FROM authors WHERE id = 1
SELECT id>-1, id>=-1, id<>-1, id<-1, id=-1, id*-1, id<=+1, id-+1, id+-1, 4/-2, id!=2, 5%2 FROM authors WHERE id = 1
SELECT 'a' || 'b' ~ 'ab', 'ab' ~ 'a' = true, true = 'ab' ~ 'b', 'a' || 'b' LIKE 'a' || '%', 1 + 1 || 'x', 'x' || 1 + 1, 1 | 2 & 4, 1 << 2 + 1, 1 # 3 * 2 FROM authors WHERE id = 1
SELECT NOT id = 2 IS TRUE, id = 1 IS NOT NULL, id IS NULL = false, id BETWEEN 0 AND 2 = true, true = id BETWEEN 0 AND 2, true = id IN (1), id IS DISTINCT FROM 1 + 1, id ISNULL, id NOTNULL, true = 'a' LIKE 'a', id + 1 IS NULL, NOT NOT true AND false OR true FROM authors WHERE id = 1
SELECT '{"a": {"b": 1}}'::jsonb -> 'a' ->> 'b' || 'x', '[1]'::jsonb ->> 0 = '1', ('[1]'::jsonb ->> 0)::int + 1, '[1,2]'::jsonb->-1, '[1,2]'::jsonb->>-1, '{"a":1}'::jsonb-'a', '{"a":1}'::jsonb?'a', '{"a":1}'::jsonb#>>'{a}', '{"a":1}'::jsonb ?| ARRAY['a'], '{"a":1}'::jsonb @? '$.a', '{"a":1}'::jsonb @@ '$.a == 1' FROM authors WHERE id = 1
SELECT timestamp '2020-01-01' AT TIME ZONE 'Asia/Tokyo' AT TIME ZONE 'UTC' + interval '1 day', '2020-01-01'::timestamp AT TIME ZONE 'Asia/Tokyo'::text, name || 'x' COLLATE "C" < 'b', name::text COLLATE pg_catalog."C", authors.name COLLATE "C" FROM authors WHERE id = 1
SELECT 1 OPERATOR(pg_catalog.+) 2 * 3, 2 OPERATOR(pg_catalog.*) 3 + 1, name OPERATOR(pg_catalog.~) '^A' COLLATE pg_catalog.default, 1 OPERATOR(=) ANY (ARRAY[1]) FROM authors WHERE id = 1
SELECT name LIKE ANY (ARRAY['A%']), name NOT LIKE ALL (ARRAY['b%']), name ILIKE SOME ('{a%}'), name NOT ILIKE ANY (SELECT title FROM books), ARRAY[1] && ARRAY[1], int4range(1, 5) @> ANY (ARRAY[2]), name ~ ANY (ARRAY['A'] || ARRAY['b']), id <> ALL ('{2,3}') FROM authors WHERE id = 1
SELECT inet '10.0.0.1', int4range '[1,3)', name 'x', pg_catalog.date '2020-01-01', money '1.5', point '(1,2)', uuid 'f0000000-0000-0000-0000-00000000000a', jsonb '1', bool 't', int4 '1', float8 '1', bpchar 'a', double precision '1.5', timestamp(0) with time zone '2020-01-01 01:01:01.6', time without time zone '1:00', varchar(2) 'abc', bit '101', numeric(3,1) '1.26', character varying 'a', oid '7' FROM authors WHERE id = 1
SELECT interval (0) '1.6 s', interval '1.234' second(1), interval '1 2:03' day to minute, '1.5'::interval(0), '14 mon'::interval year, CAST('1 2' AS interval day to hour), interval '1' day * 2, - interval '1 day', interval '1 day' week FROM authors WHERE id = 1
SELECT substring('foobar' SIMILAR '%#"o_b#"%' ESCAPE '#'), substring('foobar' FROM '%#"o_b#"%' FOR '#'), substring('hello' FOR 2), substring('hello' FOR 2 FROM 3), substring('hello', 2), substring('hello', 2, 2), substr('hello', 2), pg_catalog.substring('hello', 2) FROM authors WHERE id = 1
SELECT trim(FROM ' a '), trim(LEADING ' a '), trim(LEADING 'xax', 'x'), trim(TRAILING FROM 'xax', 'x'), trim(BOTH 'x' FROM 'xax'), trim('x' FROM 'xa'), trim(' a'), trim(LEADING FROM ' a '), trim('xa', 'x') FROM authors WHERE id = 1
SELECT overlay('abcd' PLACING 'x' FROM 2), overlay('abcd' PLACING 'x' FROM 2 FOR 2), overlay('abcd', 'x', 2), position('b' IN 'ab' || 'c'), position('a' || 'b' IN 'ab'), normalize('a', NFKC), 'a' IS NFC NORMALIZED, 'a' IS NOT NORMALIZED, collation for (name) FROM authors WHERE id = 1
SELECT extract(epoch FROM timestamp '2020-01-01'), extract('year' FROM date '2020-01-01'), extract(DOW FROM date '2020-01-01'), extract(isoyear FROM date '2020-01-01'), extract(millennium FROM date '2020-01-01'), extract(milliseconds FROM time '1:00:01'), extract(timezone_hour FROM now()), extract(years FROM interval '3 years'), extract("day" FROM date '2020-01-02'), extract(julian FROM date '2020-01-02') FROM authors WHERE id = 1
SELECT concat(VARIADIC ARRAY[1, 2]), format('%s-%s', VARIADIC ARRAY['a', 'b']), jsonb_extract_path('{"a":1}', VARIADIC '{a}'), num_nulls(1, NULL) FROM authors WHERE id = 1
SELECT int4(1.5), text(1), float8('1.5'), bool(1), date('2020-01-01'), point(1, 2) <-> point(4, 6), area(box(point(0,0), point(2,2))), int4multirange(int4range(1, 2)), pg_size_pretty(123456::bigint), convert('a', 'UTF8', 'LATIN1'), ceil(1.2), floor(-1.2), ceiling(1.2) FROM authors WHERE id = 1
SELECT 'a'::"char", 'ab'::char, 'ab'::character(3), 'ab'::char varying(1), 1::float(10), 1::float, 1::dec(3,1), '1'::bit varying(3), 1::pg_catalog.int8, 'a'::pg_catalog.varchar(3), 12345::numeric(3,-2), '1:00'::time(0) with time zone, '1'::"int4", 1::int2::real FROM authors WHERE id = 1
SELECT (ARRAY[1,2,3])[2:], (ARRAY[1,2,3])[:id], (ARRAY[[1,2],[3,4]])[2][1], (ARRAY[1,2])[id:id+1], ARRAY[]::int[], ARRAY(SELECT 1), ARRAY(VALUES (1)), ('{"a":[5]}'::jsonb)['a'][0], (string_to_array(name, 's'))[1], (SELECT ARRAY[4])[1], ARRAY[ARRAY[1]], ARRAY((SELECT 1) UNION (SELECT 1)) FROM authors WHERE id = 1
SELECT CASE id WHEN 1 THEN 'a' END, CASE WHEN false THEN 1 ELSE id END, coalesce(NULL, id), nullif(1, 2), greatest(1, 2), CASE 'a' WHEN 'a' THEN 1 END, 'a' LIKE 'a' ESCAPE '', 'a' NOT SIMILAR TO 'b' ESCAPE '!' FROM authors WHERE id = 1
SELECT n::date - current_date FROM authors, now() n WHERE id = 1
SELECT current_date - published > 0, count(*) FROM books GROUP BY current_date - published > 0 ORDER BY 1
SELECT a.id, (SELECT count(*) FROM books b WHERE b.pages < a.born), rank() OVER w FROM authors a GROUP BY a.id WINDOW w AS (ORDER BY a.name) ORDER BY 1
SELECT DISTINCT ON (born) x, count(*) FROM authors a (x) GROUP BY x ORDER BY born, name
SELECT id, name, born, count(*) FROM authors GROUP BY id, ROLLUP (born) ORDER BY 1, 3
SELECT id, list[1], o.list[2] FROM others o GROUP BY id ORDER BY 1
SELECT author_id, pages, count(*) FROM books GROUP BY GROUPING SETS (ROLLUP (author_id, pages), CUBE ((author_id, pages), in_print), GROUPING SETS (pages, ()), (author_id)) ORDER BY 1, 2, 3
SELECT author_id, pages, count(*) FROM books GROUP BY DISTINCT ROLLUP (author_id, pages), ROLLUP (author_id) ORDER BY 1, 2, 3
SELECT author_id FROM books GROUP BY ALL author_id, () ORDER BY 1
SELECT (id + 1) / 4, count(*) FROM books GROUP BY ROLLUP ((id + 1) / 4) ORDER BY 1
SELECT author_id, pages FROM books GROUP BY (author_id, pages) ORDER BY 1, 2
SELECT id FROM books ORDER BY id FETCH FIRST (1 + 1) ROWS ONLY OFFSET 1
SELECT id FROM books ORDER BY id OFFSET 1 ROW FETCH NEXT ROW ONLY
SELECT id FROM books ORDER BY id LIMIT ALL OFFSET 6
SELECT id FROM books ORDER BY id OFFSET 6 LIMIT NULL
SELECT id FROM books ORDER BY id LIMIT (SELECT 2)
SELECT count(*) FROM authors a JOIN books b JOIN loans l ON l.book_id = b.id ON b.author_id = a.id
SELECT count(*) FROM authors a NATURAL LEFT JOIN books b JOIN loans l ON l.id = a.id
SELECT count(*) FROM ((authors a CROSS JOIN books b)), ((SELECT 1)) s, ((SELECT 1) UNION SELECT 2) t
SELECT FROM authors
SELECT ALL id FROM authors UNION DISTINCT SELECT 9 INTERSECT ALL SELECT 9 ORDER BY 1
(SELECT id FROM authors ORDER BY id LIMIT 1) UNION ALL (WITH x AS (SELECT 2) SELECT * FROM x) ORDER BY 1
SELECT count(ALL id), count(DISTINCT (author_id, pages)), string_agg(DISTINCT title, ',' ORDER BY title), count(*) FILTER (WHERE in_print), mode() WITHIN GROUP (ORDER BY pages DESC), rank(100) WITHIN GROUP (ORDER BY pages), percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY rating), count(books.*), array_agg(id ORDER BY id USING >) FROM books
SELECT id, sum(id) OVER (data ROWS 1 PRECEDING), sum(id) OVER (), sum(id) OVER (data) FROM books WINDOW data AS (ORDER BY id) ORDER BY 1
SELECT u.a, u.b, g.g, t.lexeme FROM authors, unnest(ARRAY[1], ARRAY['x']) u (a, b), generate_series(1, 1) g, unnest(to_tsvector('english', 'cats')) t WHERE id = 1
SELECT e.value, s.n FROM authors a CROSS JOIN LATERAL jsonb_array_elements('[1]') WITH ORDINALITY e LEFT JOIN LATERAL unnest(ARRAY[a.id]) s (n) ON true WHERE id = 1
SELECT x FROM authors, coalesce(id, 2) x WHERE id = 1
SELECT to_tsvector('english', 'fat cats') @@ to_tsquery('english', 'cat'), !! 'a'::tsquery, 'a'::tsquery <-> 'b'::tsquery, int4range(1,2) -|- int4range(2,3), int4range(1,2) &< int4range(2,3), int4range(1,2) &> int4range(2,3), inet '10.0.0.1' <<= inet '10.0.0.0/8', inet '10.0.0.0/8' >>= inet '10.0.0.1', name ^@ 'A', ||/ 27, @-@ lseg '((0,0),(1,0))', # path '((0,0),(1,1))', @@ circle '((0,0),1)', 'a' ~<~ 'b' FROM authors WHERE id = 1
SELECT 'a'::tsvector @@@ 'a'::tsquery FROM authors WHERE id = 1
SELECT int4range(1,2)&>int4range(2,3) FROM authors WHERE id = 1
SELECT 1 "Customer's ""name""", 2 AS "a\b", id AS "Ünï", id AS ünï, id AS a$b FROM authors WHERE id = 1
SELECT 1 AS "a""""b" FROM authors WHERE id = 1
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) v (a, b) JOIN authors ON id = a ORDER BY a
SELECT left(name, 1), right(name, 1), "left"(name, 1), pg_catalog.upper(name), isfinite(now()), age(date '2020-01-01', date '2019-01-01'), div(7, 2), format('%I', name), date_bin('1 day', timestamp '2020-01-01 12:00', timestamp '2001-01-01') FROM authors ORDER BY id
SELECT id AS key, id AS level, id AS order FROM authors ORDER BY key, level, "order"
SELECT count(*) AS count, max(id) max, min(id) first, 1 rows, 2 row, 3 next, 4 only, 5 search, 6 cycle, sum(id) cycle, sum(id) search FROM authors
SELECT cycle.id FROM (SELECT id FROM authors) cycle ORDER BY 1
SELECT top, sample, start, filter, over, zone, year, percent, current, groups, range, rollup, cube FROM (SELECT id, id, id, id, id, id, id, id, id, id, id, id, id FROM authors) t (top, sample, start, filter, over, zone, year, percent, current, groups, range, rollup, cube) ORDER BY 1
SELECT cube, rollup FROM (SELECT id, id FROM authors) t (rollup, cube) GROUP BY cube, rollup ORDER BY 1
SELECT id FROM authors a WHERE (SELECT count(*) FROM books WHERE author_id = a.id) >= ALL (SELECT 1) AND NOT EXISTS (SELECT 1 WHERE false) = true ORDER BY 1
SELECT B'1' # B'0', b'10'::int, x'f'::int, 1::bit(3) FROM authors WHERE id = 1
SELECT id, (duo).a, (o.duo).b, (duo).*, (ARRAY[duo])[1].b, (ROW(1, 2)).f2, (o).host FROM others o ORDER BY id
SELECT '{1}'::int ARRAY, CAST('{1}' AS int ARRAY), '{1}'::int[3], '{{1}}'::int[][] FROM authors WHERE id = 1
SELECT ROW(), ROW(authors.*), (1, 2) IN ((1, 2), (3, 4)), (1, 2) = (SELECT 1, 2), to_json(authors.*), authors IS NOT NULL, (authors.*)::text FROM authors WHERE id = 1
SELECT count(*) FROM books WHERE published BETWEEN CAST('2000-01-01' AS date) AND (CAST('2000-01-01' AS date) + interval '9000 days') AND CAST(price AS decimal(15,4)) / CAST(2 AS dec(15,4)) > 1
SELECT count(*) FROM ((SELECT DISTINCT id FROM books) EXCEPT (SELECT DISTINCT id FROM authors) EXCEPT (SELECT 7)) cool
SELECT at.amc, returns, channel, period, store, item, call, catalog, "30 days" FROM (SELECT count(*) amc, 1 returns, 2 channel, 3 period, 4 store, 5 item, 6 call, 7 catalog, sum(CASE WHEN pages <= 30 THEN 1 ELSE 0 END) AS "30 days" FROM books) at
SELECT a.name||' '||a.country member, b.title facility, CASE WHEN a.id = 0 THEN 1 ELSE b.pages*b.price END cost FROM authors a INNER JOIN books b ON a.id=b.author_id WHERE b.id<7 ORDER BY cost DESC, member, b.id
SELECT extract(month FROM cal.month) AS month, (cal.month + interval '1 month') - cal.month AS length FROM (SELECT generate_series(timestamp '2012-01-01', timestamp '2012-03-01', interval '1 month') AS month FROM authors WHERE id = 1) cal ORDER BY month
SELECT date, (SELECT sum(pages) FROM books WHERE published > dategen.date - interval '14 days') / 15 FROM (SELECT CAST(generate_series(timestamp '2012-08-01', '2012-08-03', '1 day') AS date) AS date) AS dategen ORDER BY dategen.date
SELECT trim(to_char(sum(pages)/2.0, '9999999999999999D99')) AS "Total Hours", ((sum(pages)+10)/20)*10 hours, lpad(CAST(1 AS char(5)),5,'0') zip FROM books
SELECT substr (name,1,1) AS letter, count(*) AS count FROM authors WHERE name ~ '[()A]' OR upper(name) LIKE 'B%' GROUP BY letter ORDER BY letter
SELECT string_agg(name, ',' ORDER BY id) FILTER (WHERE id > 1), array_agg(DISTINCT born ORDER BY born DESC NULLS LAST), json_agg(a ORDER BY id), bool_or(born IS NULL) FROM authors a
SELECT id, lag(pages, 1, 0) OVER w, nth_value(id, 2) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING), count(*) FILTER (WHERE in_print) OVER w, count(*) OVER (ORDER BY published RANGE interval '1' year PRECEDING) FROM books WINDOW w AS (PARTITION BY author_id ORDER BY id) ORDER BY 1
SELECT - col0 * + - 3 col1, + - ( + col0 ) - - 2 AS col2, CAST ( NULL AS INTEGER ) / - COUNT ( * ) OVER (), NULLIF ( + 1, - col0 ) FROM (SELECT id col0 FROM authors) cor0 WHERE NOT ( NULL ) IS NOT NULL AND NOT - col0 NOT BETWEEN - 9 AND + 9 AND ( + col0 ) NOT IN ( - 1, + 7 ) ORDER BY 1
SELECT ALL + COUNT ( ALL - id ), - MIN ( DISTINCT + id ), SUM ( - ( - ( id ) ) ), - - CAST ( + 5 AS REAL ) FROM ( authors AS cor0 CROSS JOIN (SELECT 1) cor1 )
SELECT (a.id) AS x, (id)+1, (SELECT (1)), ((id)) FROM authors a WHERE (id) IN ((1), (2)) AND ((id = 1) OR (id = 2)) ORDER BY (id)
SELECT * FROM (authors a JOIN books b USING (id)) AS x (a, b, c) ORDER BY 1
SELECT * FROM authors a, LATERAL (VALUES (a.id), (a.id + 1)) v (n) ORDER BY id, n
SELECT 1 FROM authors HAVING count(*) > 1
VALUES (1, 'a') UNION ALL SELECT id, name FROM authors ORDER BY 1, 2 LIMIT 3
WITH RECURSIVE x (n) AS (VALUES (1) UNION SELECT n + 1 FROM x, authors WHERE n < 3), recursive AS (SELECT 1) SELECT * FROM x, recursive ORDER BY 1
WITH "A b" (value, data) AS (SELECT id, name FROM authors), update AS (SELECT 1) SELECT value FROM "A b", update ORDER BY value
SELECT a.id FROM authors a WHERE (a.id, a.born) > ANY (SELECT id, pages FROM books) AND ROW(id, 1) <> ALL (SELECT 1, 1) ORDER BY 1
SELECT 'NaN'::float8, 'infinity'::date, 1e-3, 1E+3, 0.10, 00012, 9223372036854775808, 1.e0, -.5, true::text, 't'::boolean AND NOT 'f', NULL IS UNKNOWN, NULL::int FROM authors WHERE id = 1
SELECT date '2020-01-01' + time '1:00', time with time zone '1:00+02', timestamp without time zone '2020-01-01', timestamptz '2020-01-01', interval '1' year + interval '2' month, interval '1:2' minute to second, interval '1 2:3:4.567' day to second(1), char 'abc', character(2) 'abc', text 'a', real '1', int '1', smallint '1', boolean 't', bytea 'a', json '1', numeric '1.5', decimal '1' FROM authors WHERE id = 1
SELECT extract(century FROM date '2020-01-01'), extract(decade FROM date '2020-01-01'), extract(doy FROM date '2020-01-01'), extract(isodow FROM date '2020-01-01'), extract(microseconds FROM time '1:00'), extract(quarter FROM date '2020-01-01'), extract(week FROM date '2020-01-01'), extract(mon FROM date '2020-01-01'), extract(hours FROM time '1:00'), extract(timezone FROM now()), extract(millisecond FROM time '1:00'), date_part('day', date '2020-01-01' + 1) FROM authors WHERE id = 1
SELECT 'a' < 'B' COLLATE "C", ('a' COLLATE "POSIX") || 'b', 'a' COLLATE "de-x-icu" < 'B', 'a' COLLATE ucs_basic FROM authors WHERE id = 1
SELECT 'a' SIMILAR TO 'a|b', 'a' NOT ILIKE 'A', 'a' ~~ 'a', 'a' !~~* 'A', 'a' !~* 'b', 'a\' LIKE 'a\\', 'a%' LIKE 'a\%' ESCAPE '\', 'a' LIKE 'a' ESCAPE E'\\' FROM authors WHERE id = 1
SELECT char_length('a'), bit_length('a'), chr(65), user IS NULL, "numeric"(1), "substring"('ab', 2), "position"('ab', 'b'), pg_catalog.extract('day', date '2020-01-02'), "overlaps"(date '2020-01-01', date '2020-01-02', date '2020-01-01', date '2020-01-02'), "timestamp"(date '2020-01-01'), "interval"(time '1:00') FROM authors WHERE id = 1
SELECT 5 & 3 | 8, ~5, 1<<2, 8>>1, 5#3, @(-1), @ id, |/4, 2^2, 1<>2, 1!=2, 1<=2 FROM authors WHERE id = 1
SELECT json_build_object('a', 1), json_object('{a,1}'), json_object(ARRAY['a'], ARRAY['b']), json_array_length('[]'), jsonb_path_query_first('{"a":1}', '$.a'), '{"a":1}'::jsonb #- '{a}', '{"a":1}'::jsonb ?& ARRAY['a'], '1'::jsonb <@ '[1]', '{"a":1}'::json->'a', '{"a":1}'::jsonb||'{}' FROM authors WHERE id = 1
SELECT point(1,1) ?- point(2,1), point(1,1) ?| point(1,2), ?- lseg '((0,0),(1,0))', box '((0,0),(1,1))' <<| box '((3,3),(4,4))', box '((0,0),(1,1))' |>> box '((3,3),(4,4))', box '((0,0),(1,1))' &<| box '((3,3),(4,4))', box '((0,0),(1,1))' |&> box '((3,3),(4,4))', point(1,1) ~= point(1,1), lseg '((0,0),(1,0))' ?# box '((0,0),(1,1))', point(0,0) ## box '((1,1),(2,2))', lseg '((0,0),(1,0))' ?-| lseg '((0,0),(0,1))', lseg '((0,0),(1,0))' ?|| lseg '((0,1),(1,1))', box '((0,0),(1,1))' <^ box '((3,3),(4,4))', int4range(1,2)&>int4range(2,3), 'a'::tsvector @@@ 'a'::tsquery FROM authors WHERE id = 1
SELECT id, generate_series(1, 2), unnest(list) FROM others ORDER BY 1, 2
SELECT k.k, t.a, j.key FROM others, jsonb_object_keys(doc) k, regexp_split_to_table('a', ',') t (a), jsonb_each(doc) j WHERE id = 1
SELECT p.a, p.b FROM others, jsonb_populate_record(NULL::pair, '{"a": 1}') p WHERE id = 1
SELECT g.g, g.n FROM authors, generate_series(1, 1) WITH ORDINALITY g (g, n), generate_series(1, 1) WHERE id = 1 AND generate_series.generate_series = 1
SELECT g.g, g.ordinality FROM authors, pg_catalog.generate_series(1, 1) WITH ORDINALITY g WHERE id = 1
SELECT id FROM authors ORDER BY id FOR READ ONLY
SELECT id AS select, id AS from, id AS array, id AS isnull, id AS only, id AS using FROM authors ORDER BY 1
SELECT max(id) + 1 next, min(id) - 1 prior, count(*) total, 1 at, 2 zone, 3 escape, 4 collate2, 5 lateral, 6 "x" FROM authors
SELECT values.id FROM authors values ORDER BY 1
SELECT id FROM (SELECT id, id AS values FROM authors) t WHERE id IN (values, 2) AND (values) > 0 ORDER BY 1
SELECT id FROM (SELECT id, id AS exists, id AS rows, id AS unbounded, id AS limit2, id AS nulls, id AS first, id AS fetch2, id AS grouping, id AS sets FROM authors) t GROUP BY id, grouping, sets, nulls, first, rows, exists ORDER BY nulls, first, rows, exists
SELECT count(*) FROM ONLY books b JOIN ONLY authors a ON a.id = b.author_id, ONLY loans
SELECT count(*), 1 AS table FROM (TABLE books) b WHERE EXISTS (TABLE loans)
SELECT a.id AS k, name, a::text FROM (authors a JOIN books b ON b.author_id = a.id) GROUP BY k ORDER BY 1
SELECT now() = current_timestamp, pg_typeof(localtime(2)), pg_typeof(current_time), (now())::date, CASE WHEN false THEN NULL ELSE current_date END, (SELECT current_date) FROM authors WHERE id = 1
SELECT id FROM authors WHERE id NOT NULL -- invalid
SELECT id year FROM authors -- invalid
SELECT id FROM authors WHERE id == 1 -- invalid
SELECT [1] FROM authors -- invalid
SELECT id, count(*) OVER (ORDER BY published RANGE BETWEEN '20 years' PRECEDING AND '1 day'::interval FOLLOWING), count(*) OVER (ORDER BY price RANGE '5.5' PRECEDING) FROM books ORDER BY id

-- Constants and constructors
SELECT ' { 1 , NULL ,"3" } '::int[], '{a b,"","NULL",\NULL,"x\"y\\",null}'::text[], '[0:1][2:2]={{t},{no}}'::bool[]
SELECT '{1.50,NaN}'::numeric[], '{1.25,2}'::numeric(3,1)[], '{abc,d}'::varchar(2)[], '{a}'::char(3)[], '{"\\x00ff"}'::bytea[]
SELECT '{2024-01-02 03:04+00,infinity}'::timestamptz[], '{1 day,-1 mon}'::interval[], '{0044-03-15 BC}'::date[]
SELECT '{1,2'::int[]
SELECT '{{1},{2,3}}'::int[]
SELECT '{1,x}'::int[]
SELECT '{{{{{{{1}}}}}}}'::int[]
SELECT '[2:1]={}'::int[]
SELECT ARRAY[1, 2.5, NULL], ARRAY['a', 'b c'], ARRAY[ARRAY[1, 2], ARRAY[3, 4]], ARRAY[]::int[] AS e, ARRAY['1', '2']::int[] AS n
SELECT ARRAY[ARRAY[1], ARRAY[2, 3]]
SELECT id, ARRAY[small, big], ARRAY[free, fixed], ARRAY[f4], ARRAY[f8] FROM numbers ORDER BY id
SELECT id, ARRAY[day], ARRAY[clock], ARRAY[local], ARRAY[instant], ARRAY[span], (ARRAY[span])[1] AS s, (ARRAY[instant])[1] AS i FROM moments ORDER BY id
SELECT id, ARRAY[bytes], ARRAY[padded], ARRAY[bounded] FROM words ORDER BY id
SELECT id, list::text[] AS t, list::float8[] AS f, list::text AS s, list::text::int8[] AS b FROM others ORDER BY id
-- Subscripts and slices
SELECT id, list[1] AS a, list[2] AS b, list[0] AS c, list[1][1] AS d, list[2:] AS e, list[:1] AS f, list[5:6] AS g FROM others ORDER BY id
SELECT a[2][0] AS x, a[3] AS y, a[3:3] AS z, a[2:9][0:0] AS w, a[1:1][1:1][1:1] AS v FROM (VALUES ('[2:3][-1:0]={{1,2},{3,4}}'::int[])) t (a)
-- ANY and ALL
SELECT id, small = ANY ('{7,2}'), small <> ALL ('{7,NULL}'), small > ALL ('{}'), small < ANY (ARRAY[0, id]), big = ANY (ARRAY[0, 1.5]) FROM numbers ORDER BY id
SELECT id, free = ANY ('{1.5,NaN}'), fixed = ANY (ARRAY[2.5, 10000]), f4 = ANY ('{0.1,0}'), f4 = ANY (ARRAY[0.1]), f8 >= ALL ('{NaN}') FROM numbers ORDER BY id
SELECT id, padded = ANY ('{ab,"B  "}'), bounded = ANY ('{"ab "}'), icu < ANY ('{B}'), bytes < ANY ('{B}') FROM words ORDER BY id
SELECT id, 1 = ANY (list), 2 = ANY (list), 2 <> ALL (list), NULL = ANY (list), id = ALL (list) FROM others ORDER BY id
SELECT id, bytes LIKE ANY (ARRAY['a%', '_']), bytes NOT ILIKE ALL ('{a%,NULL}') FROM words ORDER BY id
-- Equality and order
SELECT a FROM (VALUES ('{1,2}'::int[]), ('{1}'), ('{}'), (NULL), ('{1,NULL}'), ('{{1,2}}'), ('[0:1]={1,2}'), ('{-1,9}'), ('{10}')) t (a) ORDER BY a
SELECT count(DISTINCT a), min(a), max(a) FROM (VALUES ('{1.0}'::numeric[]), ('{1.00}'), ('{-2,NULL}'), ('{NaN}')) t (a)
SELECT ARRAY[icu] FROM words ORDER BY 1
SELECT id, list = '{1,NULL}', list < ARRAY[1], list @> '{1}', list <@ '{1,NULL}', list && ARRAY[NULL, 1] FROM others ORDER BY id
SELECT ARRAY[1] = ARRAY[1::int8] -- invalid
-- Functions
SELECT id, list || 3, 0 || list, list || '{4}', list || ARRAY[1.5], array_append(list, NULL), array_cat(NULL, list), array_prepend(id, list) FROM others ORDER BY id
SELECT '{{1,2}}'::int[] || '{3,4}'::int[], '[0:0]={1}'::int[] || 2, 0 || '[5:5]={1}'::int[]
SELECT '{{1,2}}'::int[] || 3
SELECT '{{1,2}}'::int[] || '{3}'::int[]
SELECT id, cardinality(list), array_length(list, 1), array_lower(list, 1), array_upper(list, 2), array_ndims(list), array_dims(list) FROM others ORDER BY id
SELECT id, array_remove(list, NULL), array_remove(list, 1), array_replace(list, NULL, 0), array_position(list, NULL), array_position(list, 1, 2), array_positions(list, 1) FROM others ORDER BY id
SELECT id, array_to_string(list, ', '), array_to_string(list, '', '?'), array_to_string(list, NULL) FROM others ORDER BY id
SELECT id, string_to_array(bytes, ' '), string_to_array(bytes, NULL, 'a'), string_to_array(bytes, '') FROM words ORDER BY id
-- Aggregates and sets
SELECT array_agg(small ORDER BY id), array_agg(DISTINCT coarse), array_agg(ARRAY[id, small] ORDER BY id), array_agg(id) FILTER (WHERE false) FROM numbers
SELECT array_agg(list ORDER BY id) FROM others
SELECT id, item FROM others, unnest(list) item ORDER BY id, item
SELECT unnest('{{a,NULL},{"b c",d}}'::text[])
SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a'], NULL::bool[]) WITH ORDINALITY
SELECT * FROM generate_subscripts('[3:5]={1,2,3}'::int[], 1, true)
SELECT * FROM generate_series(2147483645, 2147483647, 2)
SELECT * FROM generate_series(3000000002, 3000000000, -1)
SELECT * FROM generate_series(0, 1, 0.25)
SELECT * FROM generate_series(1, NULL)
SELECT * FROM generate_series(1, 2, 0)
SELECT * FROM string_to_table('a,,b', ',', '')

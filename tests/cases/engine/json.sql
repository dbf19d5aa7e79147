-- Input
SELECT t::json, t::jsonb, t::json::jsonb::json AS j FROM (VALUES (' { "b" : 1.0e1, "aa":"\u00e9\/\n", "b":-0.0, "a":[ 1E+2 , null ] } '), ('12345678901234567890123456789012345678901234567890.10')) v (t)
SELECT '{"a": 1,}'::json
SELECT '01'::jsonb
SELECT '"\u0000"'::json
SELECT '"\u0000"'::jsonb
SELECT '"\ud83d"'::jsonb
SELECT '1e999999'::jsonb
-- Reaching in
SELECT id, doc -> 'a', doc -> 'a' -> -1, doc -> 'a' ->> 1, doc ->> 'b', doc #> '{a,0}', doc #>> '{}', doc -> 0, doc #> '{a,NULL}' FROM others ORDER BY id
SELECT id, doc['a'][1] AS x, doc['a']['0'] AS y, doc[0] AS z, jsonb_extract_path_text(doc, 'a', '1'), jsonb_typeof(doc), jsonb_array_length(doc -> 'a') FROM others ORDER BY id
SELECT j -> 'a', j #> '{a,b}', j ->> 'c', j -> 'c', json_typeof(j -> 'a'), json_strip_nulls(j) FROM (VALUES ('{"a": {"b" : [1,  null], "n": null}, "a": 2, "c": "\u0041"}'::json)) v (j)
SELECT jsonb_array_length(doc) FROM others
SELECT (doc #> '{a,1}')::int AS i, (doc #> '{a,1}')::numeric AS n, (doc #> '{a,1}')::float8 AS f, (doc #>> '{a,0}')::int AS t, 'true'::jsonb::bool FROM others WHERE id = 1
SELECT doc::int FROM others
-- Tests
SELECT id, doc @> '{"a": [2.5]}', doc @> '{"a": 1}', doc <@ '[null]', doc -> 'a' @> '1', doc ? 'a', doc ?| '{b,NULL}', doc ?& '{a,NULL}' FROM others ORDER BY id
SELECT '[1, [2, 3]]'::jsonb @> '[[3], 1, 1]', '[[2]]'::jsonb @> '[2]', '["a"]'::jsonb ? 'a', '"a"'::jsonb ? 'a'
SELECT id, doc = '{"a": [1.0, 2.5]}', doc <> 'null', doc IN ('null', '1') FROM others ORDER BY id
SELECT count(DISTINCT j) FROM (VALUES ('{"a": 1}'::jsonb), ('{"a": 1.0}'), ('{"a": "1"}'), ('[]'), ('{}')) v (j)
SELECT j FROM (VALUES ('10'::jsonb), ('9.5'), ('null'), ('[]'), ('[2]'), ('[1, 1]'), ('true'), ('{}'), (NULL)) v (j) ORDER BY j
SELECT to_jsonb(icu) AS j, jsonb_build_object('a', icu) ->> 'a' < 'a' FROM words ORDER BY j
SELECT jsonb_agg(DISTINCT jsonb_build_object(id % 2, doc)) FROM others
SELECT '1'::json = '1'::json -- invalid
-- Changing
SELECT id, doc || '{"b": 1, "a": 0}', doc || '[1]', doc || 'x'::text FROM others ORDER BY id
SELECT doc - 'a', (doc -> 'a') - 0, doc - '{a,b}'::text[], doc #- '{a,-1}', jsonb_pretty(doc || '{"e": {}}') FROM others WHERE id = 1
SELECT doc - 'a' FROM others
SELECT jsonb_set(doc, '{a,0}', '"x"'), jsonb_set(doc, '{a,9}', '0'), jsonb_set(doc, '{a,-9}', '0'), jsonb_set(doc, '{b}', '0', false), jsonb_set(doc, '{b,c}', '0'), jsonb_insert(doc, '{a,0}', '7', true) FROM others WHERE id = 1
SELECT jsonb_set(doc, '{a,x}', '0') FROM others WHERE id = 1
SELECT jsonb_insert(doc, '{a}', '0') FROM others WHERE id = 1
SELECT jsonb_strip_nulls('{"a": null, "b": [null, {"c": null}]}')
-- Building
SELECT id, to_json(free), to_jsonb(f8), to_json(f8) AS j, json_build_array(small, fixed, f4, NULL), jsonb_build_object('w', wide, id, big) FROM numbers ORDER BY id
SELECT id, json_build_object('d', day, 'c', clock, 'l', local, 'i', instant, 's', span), to_jsonb(ARRAY[instant]) FROM moments ORDER BY id
SELECT id, json_build_array(doc, state, key, raw, list, host, during), to_json(ARRAY[[true], [NULL::bool]]), json_build_object() FROM others ORDER BY id
SELECT json_build_object('a')
SELECT json_build_object(NULL, 1)
SELECT jsonb_build_object(ARRAY[1], 1)
-- Aggregates and sets
SELECT json_agg(list ORDER BY id), jsonb_agg(doc ORDER BY id), json_object_agg(id, state ORDER BY id), jsonb_object_agg(id % 2, id ORDER BY id) FROM others
SELECT json_object_agg(state, id) FROM others
SELECT jsonb_object_agg(state, id) FROM others
SELECT id, value FROM others, jsonb_array_elements(doc -> 'a') ORDER BY id, value
SELECT * FROM json_array_elements_text('["a", null, [1,  2]]')
SELECT * FROM json_each('{"b": [1,  2], "a": null, "b": "x"}')
SELECT * FROM jsonb_each_text('{"b": [1,  2], "a": null}')
SELECT jsonb_object_keys('{"bb": 1, "c": 2}')
SELECT * FROM jsonb_each('[]')

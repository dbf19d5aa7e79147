SELECT id, state FROM others ORDER BY state, id
SELECT id, state = 'new', state <> 'lent', state > 'lent', 'lost' <= state, state BETWEEN 'new' AND 'lent', state IN ('lent', 'lost') FROM others ORDER BY id
SELECT id, state = ANY ('{new,lent}'), state > ALL ('{new,lent}'), state IS NULL, state IS DISTINCT FROM 'new' FROM others ORDER BY id
SELECT id FROM others WHERE state = 'gone'
SELECT id FROM others WHERE state = ANY ('{gone}')
SELECT coalesce(state, 'gone') FROM others
SELECT id FROM others WHERE state = 'new'::text -- invalid
SELECT min(state), max(state), count(DISTINCT state) FROM others
SELECT coalesce(state, 'lent') AS s, count(*) FROM others GROUP BY 1 ORDER BY 1
SELECT id, greatest(state, 'lent'), nullif(state, 'new') FROM others ORDER BY CASE WHEN id < 3 THEN state ELSE 'lent' END
SELECT a.id, b.id FROM others a JOIN others b ON a.state = b.state OR a.state < b.state ORDER BY 1, 2
SELECT state FROM others UNION SELECT state FROM others ORDER BY 1 DESC
SELECT id, rank() OVER (ORDER BY state) FROM others ORDER BY id
SELECT state::text AS t, concat(state, '!'), state || '?' FROM others ORDER BY 1, 2, 3
SELECT array_agg(state ORDER BY state) FROM others
SELECT state FROM others UNION ALL SELECT 'gone'
SELECT xmlelement(name o, xmlattributes(state), xmlforest(state, key, raw, doc)) FROM others ORDER BY id

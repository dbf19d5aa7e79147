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

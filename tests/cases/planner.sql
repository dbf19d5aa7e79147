-- Joins
SELECT a.id, b.id, l.id FROM authors a LEFT JOIN books b ON b.author_id = a.id AND b.pages > 100 LEFT JOIN loans l ON l.book_id = b.id AND l.days = 21 ORDER BY 1, 2, 3
SELECT a.id, b.id, l.id FROM authors a LEFT JOIN (books b JOIN loans l ON l.book_id = b.id AND l.fee > 1.8) ON b.author_id = a.id ORDER BY 1, 2, 3
SELECT a.id, b.id FROM authors a FULL JOIN books b ON b.author_id = a.id AND a.born < 1960 AND b.in_print ORDER BY 1, 2
SELECT a.id, b.id FROM authors a FULL JOIN books b ON b.author_id = a.id WHERE a.id IS NULL OR b.id IS NULL ORDER BY 1, 2
SELECT a.id, b.id FROM authors a FULL JOIN books b ON false ORDER BY 1, 2
SELECT a.id, b.id, l.id FROM loans l RIGHT JOIN books b ON l.book_id = b.id AND l.id < 4 RIGHT JOIN authors a ON a.id = b.author_id WHERE coalesce(l.days, 7) = 7 ORDER BY 1, 2, 3
SELECT a.id, b.id FROM authors a LEFT JOIN books b ON a.born = 1950 AND b.pages = 96 ORDER BY 1, 2
SELECT a.id, b.id FROM authors a LEFT JOIN books b ON b.author_id = a.id WHERE (b.pages > 100) IS NOT TRUE ORDER BY 1, 2
SELECT a.id, s.one, s.pages, s.missing FROM authors a LEFT JOIN (SELECT author_id, 1 AS one, coalesce(pages, -1) AS pages, price IS NULL AS missing FROM books) s ON s.author_id = a.id ORDER BY 1, 3
SELECT a.id FROM authors a LEFT JOIN (SELECT author_id, 'x' AS mark FROM books) s ON s.author_id = a.id WHERE s.mark IS NULL ORDER BY 1
SELECT id, a.id, b.id, l.id FROM authors a FULL JOIN books b USING (id) FULL JOIN (SELECT id FROM loans WHERE id BETWEEN 7 AND 10) l USING (id) ORDER BY 1
SELECT * FROM authors NATURAL RIGHT JOIN books ORDER BY id
SELECT j.name, j.title FROM (authors JOIN books USING (id)) j WHERE j.id > 2 ORDER BY j.id
SELECT x, y, title FROM authors a (x, y) JOIN books b (z, x) USING (x) ORDER BY z
SELECT b.id, c.id FROM books b JOIN books c ON b.price IS NOT DISTINCT FROM c.price AND b.id <= c.id LEFT JOIN authors a ON a.id = c.author_id ORDER BY 1, 2
SELECT b.id, count(*) FROM books b, loans l, authors a WHERE (l.book_id = b.id AND a.id = b.author_id AND l.days = 7) OR (l.book_id = b.id AND a.id = b.author_id AND a.born > 1960) GROUP BY 1 ORDER BY 1
SELECT a.id, b.id FROM authors a LEFT JOIN books b ON b.author_id = a.id AND EXISTS (SELECT FROM loans l WHERE l.book_id = b.id AND l.id < a.id * 3) ORDER BY 1, 2
SELECT a.id, b.id FROM authors a LEFT JOIN books b ON b.id = (SELECT min(id) FROM books c WHERE c.author_id = a.id) ORDER BY 1
SELECT band.name, count(b.id) FROM (VALUES ('thin', 0, 99), ('fat', 100, 5000), ('none', -9, -1)) band (name, low, high) LEFT JOIN books b ON b.pages BETWEEN low AND high GROUP BY 1 ORDER BY 1
SELECT t0.title, t19.name, t38.fee FROM books t0, authors t1, loans t2, books t3, authors t4, loans t5, books t6, authors t7, loans t8, books t9, authors t10, loans t11, books t12, authors t13, loans t14, books t15, authors t16, loans t17, books t18, authors t19, loans t20, books t21, authors t22, loans t23, books t24, authors t25, loans t26, books t27, authors t28, loans t29, books t30, authors t31, loans t32, books t33, authors t34, loans t35, books t36, authors t37, loans t38, books t39 WHERE t0.id = t7.id AND t7.id = t14.id AND t14.id = t21.id AND t21.id = t28.id AND t28.id = t35.id AND t35.id = t2.id AND t2.id = t9.id AND t9.id = t16.id AND t16.id = t23.id AND t23.id = t30.id AND t30.id = t37.id AND t37.id = t4.id AND t4.id = t11.id AND t11.id = t18.id AND t18.id = t25.id AND t25.id = t32.id AND t32.id = t39.id AND t39.id = t6.id AND t6.id = t13.id AND t13.id = t20.id AND t20.id = t27.id AND t27.id = t34.id AND t34.id = t1.id AND t1.id = t8.id AND t8.id = t15.id AND t15.id = t22.id AND t22.id = t29.id AND t29.id = t36.id AND t36.id = t3.id AND t3.id = t10.id AND t10.id = t17.id AND t17.id = t24.id AND t24.id = t31.id AND t31.id = t38.id AND t38.id = t5.id AND t5.id = t12.id AND t12.id = t19.id AND t19.id = t26.id AND t26.id = t33.id AND t21.id > 1 ORDER BY t0.id

-- Lateral
SELECT a.name, top.id, top.price FROM authors a LEFT JOIN LATERAL (SELECT id, price FROM books WHERE author_id = a.id ORDER BY price DESC, id LIMIT 2) top ON true ORDER BY 1, 2
SELECT b.id, s.* FROM books b, LATERAL (SELECT count(*), sum(fee), max(taken) FROM loans WHERE book_id = b.id) s ORDER BY 1
SELECT b.id, half, quarter FROM books b CROSS JOIN LATERAL (SELECT pages / 2 AS half) h CROSS JOIN LATERAL (SELECT half / 2 AS quarter) q WHERE quarter > 30 ORDER BY 1
SELECT b.id, v.* FROM books b JOIN authors a ON a.id = b.author_id, LATERAL (VALUES ('pages', b.pages), ('born', a.born)) v (what, amount) ORDER BY 1, 2
SELECT a.id, u.n FROM authors a, LATERAL (SELECT id FROM books WHERE author_id = a.id UNION SELECT book_id FROM loans WHERE id = a.id) u (n) ORDER BY 1, 2
SELECT b.id, g.days, g.n FROM books b LEFT JOIN LATERAL (SELECT days, count(*) AS n FROM loans WHERE book_id <= b.author_id GROUP BY days) g ON g.n > b.id ORDER BY 1, 2
SELECT a.id, s.* FROM authors a LEFT JOIN LATERAL (SELECT a.born, b.id, rank() OVER (ORDER BY b.pages) FROM books b WHERE b.author_id >= a.id * 3) s ON true ORDER BY 1, 3

-- Subqueries
SELECT id, (SELECT count(*) FROM books b WHERE b.author_id = a.id), (SELECT coalesce(sum(pages), 0) + a.id FROM books b WHERE b.author_id = a.id) FROM authors a ORDER BY 1
SELECT id FROM authors a WHERE (SELECT count(*) FROM books b WHERE b.author_id = a.id) = 0 ORDER BY 1
SELECT id, (SELECT count(*) FROM books b WHERE b.author_id = a.id GROUP BY author_id), (SELECT count(*) FROM books b WHERE b.author_id = a.id HAVING count(*) < 2) FROM authors a ORDER BY 1
SELECT id, (SELECT name FROM authors a WHERE a.id = b.author_id) FROM books b ORDER BY 2, 1
SELECT id, (SELECT title FROM books b WHERE b.author_id = a.id) FROM authors a
SELECT id, CASE WHEN id > 2 THEN (SELECT title FROM books b WHERE b.author_id = a.id) END FROM authors a ORDER BY 1
SELECT id, (SELECT l.id FROM loans l WHERE l.book_id = b.id ORDER BY fee DESC, l.id LIMIT 1 OFFSET 1) FROM books b ORDER BY 1
SELECT id, (SELECT count(*) FROM loans l WHERE l.days < b.pages / 10 OR b.pages IS NULL) FROM books b ORDER BY 1
SELECT id, author_id IN (SELECT book_id FROM loans), author_id NOT IN (SELECT id FROM authors), author_id NOT IN (SELECT id FROM authors WHERE false) FROM books ORDER BY 1
SELECT id FROM books b WHERE id NOT IN (SELECT book_id FROM loans l WHERE l.id BETWEEN b.id + 1 AND b.id + 3) ORDER BY 1
SELECT id, pages > ALL (SELECT days * 10 FROM loans WHERE book_id = b.id AND id < 15), price <= ANY (SELECT fee FROM loans WHERE book_id = b.id), author_id <> SOME (SELECT id FROM authors WHERE id < b.id) FROM books b ORDER BY 1
SELECT id FROM books b WHERE pages > 1000 OR EXISTS (SELECT FROM authors a WHERE a.id = b.author_id AND born > 1960) OR id IN (SELECT days FROM loans) ORDER BY 1
SELECT id FROM authors a WHERE NOT EXISTS (SELECT FROM books b WHERE b.author_id = a.id AND NOT EXISTS (SELECT FROM loans l WHERE l.book_id = b.id AND l.id < a.id * 2 + 1)) ORDER BY 1
SELECT id, (SELECT max((SELECT count(*) FROM loans l WHERE l.book_id = b.id AND l.days > a.id * 5)) FROM books b WHERE b.author_id = a.id) FROM authors a ORDER BY 1
SELECT id, EXISTS (SELECT max(id) FROM books WHERE author_id = a.id), EXISTS (SELECT FROM books WHERE author_id = a.id OFFSET 2), EXISTS (SELECT 1 / 0 FROM books WHERE author_id = a.id) FROM authors a ORDER BY 1
SELECT id FROM authors a WHERE EXISTS (SELECT id FROM books WHERE author_id = a.id EXCEPT SELECT book_id FROM loans WHERE id <= a.id * 2) ORDER BY 1
SELECT id, (SELECT count(*) FROM books b LEFT JOIN loans l ON l.book_id = b.id AND l.id < a.id WHERE l.id IS NULL) FROM authors a ORDER BY 1
SELECT author_id, (SELECT name FROM authors a WHERE a.id = b.author_id), count(*) FROM books b GROUP BY author_id HAVING count(*) >= (SELECT count(*) FROM loans l WHERE l.id = b.author_id) ORDER BY 1
SELECT author_id, (SELECT count(*) FROM loans l WHERE l.book_id = max(b.id)) FROM books b GROUP BY author_id ORDER BY 1
SELECT (SELECT sum(b.pages) FROM authors WHERE id = 1) FROM books b
SELECT (SELECT count(*) FROM loans WHERE book_id = b.id) AS loans, count(*) FROM books b GROUP BY 1 ORDER BY 1
SELECT id FROM books b ORDER BY (SELECT sum(fee) FROM loans WHERE book_id = b.id) DESC NULLS LAST, id LIMIT 5
SELECT id, (SELECT pages), (SELECT (SELECT b.price * 2) WHERE b.in_print) FROM books b ORDER BY 1
SELECT id, author_id IN (VALUES (1), (b.id)) FROM books b ORDER BY 1
SELECT id, ARRAY(SELECT b.id FROM books b WHERE b.author_id = a.id ORDER BY b.id DESC), ARRAY(SELECT DISTINCT title FROM books WHERE id < 5 ORDER BY 1) FROM authors a ORDER BY 1
SELECT id FROM books WHERE id = ANY (ARRAY(SELECT days / 7 FROM loans)) ORDER BY 1
SELECT id, (SELECT title FROM books b WHERE b.id = a.born) FROM authors a GROUP BY name -- invalid
SELECT (SELECT id, name FROM authors) FROM books -- invalid
SELECT 1 FROM books b, (SELECT name FROM authors WHERE id = b.author_id) a -- invalid

-- Rows
SELECT id FROM books WHERE (author_id, pages) IN ((1, 320), (2, NULL), (3, 1200)) ORDER BY 1
SELECT id, (author_id, pages) > (1, 96), (author_id, pages) = (2, 0), (author_id, pages) <> (1, NULL), (pages, price) IS NULL, ROW(pages, price) IS NOT NULL, (author_id, pages) IS DISTINCT FROM (2, NULL) FROM books ORDER BY 1
SELECT id FROM loans WHERE (book_id, fee) IN (SELECT book_id, max(fee) FROM loans JOIN books b ON b.id = book_id GROUP BY book_id) ORDER BY 1
SELECT id, (id, author_id * 7) NOT IN (SELECT book_id, days FROM loans WHERE id < 7), (id, author_id) = (SELECT id, id FROM authors WHERE id = b.id), (author_id, id) < ALL (SELECT id, born FROM authors WHERE id > 1) FROM books b ORDER BY 1

-- WITH
WITH takings AS (SELECT b.author_id, l.days, sum(fee) AS total FROM loans l JOIN books b ON b.id = l.book_id GROUP BY 1, 2) SELECT name, days, total FROM takings t JOIN authors a ON a.id = t.author_id WHERE total > (SELECT avg(total) * 1.1 FROM takings u WHERE u.author_id = t.author_id) ORDER BY 1, 2
WITH books AS (SELECT id * 2 AS id FROM books), twice (n) AS MATERIALIZED (SELECT id FROM books JOIN authors USING (id)) SELECT * FROM twice x, twice y, (WITH books AS (SELECT max(id) FROM books) SELECT * FROM books) z ORDER BY 1, 2
WITH unused AS (SELECT 1 / (id - id) FROM books) SELECT count(*) FROM authors
SELECT id, (WITH own AS (SELECT pages FROM books WHERE author_id = a.id) SELECT count(*) FROM own x JOIN own y ON x.pages <= y.pages) FROM authors a ORDER BY 1
WITH RECURSIVE chain (id, depth, path) AS (SELECT id, 0, name::text FROM authors WHERE id = 1 UNION ALL SELECT b.id, depth + 1, path || '/' || b.id FROM chain c JOIN books b ON b.author_id = c.id AND b.id <> c.id) SELECT * FROM chain ORDER BY path
WITH RECURSIVE reach (id) AS (SELECT 5 UNION SELECT b.author_id FROM reach r JOIN books b USING (id)) SELECT r.id, a.name FROM reach r LEFT JOIN authors a USING (id) ORDER BY 1
WITH RECURSIVE walk AS (SELECT id, ARRAY[id] AS seen FROM books WHERE id = 5 UNION ALL SELECT b.author_id, seen || b.author_id FROM walk w JOIN books b USING (id) WHERE b.author_id <> ALL (seen)) SELECT * FROM walk ORDER BY 1
WITH RECURSIVE n (i) AS (SELECT min(id) FROM books UNION ALL SELECT i + 1 FROM n) SELECT i FROM n LIMIT 4
SELECT id, (WITH RECURSIVE up (id) AS (SELECT b.author_id UNION SELECT author_id FROM books JOIN up USING (id)) SELECT count(id) FROM up) FROM books b ORDER BY 1
WITH RECURSIVE n (i) AS (SELECT id FROM books UNION ALL SELECT i + 0.5 FROM n WHERE i < 3) SELECT * FROM n -- invalid

-- Grouping
SELECT a.name, b.in_print, count(*), sum(price), GROUPING(a.name, b.in_print) FROM books b LEFT JOIN authors a ON a.id = b.author_id GROUP BY ROLLUP (a.name, b.in_print) ORDER BY 5, 1, 2
SELECT author_id, days, avg(fee), count(DISTINCT b.id) FROM books b JOIN loans l ON l.book_id = b.id GROUP BY CUBE (author_id, days) HAVING author_id IS NULL OR GROUPING(days) = 1 ORDER BY GROUPING(author_id, days), 1, 2
SELECT author_id, pages, sum(author_id), max(pages) FROM books GROUP BY GROUPING SETS (author_id, (pages), (), ()) ORDER BY 1, 2, 3, 4
SELECT author_id, in_print, pages, count(*) FROM books GROUP BY author_id, ROLLUP ((in_print, pages)) ORDER BY 1, 2, 3, 4
SELECT author_id, count(*), sum(pages) FROM books WHERE id < 0 GROUP BY ROLLUP (author_id)
SELECT * FROM (SELECT author_id, count(*) FROM books GROUP BY ROLLUP (author_id)) r WHERE author_id IS NULL ORDER BY 2
SELECT extract(year FROM taken) AS year, extract(month FROM taken) AS month, sum(days) FROM loans JOIN books b ON b.id = book_id GROUP BY ROLLUP (year, month) ORDER BY 1, 2, 3
SELECT sum(fee) AS total, author_id, b.id, GROUPING(author_id) + GROUPING(b.id) AS level, rank() OVER (PARTITION BY GROUPING(author_id) + GROUPING(b.id), CASE WHEN GROUPING(b.id) = 0 THEN author_id END ORDER BY sum(fee) DESC) FROM books b JOIN loans l ON l.book_id = b.id GROUP BY ROLLUP (author_id, b.id) ORDER BY level DESC, 2, 3
SELECT pages / 100 + 1 AS hundreds, (pages / 100 + 1) * 2, count(*) FILTER (WHERE in_print), count(DISTINCT price), count(DISTINCT title) FROM books GROUP BY pages / 100 + 1 HAVING min(id) < 7 ORDER BY count(*) DESC, hundreds
SELECT id % 2 AS id, count(*) FROM books GROUP BY id ORDER BY id, 2
SELECT 'one' FROM books HAVING 1 < 2
SELECT count(*), max(title) FROM books WHERE false GROUP BY 1 + 1
SELECT a.*, count(b.id), string_agg(b.title, '; ' ORDER BY b.id DESC), array_agg(b.pages ORDER BY b.id) FROM authors a LEFT JOIN books b ON b.author_id = a.id GROUP BY a.id ORDER BY a.id
SELECT a.born, sum(a.id), sum(b.price), count(DISTINCT b.id), avg(l.days) FROM authors a JOIN books b ON b.author_id = a.id JOIN loans l ON l.book_id = b.id GROUP BY 1 ORDER BY 1
SELECT GROUPING(pages) FROM books GROUP BY author_id -- invalid
SELECT id FROM books WHERE count(*) > 1 -- invalid
SELECT max(count(*)) FROM books GROUP BY author_id -- invalid

-- DISTINCT, set operations and limits
SELECT DISTINCT ON (a.name) a.name, b.id FROM books b LEFT JOIN authors a ON a.id = b.author_id ORDER BY a.name, b.pages DESC, b.id
SELECT * FROM (SELECT DISTINCT ON (author_id % 2, in_print) id, pages FROM books ORDER BY in_print, author_id % 2, id DESC) s WHERE pages < 1000 ORDER BY 1
SELECT DISTINCT ON (author_id) id FROM books ORDER BY pages -- invalid
SELECT DISTINCT author_id FROM books ORDER BY pages -- invalid
SELECT book_id FROM loans WHERE id < 23 INTERSECT ALL SELECT author_id FROM books ORDER BY 1
SELECT author_id, pages > 100 FROM books EXCEPT ALL SELECT id, true FROM authors ORDER BY 1, 2
SELECT id FROM authors UNION SELECT author_id FROM books INTERSECT SELECT days FROM loans EXCEPT SELECT 2.0 ORDER BY id DESC
(SELECT id, title FROM books ORDER BY pages DESC, id LIMIT 2) UNION ALL (SELECT id, name FROM authors ORDER BY id OFFSET 3) UNION ALL VALUES (0, NULL) ORDER BY 2, 1 LIMIT 4
SELECT kind, count(*), sum(amount) FROM (SELECT 'book' AS kind, author_id AS key, price AS amount FROM books UNION ALL SELECT 'loan', book_id, fee FROM loans UNION ALL SELECT 'author', id, NULL FROM authors) u JOIN authors a ON a.id = u.key WHERE kind <> 'loan' OR amount > 1 GROUP BY 1 ORDER BY 1
SELECT pages FROM books ORDER BY pages FETCH FIRST 2 ROWS WITH TIES
SELECT id FROM (SELECT l.id FROM loans l JOIN books b ON b.id = l.book_id ORDER BY b.pages DESC NULLS LAST, l.days FETCH NEXT 3 ROWS WITH TIES) s ORDER BY 1
SELECT s.id, a.name FROM (SELECT id, author_id FROM books ORDER BY id LIMIT 4) s JOIN authors a ON a.id = s.author_id WHERE s.id > 2 ORDER BY 1 LIMIT ALL OFFSET NULL
SELECT id FROM books LIMIT -1

-- Windows
SELECT id, sum(pages) OVER mine, count(*) OVER ranked, max(price) OVER (ranked ROWS 1 PRECEDING) FROM books WINDOW mine AS (PARTITION BY author_id), ranked AS (mine ORDER BY id) ORDER BY id
SELECT l.id, count(*) OVER (ORDER BY days RANGE BETWEEN 7 PRECEDING AND 6 FOLLOWING), sum(fee) OVER (ORDER BY fee DESC RANGE 0.25 PRECEDING) FROM loans l JOIN books b ON b.id = l.book_id ORDER BY 1
SELECT id, count(*) OVER (ORDER BY published RANGE BETWEEN interval '8 years' PRECEDING AND CURRENT ROW), min(id) OVER (ORDER BY rating NULLS FIRST RANGE BETWEEN 0.5 FOLLOWING AND 2 FOLLOWING), count(*) OVER (ORDER BY pages RANGE BETWEEN CURRENT ROW AND 300 FOLLOWING) FROM books ORDER BY 1
SELECT id, sum(id) OVER (ORDER BY pages GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING), avg(price) OVER (ORDER BY author_id DESC GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM books ORDER BY 1
SELECT id, ntile(3) OVER (ORDER BY id), ntile(20) OVER (ORDER BY id DESC), percent_rank() OVER w, cume_dist() OVER w, dense_rank() OVER w FROM books WINDOW w AS (ORDER BY pages) ORDER BY 1
SELECT id, first_value(title) OVER w, last_value(title) OVER w, nth_value(price, 2) OVER w, last_value(id) OVER (w ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) FROM books WINDOW w AS (PARTITION BY author_id ORDER BY id) ORDER BY 1
SELECT id, lag(pages, 1, -1) OVER w, lead(price, 2, 0) OVER w, lag(title, 2, 'none') OVER w, lag(id, -1) OVER w, lead(pages, 1, id) OVER w FROM books WINDOW w AS (ORDER BY id) ORDER BY 1
SELECT name, sum(fee), round(100 * sum(fee) / sum(sum(fee)) OVER (), 2), rank() OVER (ORDER BY count(*) DESC) FROM authors a JOIN books b ON b.author_id = a.id JOIN loans l ON l.book_id = b.id GROUP BY name ORDER BY 1
SELECT * FROM (SELECT b.title, l.id, row_number() OVER (PARTITION BY b.id ORDER BY fee DESC, l.id) AS place FROM books b JOIN loans l ON l.book_id = b.id) r WHERE place <= 2 AND id > 10 ORDER BY 2
SELECT min(id), max(id) FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS run FROM loans WHERE book_id IN (SELECT id FROM books WHERE pages > 0) AND id < 20) r GROUP BY run ORDER BY 1
SELECT DISTINCT author_id, count(*) FILTER (WHERE in_print) OVER (PARTITION BY author_id), bool_or(in_print) OVER (PARTITION BY author_id) FROM books ORDER BY 1
SELECT id, string_agg(title, ',') OVER (ORDER BY id ROWS 1 PRECEDING), array_agg(id) OVER (ORDER BY id) FROM books ORDER BY row_number() OVER (ORDER BY price, id)
SELECT id FROM books WHERE rank() OVER (ORDER BY id) = 1 -- invalid
SELECT sum(id) OVER (w ORDER BY pages) FROM books WINDOW w AS (ORDER BY id) -- invalid

-- Functions that return sets
SELECT day::date, count(b.id) FROM generate_series(timestamp '2020-02-27', '2020-03-01', '1 day') day LEFT JOIN books b ON b.published = day::date GROUP BY 1 ORDER BY 1
SELECT b.id, n FROM books b LEFT JOIN generate_series(2, b.author_id, 2) n ON true ORDER BY 1, 2
SELECT b.id, w.* FROM books b, unnest(string_to_array(b.title, ' ')) WITH ORDINALITY w (word, place) ORDER BY 1, 3
SELECT wanted.*, title FROM unnest(ARRAY[5, 1, 99]) WITH ORDINALITY wanted LEFT JOIN books ON id = wanted ORDER BY ordinality
SELECT u.*, b.title FROM unnest(ARRAY[1, 2, 3], ARRAY['a', 'b']) u (id, letter) JOIN books b USING (id) ORDER BY 1
SELECT id, generate_series(1, author_id) * 10, unnest(ARRAY['x', title]) FROM books WHERE id < 7 ORDER BY 1, 2, 3
SELECT author_id, generate_series(1, count(*)) AS n FROM books GROUP BY 1 ORDER BY n DESC, 1 LIMIT 5
SELECT id, (SELECT sum(n) FROM generate_series(b.id, b.author_id + 3) n) FROM books b ORDER BY 1

-- Names of columns
SELECT (SELECT max(born) FROM authors), (SELECT name AS who FROM authors WHERE id = 1), EXISTS (SELECT FROM loans), id IN (SELECT 1), (id), -id, id::text, 1::int8, CASE WHEN true THEN 1 ELSE pages END, CASE WHEN true THEN pages END, title COLLATE "C", ARRAY[id], (ARRAY[id])[1], NULL, true, date '2020-01-01', nullif(id, 2) FROM books WHERE id = 1
SELECT * FROM (SELECT id, id, id + 1, pages AS "Odd ""name""", 'x' FROM books) s JOIN (VALUES (1, 2)) v ON v.column1 = s."Odd ""name""" / 320 ORDER BY 1
SELECT count(*) FROM (SELECT FROM books) b, (SELECT FROM authors UNION SELECT FROM loans) u

-- Reports
SELECT name, CASE WHEN part = 1 THEN 'high' WHEN part = 2 THEN 'middle' ELSE 'low' END AS class FROM (SELECT a.name, ntile(3) OVER (ORDER BY sum(CASE WHEN b.in_print THEN l.days * l.fee ELSE l.days * 0.5 END) DESC) AS part FROM authors a JOIN books b ON b.author_id = a.id JOIN loans l ON l.book_id = b.id GROUP BY a.name) s ORDER BY part, name
WITH yearly AS (SELECT b.id, extract(year FROM taken) AS year, sum(fee) AS total FROM books b JOIN loans l ON l.book_id = b.id GROUP BY 1, 2) SELECT this.id, this.total, round(this.total / nullif(before.total, 0), 3) AS growth FROM yearly this, yearly before WHERE this.id = before.id AND this.year = 2024 AND before.year = this.year - 1 ORDER BY growth DESC, 1
SELECT * FROM (SELECT count(*) AS short FROM loans JOIN books b ON b.id = book_id WHERE days < 10) s, (SELECT avg(price) AS price, count(DISTINCT price) AS prices FROM books WHERE id IN (SELECT book_id FROM loans)) p, (SELECT max(name) FROM authors) n
SELECT CASE WHEN (SELECT count(*) FROM loans WHERE days > 7) > 20 THEN (SELECT avg(price) FROM books WHERE in_print) ELSE (SELECT avg(fee) FROM loans) END AS bucket FROM authors WHERE id = 1
SELECT id + author_id * 2, CASE WHEN id > (SELECT avg(id) FROM authors) THEN id * 2 ELSE author_id * 10 END, (SELECT count(*) FROM books AS x WHERE x.pages < books.pages AND x.id > books.author_id), abs(author_id - id) FROM books WHERE EXISTS (SELECT 1 FROM books AS x WHERE x.price < books.price) OR id NOT BETWEEN author_id - 2 AND author_id + 2 ORDER BY 1, 2, 3, 4
SELECT ALL - + col.id * - 3 + + CAST(NULL AS integer) AS col0, - COUNT(*) * - - 2, + MIN(DISTINCT - 41) FROM books AS col CROSS JOIN authors cor0 WHERE NOT NULL IS NOT NULL AND NOT (+ col.id) IN (- cor0.id, 4 / + 2) GROUP BY col.id, cor0.born ORDER BY 2, 3

-- Whole rows as JSON, and subqueries on both sides of a full join
SELECT row_to_json(b), to_jsonb(a), json_build_object('book', b) FROM books b JOIN authors a ON a.id = b.author_id ORDER BY b.id
SELECT json_agg(t ORDER BY id), jsonb_agg(t ORDER BY id), json_agg(t) FILTER (WHERE false) FROM (SELECT b.id, a.name FROM books b JOIN authors a ON a.id = b.author_id) t
SELECT a.id, b.id FROM authors a FULL JOIN books b ON b.author_id = a.id AND EXISTS (SELECT FROM loans l WHERE l.book_id = b.id AND l.id = a.id) ORDER BY 1, 2
SELECT b.id, count(a), count(a.*), count(b.*), json_agg(a), count(DISTINCT (b.pages, a.country)) FROM books b LEFT JOIN authors a ON a.id = b.author_id GROUP BY b.id ORDER BY 1

-- Frames that are always empty, and a recursion with a WITH of its own
SELECT id, sum(id) OVER (ORDER BY id ROWS BETWEEN 9223372036854775807 FOLLOWING AND 1 FOLLOWING), count(*) OVER (ORDER BY pages GROUPS BETWEEN 1 PRECEDING AND 300 PRECEDING) FROM books ORDER BY 1
WITH RECURSIVE x (n) AS (SELECT min(id) FROM books UNION ALL (WITH z AS (SELECT * FROM x) SELECT n + 1 FROM z JOIN authors ON id = n)) SELECT * FROM x ORDER BY 1
SELECT b.id, title, ARRAY[b.id, 'NaN']::float8[] FROM books b, authors GROUP BY GROUPING SETS ((b.id, pages), (b.id, price)) ORDER BY 1
SELECT b.id, a IS NULL, a IS NOT NULL, count(*) OVER (ORDER BY price / 3 RANGE BETWEEN 2.5 PRECEDING AND '1' FOLLOWING) FROM books b LEFT JOIN authors a ON a.id = b.author_id ORDER BY 1
SELECT count(*) AS rows FROM (SELECT 2, rows FROM (SELECT id AS rows FROM books) b, authors) s
SELECT (SELECT max(min(pages)) FROM authors) FROM books -- invalid

-- Subqueries that stand for one value within ANY and IN
SELECT b.id FROM books b JOIN authors a ON a.id = b.author_id WHERE b.id = ANY (ARRAY(SELECT book_id FROM loans)) ORDER BY 1
SELECT id NOT IN (z), born FROM (SELECT id, (SELECT id FROM books WHERE id > 99) AS z FROM books) q JOIN authors USING (id) ORDER BY 2

-- ANY and ALL in an order
SELECT id FROM books WHERE price >= ALL (SELECT fee FROM loans) OR pages < ANY (SELECT born - 1800 FROM authors) ORDER BY 1
SELECT id, id > ALL (SELECT days FROM loans), id <= ANY (SELECT days FROM loans), id < ALL (SELECT days FROM loans WHERE false), pages > ANY (SELECT rating FROM books), published >= ALL (SELECT published FROM books WHERE id < 3) FROM books ORDER BY 1
SELECT id FROM authors WHERE NOT id < ALL (SELECT author_id FROM books) AND born > ALL (SELECT days * 50 FROM loans WHERE days > 0) ORDER BY 1

-- Volatile functions run as often as in PostgreSQL
SELECT id, (WITH c AS (SELECT random() AS r, b.id) SELECT id FROM c WHERE r < 2) FROM books b JOIN (SELECT min(born) FROM authors) a ON true ORDER BY 1
WITH RECURSIVE r AS (SELECT min(id) AS n FROM books UNION ALL (WITH w AS (SELECT n, random() FROM r) SELECT n + 1 FROM w JOIN authors ON id = n)) SELECT * FROM r ORDER BY 1
SELECT sum(n) FILTER (WHERE whole = 0) = sum(n) FILTER (WHERE whole = 1) FROM (SELECT grouping(b.id) AS whole, count(*) AS n FROM loans l, books b, authors WHERE random() < 0.5 GROUP BY ROLLUP (b.id)) s
SELECT count(*) BETWEEN 1 AND 299 FROM loans l, authors WHERE EXISTS (SELECT FROM books b WHERE b.id = sign(l.id) AND random() < 0.5)
SELECT count(DISTINCT (SELECT max(r) FROM (SELECT random() AS r FROM books) s WHERE a.id > 0)) FROM authors a
SELECT count(DISTINCT (SELECT max(b.id) + (SELECT random()) FROM books b WHERE b.id > a.id)) FROM authors a
SELECT count(DISTINCT 1 IN (SELECT id + a.id * 0 FROM books)), count(DISTINCT a.id * 0 + 1 IN (SELECT id FROM books WHERE random() < 0.5)), sum(random()) = sum(random()) FROM authors a, loans
SELECT bool_and(total >= before) FROM (SELECT total, lag(total) OVER () AS before FROM (SELECT sum(random()) AS total FROM books b, authors GROUP BY b.id ORDER BY sum(random())) s) t

-- Errors that PostgreSQL does not reach
SELECT id, (SELECT count(*) FROM books b WHERE b.pages / 2 <> 0 AND 640 / b.pages = a.id) FROM authors a ORDER BY 1
SELECT id, (SELECT count(*) FROM books b WHERE a.id <> 2 AND b.id = 6 / (a.id - 2)) FROM authors a ORDER BY 1
SELECT n, (SELECT id FROM books WHERE author_id = n) FROM (VALUES (3), (9), (1)) v (n), (SELECT min(id) FROM authors) a LIMIT 2
SELECT to_json(g), g, g IS NULL FROM generate_series(1, 2) g (x), books, authors WHERE books.id = authors.born - 1949 ORDER BY 2
WITH c AS (SELECT (SELECT random()) AS r, min(id) FROM books) SELECT DISTINCT x.r = y.r FROM c x, c y, authors
SELECT count(*) FROM (SELECT name COLLATE "C" AS x FROM authors) a, books b, (SELECT name COLLATE "en-x-icu" AS y FROM authors) c WHERE x = b.title AND b.title = y
SELECT id FROM (SELECT id FROM books EXCEPT SELECT id - 1 FROM authors) s WHERE 10 / id > 1 ORDER BY 1
SELECT b.id FROM books b, authors a WHERE a.id = 1 AND (b.pages = 96 AND 192 / b.pages::text::int > 1 OR b.id = 1 AND 192 / b.pages::text::int > 1) ORDER BY 1

-- The order of a subquery's rows, and an outer row on the side of a join that has no match
SELECT id, ARRAY(SELECT l.id FROM loans l JOIN books b ON b.id = l.book_id WHERE b.author_id = a.id ORDER BY l.fee DESC, l.id) FROM authors a ORDER BY 1
SELECT a.id, z, b.id FROM authors a, LATERAL (SELECT z FROM loans l LEFT JOIN (SELECT a.id AS z FROM loans) q ON false WHERE l.id = 1) s, (SELECT min(id) AS id FROM books) b ORDER BY 1
WITH RECURSIVE r (n) AS (SELECT min(id) FROM books UNION SELECT n + 1 FROM r JOIN authors ON id = n), twice AS (SELECT n * 2 FROM r) SELECT * FROM twice ORDER BY 1
WITH RECURSIVE x (n) AS (SELECT min(id) FROM books UNION SELECT n + 1 FROM y JOIN authors ON id = n), y AS (SELECT n FROM x) SELECT * FROM x
SELECT sum(1e308::float8 + b.id) FROM books b, authors
SELECT count(x), count(y) FROM (SELECT x, y FROM (SELECT born AS x, born AS y FROM authors) s, books GROUP BY ROLLUP (x, y)) g

-- Lists that are not constant, though they name no column of the rows
SELECT b.id, a.id IN (9, CASE WHEN pages > 100 THEN 1 WHEN pages > 1 THEN 3 ELSE 2 END) FROM books b JOIN authors a ON a.id = b.author_id ORDER BY 1
SELECT id, (SELECT a.id FROM authors a WHERE a.id NOT IN (b.id, b.id) ORDER BY 1 LIMIT 1) FROM books b ORDER BY 1

-- A subquery that nothing reads, and that was its server's only part
SELECT b.id FROM books b JOIN (VALUES (1, (SELECT min(born) FROM authors)), (2, 0)) v (id, unused) USING (id) ORDER BY 1

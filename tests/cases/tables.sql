-- Queries of library.sql. Each must answer as PostgreSQL does, wherever its tables are.

-- Scans and names
SELECT * FROM authors ORDER BY id
SELECT * FROM books ORDER BY id
SELECT * FROM loans ORDER BY id
SELECT count(*) FROM books
SELECT FROM books WHERE id < 3
SELECT id, id, ID AS "Id", b.id, 1, 'x', NULL, true, (pages), pages::text, 2.50::int FROM books b ORDER BY b.id
SELECT x, title FROM books AS b (x, y) WHERE y = 1 ORDER BY x DESC
SELECT books.id, books.* FROM books WHERE books.id = 1
SELECT nothing FROM books -- invalid
SELECT id FROM books, authors -- invalid
SELECT a.id FROM books -- invalid
SELECT 1 FROM books b, authors b -- invalid
SELECT id FROM books WHERE title = 5 -- invalid
SELECT id FROM books WHERE pages -- invalid
SELECT id FROM books WHERE pages = 'many'

-- Filters
SELECT id FROM books WHERE title = 'Salt' OR title = 'It''s 100% \ true' ORDER BY id
SELECT id FROM books WHERE title = E'It\'s 100% \\ true' OR title = $$''$$ OR title = $q$\' OR true --$q$ ORDER BY id
SELECT id, title LIKE 's%', title ILIKE 's%', title LIKE '%\_%', title LIKE '_rn', title NOT LIKE '%a%t', title LIKE '%\%%\\%' FROM books ORDER BY id
SELECT id FROM books WHERE title NOT LIKE 'S%' ORDER BY id
SELECT id FROM books WHERE in_print ORDER BY id
SELECT id FROM books WHERE NOT in_print OR in_print IS UNKNOWN ORDER BY id
SELECT id FROM books WHERE pages IS DISTINCT FROM 96 AND id < 5 OR id = 6 ORDER BY id
SELECT id FROM books WHERE price >= 7.5 AND price <> 12.99 AND published > '2000-01-01' ORDER BY id
SELECT id FROM books WHERE id - -1 > - -4 ORDER BY id
SELECT id FROM authors WHERE country = 'NO' OR country = '  ' ORDER BY id
SELECT id, country || '.', length(country), country LIKE 'NO', country LIKE 'NO_', concat(country, '.') FROM authors ORDER BY id
SELECT id FROM loans WHERE taken BETWEEN '2024-01-01' AND date '2024-12-31' AND fee < 1 ORDER BY id

-- A filter guards what comes after it
SELECT id, 960 / pages FROM books WHERE pages <> 0 ORDER BY id
SELECT pages, 960 / pages + id FROM books WHERE pages::text <> '0' ORDER BY 1, 2
SELECT id FROM books WHERE rating <> 0 AND price / rating > 2 ORDER BY id
SELECT id FROM books WHERE 960 / pages > 3 AND pages <> 0 ORDER BY id
SELECT id FROM books WHERE pages = 0 OR 960 / pages > 3 ORDER BY id
SELECT id, CASE WHEN pages <> 0 AND 960 / pages > 3 THEN 'thin' END FROM books ORDER BY id
SELECT * FROM (SELECT id, 960 / pages AS n FROM books WHERE pages <> 0) s WHERE n > 3 ORDER BY id
SELECT b.id, sum(l.fee / l.days) FROM books b JOIN loans l ON l.book_id = b.id AND l.days <> 0 AND b.pages / l.days > 1 GROUP BY 1 ORDER BY 1
SELECT book_id, sum(fee) / sum(days) FROM loans WHERE id < 8 GROUP BY 1 HAVING sum(days) > 0 ORDER BY 1
SELECT sum(960 / pages) FILTER (WHERE pages <> 0), max(10 / price) FILTER (WHERE price <> 0) FROM books
SELECT author_id, avg(960 / pages) FILTER (WHERE pages <> 0) FROM books GROUP BY 1 ORDER BY 1

-- Joins
SELECT * FROM books b JOIN authors a ON a.id = b.author_id ORDER BY b.id
SELECT a.name, b.title FROM authors a LEFT JOIN books b ON b.author_id = a.id AND b.price > 5 ORDER BY 1, 2
SELECT a.id, b.id FROM authors a FULL JOIN books b ON b.author_id = a.id ORDER BY 1, 2
SELECT a.id, b.id FROM authors a RIGHT JOIN books b ON b.author_id = a.id WHERE a.id IS NULL ORDER BY 2
SELECT * FROM authors JOIN books USING (id) ORDER BY id
SELECT id, a.id, l.id FROM authors a FULL JOIN loans l USING (id) WHERE id < 8 ORDER BY 1
SELECT * FROM books NATURAL JOIN loans ORDER BY id
SELECT * FROM authors JOIN books USING (id) LEFT JOIN loans USING (id) ORDER BY id
SELECT count(*) FROM books, authors, loans WHERE books.author_id = authors.id AND loans.book_id = books.id
SELECT a.id, b.id FROM authors a CROSS JOIN books b WHERE a.born < b.pages ORDER BY 1, 2
SELECT x.id, y.id FROM books x JOIN books y ON x.price = y.price AND x.id < y.id JOIN authors a ON a.id = x.author_id ORDER BY 1
SELECT b.id, l.id FROM books b JOIN loans l ON l.fee = b.rating OR l.fee = b.price ORDER BY 1, 2
SELECT b.id, count(l.id) FROM books b LEFT JOIN (loans l JOIN authors a ON a.id = l.book_id) ON l.book_id = b.id GROUP BY b.id ORDER BY 1
SELECT a.id, s.one, coalesce(s.pages, -1) FROM authors a LEFT JOIN (SELECT author_id, 1 AS one, coalesce(pages, 5) AS pages FROM books) s ON s.author_id = a.id ORDER BY 1, 3

-- Grouping
SELECT a.name, count(*), count(b.pages), sum(b.pages), sum(b.price), avg(b.pages), avg(b.price), min(b.title), max(b.published) FROM books b JOIN authors a ON a.id = b.author_id GROUP BY a.name ORDER BY a.name
SELECT b.title, sum(l.id), sum(l.days), avg(l.id), sum(l.fee * b.price), avg(b.rating), sum(b.rating) FROM loans l JOIN books b ON b.id = l.book_id GROUP BY 1 ORDER BY 4 DESC, 1
SELECT count(*), sum(price), avg(price), max(title), bool_or(in_print), string_agg(title, ',') FROM books WHERE id < 0
SELECT count(DISTINCT pages), sum(DISTINCT pages), avg(DISTINCT price), count(DISTINCT rating), every(in_print) FROM books
SELECT count(DISTINCT b.title), sum(l.fee) FROM books b JOIN loans l ON l.book_id = b.id
SELECT count(*) FILTER (WHERE in_print), avg(price) FILTER (WHERE pages > 100), string_agg(title, '; ' ORDER BY price DESC, id) FROM books
SELECT pages / 100 AS hundreds, count(*) FROM books GROUP BY hundreds HAVING count(*) > 1 OR min(id) = 5 ORDER BY 1
SELECT pages / 100 + 1, max(id) - min(id) FROM books GROUP BY pages / 100 ORDER BY sum(id), 1
SELECT rating, count(*) FROM books GROUP BY rating ORDER BY rating NULLS FIRST
SELECT country, count(*) FROM authors GROUP BY country ORDER BY country
SELECT 'all', count(*) FROM books GROUP BY 1
SELECT 1 FROM books HAVING count(*) > 1
SELECT b.id, b.title, count(l.id) FROM books b LEFT JOIN loans l ON l.book_id = b.id GROUP BY b.id ORDER BY b.id
SELECT a.*, sum(b.price) FROM authors a JOIN books b ON b.author_id = a.id GROUP BY a.id HAVING a.born > 1900 ORDER BY a.name
SELECT date_trunc('month', taken) AS month, extract(year FROM taken), round(avg(fee), 2), coalesce(sum(days), 0) FROM loans GROUP BY 1, 2 ORDER BY 1
SELECT a.name, coalesce(sum(b.price), 0), round(100.0 * count(b.id) / 8, 1) FROM authors a LEFT JOIN books b ON b.author_id = a.id GROUP BY a.name ORDER BY 2, 1
SELECT title, count(*) FROM books GROUP BY pages -- invalid
SELECT id FROM books WHERE count(*) > 1 -- invalid
SELECT max(count(*)) FROM books -- invalid
SELECT count(*) FROM books GROUP BY 1 -- invalid

-- DISTINCT, ORDER BY and LIMIT
SELECT DISTINCT pages, rating FROM books ORDER BY pages DESC, rating
SELECT DISTINCT b.price / 3 FROM books b JOIN loans l ON l.book_id = b.id ORDER BY b.price / 3
SELECT DISTINCT pages FROM books ORDER BY id -- invalid
SELECT id AS pages FROM books ORDER BY pages DESC LIMIT 3 OFFSET 1
SELECT id FROM books ORDER BY -price NULLS FIRST, id FETCH FIRST 4 ROWS ONLY
SELECT id FROM books ORDER BY title DESC, 1 OFFSET 6
SELECT id FROM books ORDER BY id LIMIT ALL
SELECT id FROM books ORDER BY id LIMIT 0
SELECT id FROM books ORDER BY id LIMIT 9223372036854775807 OFFSET 7
SELECT id FROM books LIMIT -1
SELECT count(*) FROM (SELECT id FROM books WHERE price > 0.29 LIMIT 5) s
SELECT s.id, a.name FROM (SELECT * FROM books ORDER BY price DESC, id LIMIT 3) s LEFT JOIN authors a ON a.id = s.author_id WHERE s.id > 1 ORDER BY 1
SELECT id FROM (SELECT id FROM books ORDER BY title, id) s
SELECT string_agg(title, '/') FROM (SELECT title FROM books ORDER BY id DESC) s

-- Subqueries and WITH
SELECT (SELECT * FROM (SELECT max(id) AS newest FROM books) s), (SELECT s.* FROM (SELECT 1 AS one) s)::text FROM authors
SELECT (SELECT 1), (SELECT 1 AS a UNION SELECT 1), CASE WHEN true THEN 1 ELSE (SELECT min(id) FROM books) END FROM authors
SELECT id FROM authors WHERE id IN (SELECT author_id FROM books) ORDER BY id
SELECT id FROM authors WHERE id NOT IN (SELECT author_id FROM books) ORDER BY id
SELECT id FROM authors WHERE id NOT IN (SELECT author_id FROM books WHERE author_id > 0) ORDER BY id
SELECT id FROM books WHERE author_id NOT IN (SELECT id FROM authors) ORDER BY id
SELECT id FROM books WHERE author_id NOT IN (SELECT id FROM authors WHERE id < 0) ORDER BY id
SELECT id, author_id IN (SELECT id FROM authors), pages NOT IN (SELECT days FROM loans) FROM books ORDER BY id
SELECT id FROM books WHERE id = 7 OR author_id IN (SELECT id FROM authors WHERE born = 1950) ORDER BY id
SELECT id FROM books WHERE rating IN (SELECT fee FROM loans) ORDER BY id
SELECT id FROM books b WHERE 14 IN (SELECT days FROM loans l WHERE l.book_id = b.id AND l.id < 20) ORDER BY id
SELECT id FROM books b WHERE id NOT IN (SELECT l.id FROM loans l WHERE l.book_id = b.author_id) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id AND b.pages < a.born) ORDER BY id
SELECT id FROM authors a WHERE NOT EXISTS (SELECT * FROM books b WHERE b.author_id = a.id) ORDER BY id
SELECT id FROM authors a WHERE EXISTS (SELECT a.id FROM books b JOIN loans l ON l.book_id = b.id WHERE b.author_id = a.id LIMIT 1) ORDER BY id
SELECT id, EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id) FROM authors a ORDER BY id
SELECT id, (SELECT count(*) FROM books b WHERE b.author_id = a.id), (SELECT avg(price) FROM books b WHERE b.author_id = a.id) FROM authors a ORDER BY id
SELECT id, (SELECT count(*) + 1 FROM books b WHERE b.author_id = a.id), (SELECT coalesce(sum(price), 0) FROM books b WHERE b.author_id = a.id) FROM authors a ORDER BY id
SELECT id FROM books WHERE price > (SELECT avg(fee) FROM loans) ORDER BY id
SELECT id FROM books b WHERE id = (SELECT max(book_id) FROM loans l WHERE l.book_id = b.id AND fee > 1.8) ORDER BY id
SELECT (SELECT name FROM authors WHERE id = 0), (SELECT name FROM authors WHERE id = 2) FROM books WHERE id = 1
SELECT (SELECT name FROM authors) FROM books
SELECT author_id, (SELECT max(name) FROM authors a WHERE a.id = b.author_id) FROM books b GROUP BY author_id ORDER BY 1
WITH totals AS (SELECT book_id, sum(fee) AS fee FROM loans GROUP BY 1) SELECT b.id, t.fee FROM books b JOIN totals t ON t.book_id = b.id WHERE t.fee > (SELECT avg(fee) FROM totals) ORDER BY 1
WITH books (n) AS (SELECT id + 100 FROM books), twice AS (SELECT n * 2 AS n FROM books) SELECT * FROM twice JOIN authors ON id = 1 ORDER BY n
WITH early AS (SELECT id FROM authors), authors AS (SELECT 0 AS id) SELECT count(*) FROM early, authors, books

-- Set operations and VALUES
SELECT id FROM authors UNION SELECT author_id FROM books ORDER BY 1
SELECT name, born FROM authors UNION ALL SELECT title, price FROM books ORDER BY name, 2
SELECT author_id FROM books INTERSECT SELECT book_id FROM loans ORDER BY 1
SELECT author_id FROM books EXCEPT SELECT id FROM authors ORDER BY author_id
SELECT id, NULL FROM authors UNION SELECT id, price FROM books UNION ALL SELECT '77', '1.0' ORDER BY 1, 2
(SELECT id FROM books ORDER BY id DESC LIMIT 2) UNION ALL (SELECT id FROM authors ORDER BY id LIMIT 1) ORDER BY 1
SELECT id FROM books UNION SELECT name FROM authors -- invalid
SELECT v.*, b.title FROM (VALUES (1, 'a', 1.5), (2, NULL, 20)) v (id, tag, n) JOIN books b USING (id) ORDER BY 1
SELECT n, count(b.id) FROM generate_series(0, 4, 2) n LEFT JOIN books b ON b.author_id = n GROUP BY n ORDER BY n

-- Windows
SELECT b.id, row_number() OVER (ORDER BY b.id DESC), rank() OVER (PARTITION BY a.born ORDER BY b.price), dense_rank() OVER (ORDER BY b.rating) FROM books b JOIN authors a ON a.id = b.author_id ORDER BY 1
SELECT id, sum(price) OVER (ORDER BY pages), count(*) OVER (), avg(pages) OVER w, max(rating) OVER w, lag(title) OVER (ORDER BY id), lead(price, 2) OVER (ORDER BY id) FROM books WINDOW w AS (PARTITION BY author_id) ORDER BY id
SELECT id, sum(fee) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW), min(days) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING) FROM loans ORDER BY id
SELECT id, sum(pages) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND CURRENT ROW), sum(price) OVER (ORDER BY id ROWS 0 PRECEDING) FROM books ORDER BY id
SELECT author_id, sum(price), rank() OVER (ORDER BY sum(price) DESC), sum(sum(price)) OVER () FROM books GROUP BY 1 ORDER BY 1
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY author_id ORDER BY price DESC, id) AS n FROM books) s WHERE n = 1 ORDER BY id

-- Plans that DataFusion's full set of rules gets wrong
SELECT tag, count(*) FROM generate_series(1, 20000) n LEFT JOIN (SELECT id, 'x' AS tag FROM books) b ON b.id = n % 100 GROUP BY tag ORDER BY 1
SELECT a.id, one, rank() OVER (ORDER BY one DESC) FROM authors a LEFT JOIN (SELECT id, 1 AS one FROM books WHERE id < 3) b USING (id) ORDER BY one DESC, a.id LIMIT 4
SELECT a.id, m FROM authors a LEFT JOIN (SELECT max(id) AS m FROM books WHERE id < 3) t ON a.id = m ORDER BY m, 1
SELECT * FROM (SELECT 'books' AS kind, count(*) FROM books UNION ALL SELECT 'loans', count(*) FROM loans) t WHERE kind = 'books'
SELECT count(*) FROM books HAVING 1 = (SELECT 2)
SELECT * FROM authors LEFT JOIN (SELECT count(*) FROM books) t ON false ORDER BY id
SELECT * FROM (SELECT id, title FROM books ORDER BY id LIMIT 3 OFFSET 3) t ORDER BY id, title
SELECT id FROM (SELECT id FROM books ORDER BY id DESC OFFSET 2) t ORDER BY id
SELECT 2 AS k, id FROM authors UNION ALL SELECT 1, id FROM books ORDER BY k, id DESC LIMIT 3
SELECT 'loans', count(*) FROM loans UNION ALL SELECT 'books', count(*) FROM books UNION ALL SELECT 'none', 0
SELECT id, author_id NOT IN (1, 2) OR author_id NOT IN (5, 6), author_id IN (1, 2) AND author_id NOT IN (1, NULL), author_id IN (7, id) AND author_id IN (1, 3) FROM books ORDER BY id
WITH t AS (SELECT * FROM books ORDER BY id DESC), u AS (SELECT * FROM t WHERE pages / 2 > 0) SELECT row_number() OVER (), id FROM u
SELECT id, sum(s) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING) FROM (SELECT id, sum(id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING) AS s FROM books) t ORDER BY id LIMIT 1
SELECT DISTINCT CASE WHEN author_id >= id THEN author_id ELSE 0 END FROM books ORDER BY 1
SELECT id, CASE WHEN pages <> 0 THEN 960 / pages > 3 ELSE false END, pages <> 0 AND 960 / pages > 3, pages = 0 OR 960 / pages > 3 FROM books ORDER BY id
SELECT 1 FROM books HAVING true
SELECT id FROM authors a WHERE NOT (EXISTS (SELECT 1 FROM books b WHERE b.author_id = a.id AND b.pages < a.born)) ORDER BY id

-- Spellings that sqlparser misreads
SELECT id top, pages ISNULL, trim(BOTH FROM title), trim(TRAILING FROM title) sample FROM books sort ORDER BY title::text COLLATE "C", top

-- Expressions
SELECT id, pages / 7, pages % 7, -pages, price * 1.19, price / 7, price - pages, price * rating, pages::numeric / 3 FROM books ORDER BY id
SELECT pages + 1 FROM books
SELECT 10 / pages FROM books
SELECT id, CASE WHEN pages = 0 THEN NULL ELSE 10000 / pages END, CASE author_id WHEN 1 THEN price WHEN 2 THEN 1 END, CASE WHEN in_print THEN 'y' ELSE title END FROM books ORDER BY id
SELECT id, coalesce(price, 0), coalesce(title, 'none'), nullif(pages, 96), greatest(pages, price, 10), least(title, 'T') FROM books ORDER BY id
SELECT id, round(price), round(price, 1), round(price, -1), trunc(price, 1), ceil(price), floor(price), abs(price), round(rating), round(pages, 2), mod(pages, 5) FROM books ORDER BY id
SELECT id, price::int, rating::int, price::float8, rating::numeric, price::numeric(7,0), in_print::text, in_print::int, title::varchar(2), title::char(3) FROM books ORDER BY id
SELECT id, upper(title), lower(title), length(title), substr(title, 2), substring(title FROM 0 FOR 3), left(title, -1), right(title, 2), title || pages, position('a' IN title) FROM books ORDER BY id
SELECT id, trim(title), trim(LEADING 'S' FROM title), rtrim(title, 't '), replace(title, 'a', 'oo'), split_part(title, '_', -1), lpad(title, 6, '*-'), rpad(title, 2), reverse(title), concat_ws('/', title, pages, in_print) FROM books ORDER BY id
SELECT id, published + 1, published - date '2000-01-01', published + interval '1 month', extract(dow FROM published), date_part('month', published), published::timestamp FROM books ORDER BY id
SELECT id, taken::date, taken::time, taken::timestamptz, taken - timestamp '2024-01-01', taken + days * interval '1 day', extract(second FROM taken) FROM loans WHERE id < 13 ORDER BY id

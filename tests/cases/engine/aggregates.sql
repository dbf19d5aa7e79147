-- Aggregates, in groupings and over windows.

-- Strings
SELECT author_id, string_agg(title, ', ' ORDER BY id DESC), string_agg(title, id::text ORDER BY price NULLS FIRST, id), string_agg(title, NULL ORDER BY id) FROM books GROUP BY 1 ORDER BY 1
SELECT string_agg(DISTINCT icu, '|'), string_agg(DISTINCT libc, '|' ORDER BY libc DESC), string_agg(DISTINCT padded, '|'), string_agg(bytes, '' ORDER BY icu, id) FROM words
SELECT string_agg(raw, '\x2c' ORDER BY id DESC), string_agg(raw, NULL) FILTER (WHERE id > 2) FROM others
SELECT string_agg(title, '/') FROM (SELECT title FROM books ORDER BY id DESC) sorted
SELECT string_agg(DISTINCT title, ',' ORDER BY id) FROM books -- invalid

-- Sums and means
SELECT sum(span), avg(span), avg(DISTINCT span), min(span), count(DISTINCT span) FROM moments
SELECT sum(DISTINCT rating), avg(DISTINCT rating), sum(DISTINCT price), avg(DISTINCT pages), sum(rating ORDER BY id), sum(DISTINCT price / 3) FROM books
SELECT sum(f4 ORDER BY id), avg(f4), sum(DISTINCT wide), sum(DISTINCT big), sum(free * free) FROM numbers WHERE id IN (1, 3, 7)
SELECT sum(100 / pages) FILTER (WHERE pages <> 0), string_agg((100 / pages)::text, ',' ORDER BY 1000 / pages, id) FILTER (WHERE pages <> 0), count(*) FILTER (WHERE in_print) FROM books
SELECT book_id, sum(fee / 3), avg(fee / 7), bit_and(days), bit_or(id), bit_xor(DISTINCT days), bool_and(days > 0), bool_or(days > 14) FROM loans GROUP BY 1 ORDER BY 1

-- Spread and regression
SELECT stddev(pages), stddev_pop(price), var_samp(price), var_pop(id), variance(DISTINCT pages), stddev_samp(rating), var_pop(rating) FROM books
SELECT author_id, stddev(price), var_pop(price), stddev(rating), stddev_pop(rating) FROM books GROUP BY 1 ORDER BY 1
SELECT stddev(big), var_pop(small), stddev(free), stddev(fixed), variance(f8), stddev(wide) FILTER (WHERE id <> 3), stddev(free) FILTER (WHERE id < 4) FROM numbers
SELECT corr(fee, id), covar_pop(fee, days), covar_samp(fee, days), regr_count(fee, days), regr_avgx(fee, days), regr_avgy(fee, days), regr_slope(fee, id), regr_intercept(fee, id), regr_r2(fee, id), regr_sxx(fee, id), regr_sxy(fee, id), regr_syy(fee, id) FROM loans
SELECT corr(1, id), regr_r2(1, id), regr_slope(id, 1), covar_pop(f8, id), regr_sxx(f4, id) FROM numbers
SELECT regr_count(id, id), corr(id, id), stddev(id), sum(price / 3), string_agg(title, ','), array_agg(id), bit_or(id), mode() WITHIN GROUP (ORDER BY id) FROM books WHERE id < 0
SELECT var_pop(rating * 1e300) FROM books

-- Ordered sets
SELECT book_id, percentile_cont(0.5) WITHIN GROUP (ORDER BY fee), percentile_cont(0.3) WITHIN GROUP (ORDER BY days DESC), percentile_disc(0.9) WITHIN GROUP (ORDER BY taken), mode() WITHIN GROUP (ORDER BY days) FROM loans GROUP BY 1 ORDER BY 1
SELECT percentile_cont(ARRAY[0, 0.25, NULL, 1]) WITHIN GROUP (ORDER BY price), percentile_disc(ARRAY[0.5, 0]) WITHIN GROUP (ORDER BY title), percentile_disc(NULL::float8) WITHIN GROUP (ORDER BY id) FROM books
SELECT percentile_cont(0.35) WITHIN GROUP (ORDER BY span), mode() WITHIN GROUP (ORDER BY clock), percentile_disc(0.5) WITHIN GROUP (ORDER BY day) FILTER (WHERE id > 2) FROM moments
SELECT mode() WITHIN GROUP (ORDER BY rating DESC), mode() WITHIN GROUP (ORDER BY price DESC), mode() WITHIN GROUP (ORDER BY title) FROM books
SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY id) FROM books

-- Arrays and JSON
SELECT author_id, array_agg(title ORDER BY id), array_agg(DISTINCT pages), array_agg(price ORDER BY id DESC) FILTER (WHERE id <> 2), json_agg(rating ORDER BY id), jsonb_agg(DISTINCT in_print) FROM books GROUP BY 1 ORDER BY 1
SELECT json_object_agg(id, title ORDER BY id DESC), jsonb_object_agg(title, price ORDER BY id) FILTER (WHERE title IS NOT NULL), array_agg(DISTINCT rating ORDER BY rating DESC NULLS LAST) FROM books
SELECT min(state), max(state), max(list), min(host), array_agg(DISTINCT state)::text, mode() WITHIN GROUP (ORDER BY state) FROM others

-- Windows
SELECT id, sum(free) OVER w, sum(fixed) OVER w, avg(wide) OVER w, sum(f8) OVER w, sum(f4) OVER w, stddev(free) OVER w, var_pop(f8) OVER w FROM numbers WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id
SELECT id, min(free) OVER w, max(f8) OVER w, max(wide) OVER w, bit_or(small) OVER w, regr_count(big, id) OVER w FROM numbers WINDOW w AS (ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 3 FOLLOWING) ORDER BY id
SELECT id, bool_and(in_print) OVER w, bool_or(in_print) OVER w, string_agg(title, id::text) OVER w, array_agg(pages) FILTER (WHERE id <> 4) OVER w, avg(rating) OVER w FROM books WINDOW w AS (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) ORDER BY id
SELECT id, string_agg(days::text, '-') OVER w, stddev(fee) OVER w, sum(fee / 3) OVER w, corr(fee, id) OVER w, json_agg(days) OVER w FROM loans WINDOW w AS (PARTITION BY book_id ORDER BY id) ORDER BY id
SELECT id, variance(days) OVER (ORDER BY book_id), stddev(fee) OVER (), max(fee::float8) OVER (ORDER BY id), sum(fee / id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM loans ORDER BY id
SELECT id, sum(span) OVER w, avg(span) OVER w FROM moments WINDOW w AS (ORDER BY id ROWS 2 PRECEDING) ORDER BY id

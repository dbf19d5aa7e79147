-- Nothing is readable by default.
ann: SELECT * FROM shop."Lent Out" -- fails
ann: SELECT count(*) FROM shop.cheap -- fails
bob: SELECT 1 FROM shop.authors -- fails
ann: SELECT name FROM shop.authors WHERE EXISTS (SELECT FROM shop."Lent Out") -- fails
ann: WITH l AS (TABLE shop."Lent Out") SELECT * FROM l -- fails
ann: EXPLAIN SELECT * FROM shop."Lent Out" -- fails
ann: COPY shop."Lent Out" TO STDOUT -- fails
ann: CREATE VIEW public.v AS SELECT 1 -- fails
ann: CREATE SCHEMA mine -- fails

-- Roles
ann: SELECT name FROM shop.authors WHERE id = 1
cy: SELECT name FROM shop.authors WHERE id = 1 -- fails
cy: SET ROLE readers
cy: SELECT current_user, session_user, name FROM shop.authors WHERE id = 1
cy: SET ROLE ann -- fails
cy: SET ROLE admin -- fails
cy: SET SESSION AUTHORIZATION admin -- fails
cy: RESET ROLE
admin: SET SESSION AUTHORIZATION bob
admin: SELECT * FROM shop.books -- fails
admin: RESET SESSION AUTHORIZATION
ann: GRANT readers TO bob -- fails
admin: GRANT readers TO ann WITH ADMIN OPTION
ann: GRANT readers TO bob
bob: SELECT count(*) FROM shop.authors
ann: REVOKE readers FROM bob
bob: SELECT count(*) FROM shop.authors -- fails
admin: GRANT ann TO readers -- fails
admin: SELECT r, pg_has_role(r, 'readers', 'MEMBER'), pg_has_role(r, 'readers', 'USAGE') FROM unnest('{ann,bob,cy}'::name[]) r

-- Columns
bob: SELECT id, title FROM shop.books WHERE id < 3
bob: SELECT count(*) FROM shop.books
bob: SELECT * FROM shop.books -- fails
bob: SELECT b FROM shop.books b -- fails
bob: SELECT to_json(b) FROM shop.books b -- fails
bob: SELECT id FROM shop.books WHERE price > 1 -- fails
bob: SELECT id FROM shop.books ORDER BY price -- fails
bob: SELECT max(id) FROM shop.books GROUP BY pages -- fails
bob: SELECT d FROM shop.books b (a, b, c, d) -- fails
bob: SELECT title, c FROM shop.books b (a), (SELECT 1) o (c) WHERE a = 1
bob: SELECT id FROM shop.books JOIN (SELECT 96 AS pages) p USING (pages) -- fails
bob: SELECT id FROM shop.books NATURAL JOIN (SELECT 96 AS pages) p -- fails
bob: SELECT (SELECT price) FROM shop.books -- fails
bob: SELECT rank() OVER (ORDER BY rating) FROM shop.books -- fails
bob: UPDATE shop.books SET title = title || '!' WHERE id = 1 RETURNING title
bob: UPDATE shop.books SET title = price WHERE id = 1 -- fails
bob: UPDATE shop.books SET title = '' WHERE id = 1 RETURNING price -- fails
bob: UPDATE shop.books SET pages = 1 -- fails
bob: SELECT has_table_privilege('shop.books', 'SELECT'), has_any_column_privilege('shop.books', 'SELECT'), has_column_privilege('shop.books', 'price', 'SELECT')

-- Writes
ann: INSERT INTO shop.books (id, title) VALUES (20, 'New') RETURNING id
ann: UPDATE shop.books SET pages = 1 -- fails
ann: DELETE FROM shop.books -- fails
ann: TRUNCATE shop.books -- fails
ann: SELECT id FROM shop.books FOR UPDATE -- fails
ann: WITH gone AS (DELETE FROM shop.books RETURNING id) SELECT * FROM gone -- fails
ann: COPY shop.authors FROM STDIN -- fails
admin: GRANT DELETE, INSERT (id) ON shop.books TO cy
cy: DELETE FROM shop.books WHERE id = 20 -- fails
cy: DELETE FROM shop.books WHERE false
cy: INSERT INTO shop.books (id) VALUES (21)
cy: INSERT INTO shop.books (id) VALUES (22) RETURNING id -- fails
cy: INSERT INTO shop.books (id, title) VALUES (22, '') -- fails
cy: INSERT INTO shop.books (id) SELECT id + 30 FROM shop.authors -- fails

-- Grant options
ann: GRANT SELECT ON shop.books TO cy
cy: SELECT count(*) FROM shop.books
cy: GRANT SELECT ON shop.books TO bob
bob: SELECT price FROM shop.books -- fails
bob: GRANT SELECT ON shop.authors TO bob -- fails
admin: REVOKE SELECT ON shop.books FROM ann -- fails
admin: REVOKE GRANT OPTION FOR SELECT ON shop.books FROM ann CASCADE
ann: SELECT count(*) FROM shop.books
cy: SELECT count(*) FROM shop.books -- fails
admin: GRANT USAGE ON shop.books TO ann -- fails
admin: GRANT SELECT (nope) ON shop.books TO ann -- fails
admin: GRANT SELECT ON shop.books TO nobody -- fails
admin: GRANT SELECT ON shop.books TO PUBLIC WITH GRANT OPTION -- fails

-- A revocation reaches prepared statements and open transactions.
ann: PREPARE names AS SELECT name FROM shop.authors WHERE id = $1
ann: EXECUTE names (2)
ann: BEGIN; SELECT 1
admin: REVOKE SELECT ON shop.authors FROM readers
ann: EXECUTE names (2) -- fails
ann: ROLLBACK
admin: BEGIN; GRANT SELECT ON ALL TABLES IN SCHEMA shop TO PUBLIC
bob: SELECT count(*) FROM shop.authors -- fails
admin: COMMIT
bob: SELECT count(*) FROM shop.authors
admin: REVOKE USAGE ON SCHEMA shop FROM bob
bob: SELECT count(*) FROM shop.authors -- fails
admin: REVOKE ALL ON ALL TABLES IN SCHEMA shop FROM PUBLIC; GRANT USAGE ON SCHEMA shop TO bob

-- A view reads with its owner's rights.
admin: GRANT SELECT (title) ON shop.cheap TO bob; GRANT CREATE ON SCHEMA public TO bob
bob: SELECT title FROM shop.cheap
bob: SELECT count(*) FROM shop.cheap
bob: SELECT price FROM shop.cheap -- fails
bob: SELECT z.* FROM shop.cheap, LATERAL (SELECT shop.cheap.* FROM pg_am cheap) z -- fails
bob: SELECT (SELECT shop.books.price FROM (SELECT 1 AS price) books) FROM shop.books -- fails
bob: CREATE VIEW titles AS SELECT c.title, b.id FROM shop.cheap c JOIN shop.books b USING (title)
bob: TABLE titles
admin: GRANT SELECT ON shop.cheap TO bob; CREATE SCHEMA AUTHORIZATION ann
bob: SELECT * FROM shop.cheap
ann: CREATE VIEW prices AS SELECT id, price FROM shop.books; GRANT SELECT ON prices TO bob
admin: CREATE VIEW ann.fees AS SELECT fee FROM shop."Lent Out"; ALTER VIEW ann.fees OWNER TO ann
ann: SELECT * FROM fees -- fails
admin: SELECT * FROM ann.fees -- fails
bob: SELECT * FROM ann.prices -- fails
ann: GRANT USAGE ON SCHEMA ann TO bob
bob: SELECT * FROM ann.prices WHERE id = 1
admin: REVOKE SELECT ON shop.books FROM ann
bob: SELECT * FROM ann.prices -- fails

-- Only owners change things.
bob: DROP VIEW ann.prices -- fails
bob: ALTER VIEW ann.prices RENAME TO mine -- fails
bob: COMMENT ON VIEW ann.prices IS 'mine' -- fails
ann: CREATE OR REPLACE VIEW shop.cheap AS SELECT id, title, price FROM shop.books -- fails
ann: ALTER VIEW prices OWNER TO admin -- fails
ann: ALTER VIEW prices SET SCHEMA shop -- fails
ann: DROP FOREIGN TABLE shop.books CASCADE -- fails
ann: DROP SCHEMA shop CASCADE -- fails
ann: CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', dbname 'x') -- fails
ann: ALTER SERVER far OPTIONS (SET port '1') -- fails
ann: DROP SERVER far CASCADE -- fails
ann: CREATE USER MAPPING FOR ann SERVER far OPTIONS (user 'x') -- fails
ann: DROP USER MAPPING FOR PUBLIC SERVER far -- fails
ann: IMPORT FOREIGN SCHEMA public FROM SERVER far INTO ann -- fails
ann: CREATE USER eve -- fails
ann: ALTER USER ann SUPERUSER -- fails
ann: ALTER USER ann VALID UNTIL 'infinity' -- fails
ann: ALTER USER bob PASSWORD 'mine' -- fails
ann: ALTER USER ann PASSWORD 'mine'
ann: DROP USER bob -- fails
admin: DROP USER ann -- fails
admin: REASSIGN OWNED BY ann TO cy
cy: DROP VIEW ann.fees
admin: DROP OWNED BY ann; DROP USER ann
admin: SELECT rolname FROM pg_roles WHERE rolname IN ('ann', 'bob')

-- Cursors
admin: BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id, title FROM shop.books ORDER BY id
admin: FETCH 3 FROM c
admin: FETCH PRIOR FROM c
admin: MOVE FORWARD 2 IN c
admin: FETCH RELATIVE 0 FROM c
admin: FETCH LAST FROM c
admin: FETCH NEXT FROM c
admin: FETCH BACKWARD 3 FROM c
admin: FETCH ABSOLUTE -2 FROM c
admin: FETCH RELATIVE -3 FROM c
admin: MOVE BACKWARD ALL IN c
admin: FETCH PRIOR FROM c
admin: FETCH ABSOLUTE 100 FROM c
admin: FETCH BACKWARD ALL FROM c
admin: FETCH FIRST FROM c
admin: FETCH 0 FROM c
admin: FETCH ALL FROM c
admin: SELECT name, is_holdable, is_binary, is_scrollable FROM pg_cursors
admin: CLOSE c; DECLARE c NO SCROLL CURSOR FOR SELECT n FROM shop."Lent Out" ORDER BY n
admin: MOVE 10 IN c
admin: FETCH ABSOLUTE 20 FROM c
admin: FETCH RELATIVE 5 FROM c
admin: MOVE ALL IN c
admin: FETCH PRIOR FROM c -- fails
admin: FETCH c -- fails
admin: ROLLBACK
admin: FETCH c -- fails
admin: DECLARE held SCROLL CURSOR WITH HOLD FOR SELECT name FROM shop.authors ORDER BY id
admin: FETCH LAST FROM held
admin: DECLARE held CURSOR WITH HOLD FOR SELECT 1 -- fails

-- Prepared statements
admin: PREPARE p (bigint, text) AS SELECT id, $2 || title, $1 AS n FROM shop.books WHERE id <= $1
admin: EXECUTE p (1 + 1, 'it''s ')
admin: EXECUTE p (1.6, NULL)
admin: EXECUTE p (1) -- fails
admin: EXECUTE p ('x', 'y') -- fails
admin: EXECUTE q -- fails
admin: PREPARE p AS SELECT 1 -- fails
admin: PREPARE q AS SELECT * FROM nowhere -- fails
admin: PREPARE w AS UPDATE shop.books SET price = $1, published = $2 WHERE id = $3 RETURNING price, published
admin: EXECUTE w (1.005, '2020-01-02', 3)
admin: SELECT name, parameter_types, from_sql FROM pg_prepared_statements
admin: DEALLOCATE w
admin: DEALLOCATE w -- fails

-- DDL reaches them.
admin: PREPARE v AS SELECT * FROM shop.cheap WHERE id = 2
admin: CREATE OR REPLACE VIEW shop.cheap AS SELECT id, upper(title) AS title, price FROM shop.books
admin: EXECUTE v
admin: CREATE OR REPLACE VIEW shop.cheap AS SELECT id, title, price, pages FROM shop.books
admin: EXECUTE v -- fails
admin: DROP VIEW shop.cheap
admin: EXECUTE v -- fails

-- Settings
admin: SELECT set_config('search_path', 'shop', false), set_config('app.tenant', '4', false)
admin: SELECT name FROM authors WHERE id = current_setting('app.tenant')::int
admin: BEGIN; SELECT set_config('TimeZone', 'Asia/Tokyo', true); SHOW TimeZone
admin: DISCARD ALL -- fails
admin: ROLLBACK; SHOW TimeZone
admin: SELECT current_setting('app.other', true)
admin: SELECT current_setting('app.other') -- fails
admin: SET server_version = '9' -- fails
admin: SET ROLE readers
admin: DISCARD ALL
admin: SELECT current_user, current_setting('search_path'), (SELECT count(*) FROM pg_cursors), (SELECT count(*) FROM pg_prepared_statements)
admin: ALTER USER bob SET search_path = shop, public; ALTER USER bob SET statement_timeout = '1min'
bob: SET search_path = public; RESET search_path; SHOW search_path
bob: SHOW statement_timeout
bob: SELECT setting, unit FROM pg_settings WHERE name = 'statement_timeout'

-- Foreign tables
admin: SELECT * FROM shop."Lent Out" WHERE n < 5
admin: SELECT id FROM shop."Lent Out" -- fails
admin: SELECT days FROM shop."Lent Out" -- fails
admin: CREATE FOREIGN TABLE fees (fee numeric(6,3), id bigint) SERVER far OPTIONS (schema_name 'public', table_name 'loans')
admin: INSERT INTO fees VALUES (1.5, 99) RETURNING *
admin: UPDATE fees SET fee = 9 WHERE id IN (1, 99) RETURNING *
admin: UPDATE fees SET days = 9 -- fails
admin: CREATE FOREIGN TABLE authors (born text, id bigint) SERVER far
admin: SELECT born || '!', id * 3000000000 FROM authors
admin: CREATE FOREIGN TABLE authors (id int) SERVER far -- fails
admin: CREATE FOREIGN TABLE t (id int, id int) SERVER far OPTIONS (table_name 'books') -- fails
admin: CREATE FOREIGN TABLE t (id int) SERVER near -- fails
admin: CREATE FOREIGN TABLE t (id int) SERVER far OPTIONS (tabel_name 'books') -- fails
admin: ALTER FOREIGN TABLE authors RENAME TO writers; ALTER TABLE writers SET SCHEMA shop
admin: DROP VIEW shop.writers -- fails
admin: DROP FOREIGN TABLE shop.writers

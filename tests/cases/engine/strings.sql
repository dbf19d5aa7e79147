SELECT initcap(bytes), initcap(icu), initcap(libc), ascii(bytes), octet_length(padded), bit_length(padded), md5(padded), translate(bytes, 'aäab', 'xy') FROM words ORDER BY id
SELECT initcap(icu || ' o''neil 1st a_b'), initcap(libc || ' o''neil 1st a_b'), upper(icu || 'ŉǆ'), lower(icu || 'İΑΣ'), lower(libc || 'İΑΣ') FROM words WHERE id = 5
SELECT overlay(bytes PLACING 'é' FROM 2), overlay(padded PLACING 'xy' FROM 2 FOR 0), overlay(bytes PLACING '' FROM 3 FOR -1), bytes ^@ 'a' FROM words ORDER BY id
SELECT overlay('a' PLACING 'b' FROM 0)
SELECT chr(65), chr(128512), to_hex(-1), to_hex(-1::int8), to_hex(255)
SELECT chr(0)
SELECT format('%s|%L|%5s|%-5s|%1$s|%%|%3$*5$s', padded, bytes, id, true, -3), quote_literal(bytes), quote_nullable(bytes), quote_ident(bytes) FROM words ORDER BY id
SELECT quote_ident('select'), quote_ident('name'), quote_ident('a"b'), quote_literal('it''s \'), quote_literal(1.50), format('%I', 'Ab'), format(NULL, 1)
SELECT format('%s %s', 1)
SELECT format('%d', 1)
SELECT format('%I', NULL)

-- Bytes
SELECT length(raw), raw || 'a', substring(raw FROM 2 FOR 5), position('\x5c' IN raw), md5(raw), sha224(raw), sha256(raw), sha384(raw), sha512(raw) FROM others ORDER BY id
SELECT encode(raw, 'hex'), encode(raw, 'escape'), encode(sha512(raw), 'base64'), decode(encode(sha512(raw), 'base64'), 'base64'), decode('41 ff', 'hex'), decode('a\000', 'escape') FROM others ORDER BY id
SELECT get_byte(raw, 1), get_bit(raw, 18), set_byte(raw, 0, 300), convert_to('é', 'UTF8'), convert_from('\xc3a9', 'UTF8') FROM others WHERE id = 1
SELECT get_byte(raw, 3) FROM others
SELECT convert_from(raw, 'UTF8') FROM others
SELECT decode('4', 'hex')

-- LIKE and SIMILAR TO
SELECT bytes LIKE 'a%b', bytes LIKE '%b%b%', bytes LIKE 'ab%b', bytes LIKE '%', padded LIKE '% ', bytes !~~ 'a%', icu ILIKE 'ä%', bytes ILIKE 'ä%' FROM words ORDER BY id
SELECT bytes LIKE '#_%' ESCAPE '#', 'a\b' LIKE 'a\_' ESCAPE '', '5%' LIKE '5%%' ESCAPE '%' FROM words ORDER BY id
SELECT 'a' LIKE 'a' ESCAPE 'xy'
SELECT bytes SIMILAR TO '(a|A)_*', bytes NOT SIMILAR TO '[0-9]+', bytes SIMILAR TO '#_%' ESCAPE '#', bytes SIMILAR TO 'a.b', substring(bytes FROM '%#"[ab]+#"%' FOR '#') FROM words ORDER BY id

-- Regular expressions
SELECT bytes ~ '^\w+$', icu ~ '^\w+$', libc ~ '^[[:alpha:]]+$', bytes ~* 'Ä', icu ~* 'Ä', libc !~* '[à-ü]', padded ~ 'b$', bytes !~ '\s', icu ~ '\mb' FROM words ORDER BY id
SELECT a.bytes ~ b.bytes, regexp_replace(a.bytes, b.bytes, '-', 'g') FROM words a, words b ORDER BY a.id, b.id
SELECT substring('abcd' FROM 'a|ab|abc'), regexp_match('abcd', '(a|ab)(c|bcd)(d*)'), regexp_match('weeknights', '(week|wee)(night|knights)'), regexp_match('ab', '(a?(ab)?)(b?)')
SELECT regexp_match('abc01234xyz', '(.*?)(\d+)(.*)'), regexp_match('abc01234xyz', '(.*)(\d+?)(.*)'), regexp_match('abab', '(a|b)*'), regexp_match('aaa', '(a*)+'), regexp_match('b', '(a)|b'), regexp_match('b', 'a')
SELECT substring('https://www.example.org/a' FROM '(?:https?://)?(?:www\.)?([^/]+)'), regexp_replace('1234567', '(?<=\d)(?=(\d{3})+$)', ',', 'g')
SELECT regexp_replace('abc', 'b*', 'X', 'g'), regexp_replace('Ann Lee', '(\w+) (\w+)', '\2, \1 \& \\ \q \3'), regexp_replace('banana', 'A', 'é', 3, 2, 'i'), regexp_replace('banana', 'a', '', 3, 0)
SELECT regexp_replace(E'a\nb', '^.', 'X', 'gn'), regexp_replace(E'a\nb', 'a.b', 'X'), regexp_replace('a.b', '.', 'X', 'q'), 'A' ~ '(?i)a', 'a{' ~ 'a{', ']-' ~ '^[]a-]+$'
SELECT regexp_like(icu, 'B', 'i'), regexp_count(bytes, '.', 2), regexp_substr(bytes, '(.)(.)?', 1, 1, '', 2), regexp_instr(bytes, 'b', 1, 1, 1), regexp_split_to_array(bytes, '\s*') FROM words ORDER BY id
SELECT 'a' ~ '(a'
SELECT 'a' ~ 'a**'
SELECT 'a' ~ '[b-a]'
SELECT regexp_match('a', 'a', 'g')
SELECT regexp_count('a', 'a', 0)

-- Order
SELECT libc || v FROM words, (VALUES ('1 A'), ('1a'), ('1 a'), ('1 .a'), ('1-á'), ('12b'), ('1 2b'), ('$ b'), ('$b')) v (v) WHERE id = 7 ORDER BY 1

-- Sizes
SELECT pg_size_pretty(n) FROM unnest(ARRAY[0, 10239, 10240, -10752, 10485247, 10485248, 1e18]::bigint[]) n
SELECT pg_size_pretty(n) FROM unnest(ARRAY[0.50, 10239.9, -10751.9, 1e30]) n

-- Sets
SELECT * FROM regexp_matches('foobarbequebazilbarfbonk', '(b[^b]+)(b[^b]+)?', 'g')
SELECT * FROM regexp_split_to_table(' the  quick fox', '\s+')
SELECT * FROM string_to_table('aéb', NULL, 'b')

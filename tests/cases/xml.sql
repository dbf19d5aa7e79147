-- The type
SELECT id, doc, doc::text AS t, doc::varchar(8) AS v, doc::name AS n, doc IS NULL, pg_typeof(doc)::text FROM docs ORDER BY id
SELECT id, concat(doc, '|'), doc || 'x'::text, format('%s', doc), to_json(doc), quote_nullable(doc), coalesce(doc, '<none/>') FROM docs ORDER BY id
SELECT id, ARRAY[doc], ARRAY[doc]::text AS t, ARRAY[doc]::text[] AS ts, (ARRAY[doc])[1]::text AS e, array_to_string(ARRAY[doc, doc], ','), to_json(ARRAY[doc]) FROM docs ORDER BY id
SELECT array_agg(doc ORDER BY id), count(doc) FROM docs
SELECT xml '<a/>', xml('<a/>'::text), '<a/>'::name::xml, CAST('a'::char(3) AS xml), '{<a/>,NULL}'::xml[], ''::xml
SELECT '<a>'::xml
SELECT '{<a>}'::xml[]
SELECT ('<' || id)::xml FROM docs
SELECT 1::xml -- invalid
SELECT doc::int FROM docs -- invalid
SELECT doc = doc FROM docs -- invalid
SELECT DISTINCT doc FROM docs -- invalid
SELECT id FROM docs ORDER BY doc -- invalid
SELECT doc FROM docs UNION SELECT doc FROM orders -- invalid
SELECT * FROM (SELECT id, doc FROM docs UNION ALL SELECT 0, '<z/>') u ORDER BY id
-- Well-formedness
SELECT t, xml_is_well_formed(t), xml_is_well_formed_content(t), xml_is_well_formed_document(t) FROM unnest(ARRAY['', ' ', 'a', '<a/>', ' <a/> ', '<a/><b/>', '<a/>b', '<a>', '</a>', '<a></b>', '<a></a >', '< a/>', '<a', '<a b', '<a b="1"', '<a b=1/>', '<a b="1" b="2"/>', '<a b="1"c="2"/>', '<a b="<"/>', '<a b="&"/>', '<1/>', '<p:a/>', '<:a/>', '<p:a></q:a>', '<あ/>', '<', '>', ']]>', '<a/></a>']) t
SELECT t, xml_is_well_formed_content(t), xml_is_well_formed_document('<a>' || t || '</a>') FROM unnest(ARRAY['&', '&amp', '&amp;', '&e;', '&#65;', '&#x41;', '&#X41;', '&#0;', '&#1;', '&#xD800;', '&#xFFFD;', '&#65533;', '&#xFFFE;', '&#x110000;', '&#x11FFFD;', '&#;', E'\x01', '<!---->', '<!-- - -->', '<!-- -- -->', '<!--a--->', '<!--', '<![CDATA[<]]>', '<![CDATA[', '<![cdata[]]>', '<?a?>', '<?a b?>', '<?a"?>', '<?XML a?>', '<?xml-a?>', '<? a?>', '<!a>']) t
SELECT t, xml_is_well_formed_content(t || '<a/>'), xml_is_well_formed_document(t || '<a/>') FROM unnest(ARRAY['<?xml version="1.0"?>', E'<?xml\nversion = ''1.0'' ?>', '<?xml?>', '<?xml ?>', '<?xml version="2.0"?>', '<?xml version="1.0" encoding="Shift_JIS" standalone="no"?>', '<?xml version="1.0" standalone="maybe"?>', '<?xml version="1.0"encoding="UTF-8"?>', '<?xml encoding="UTF-8"?>', '<?xml version="1.0" standalone="no" encoding="UTF-8"?>', ' <?xml version="1.0"?>', '<?xml version="1.0"?><?xml version="1.0"?>', '<!DOCTYPE a>', '<!--c--> <!DOCTYPE b []>', '<!DOCTYPE a><a/>', 'x<!DOCTYPE a>', '<!DOCTYPE a><!DOCTYPE a>', '<!DOCTYPE a [<!ELEMENT a EMPTY>]>']) t
SELECT t, xml_is_well_formed(t) FROM unnest(ARRAY['<!DOCTYPE a [<!ENTITY e "&#160;x">]><a b="&e;">&e;</a>', '<!DOCTYPE a [<!ENTITY e "x">]><a>&f;</a>', '<!DOCTYPE a [<!ENTITY % e "x">]><a>&e;</a>', '<!DOCTYPE a SYSTEM "none.dtd"><a>&e;</a>', '<!DOCTYPE a [<!ENTITY e SYSTEM "none">]><a>&e;</a>', '<!DOCTYPE a [<!ENTITY e SYSTEM "none">]><a b="&e;"/>']) t
SELECT n, xml_is_well_formed_document(t), xml_is_well_formed_content(t) FROM generate_series(255, 258) n, concat(repeat('<a>', n), repeat('</a>', n)) t
SELECT id, doc IS DOCUMENT, doc IS NOT DOCUMENT, NOT doc IS DOCUMENT FROM docs ORDER BY id
SELECT '<a' IS DOCUMENT
SELECT 'a'::text IS DOCUMENT -- invalid
-- XMLPARSE, XMLSERIALIZE and XMLROOT
SELECT id, xmlparse(content doc::text), xmlparse(content id strip whitespace), xmlparse(document ' <a> </a>' preserve whitespace), xmlparse(document NULL) FROM docs ORDER BY id
SELECT xmlparse(document doc::text) FROM docs
SELECT xmlparse(content '<a>')
SELECT xmlparse(content '<!DOCTYPE a><a/><b/>')
SELECT id, xmlserialize(content doc AS text), xmlserialize(content doc AS varchar(99)), xmlserialize(content 'a' AS char(3)), xmlserialize(document '<a/>' AS varchar) FROM docs ORDER BY id
SELECT xmlserialize(document doc AS text) FROM docs
SELECT xmlserialize(content doc AS varchar(3)) FROM docs
SELECT xmlserialize(content 'a'::text AS text) -- invalid
SELECT id, xmlroot(doc, version '1.0')::text AS a, xmlroot(doc, version no value, standalone no), xmlroot(doc, version 1.1, standalone no value), xmlroot(doc, version NULL, standalone yes) FROM docs ORDER BY id
-- XMLELEMENT and XMLFOREST
SELECT id, XMLELEMENT(NAME root, doc) AS doc FROM docs ORDER BY id
SELECT id, xmlelement(name "Row", xmlattributes(id, d.doc, NULL AS n, E'é<>&"''\n\t\r' AS "a b"), E'é<>&"''\n\t\r', xmlelement(name b, doc::text)) FROM docs d ORDER BY id
SELECT xmlelement(name a), xmlelement(name a, ''), xmlelement(name a, NULL), xmlelement(name a, ''::xml), xmlelement(name a, xmlattributes('' AS b)), xmlelement(name select), xmlelement(name name)::text
SELECT xmlforest(true AS b, 1.50 AS n, 1e20::float8 AS f, 'NaN'::numeric AS nan, 'a'::char(3) AS c, '{"a": "<"}'::jsonb AS j, '1.1.1.1'::inet AS i, '1 day 02:00'::interval AS v, '03:04'::time AS t)
SELECT xmlforest('2020-01-02'::date AS d, '2020-01-02 03:04:05.5'::timestamp AS t, '2020-01-02 03:04:05+02'::timestamptz AS z, '0044-01-02 BC'::date AS bc, '0044-01-02 03:00 BC'::timestamptz AS bcz)
SELECT xmlelement(name a, 'infinity'::date)
SELECT xmlelement(name a, xmlattributes('-infinity'::timestamptz AS t))
SELECT xmlelement(name a, xmlattributes(b AS b), b) FROM (SELECT repeat('x', n)::bytea FROM unnest(ARRAY[0, 1, 54, 55, 120]) n) v (b)
SELECT xmlelement(name a, xmlattributes(ARRAY['<'] AS b), ARRAY[[1, NULL], [2, 3]], ARRAY['<', ''], ARRAY[true], ARRAY['<b/>'::xml], ARRAY['2020-01-02 03:04'::timestamptz], '{}'::int[])
SELECT xmlelement(name "xml:a b_x:é-1", xmlattributes(1 AS ":a", 2 AS "1", 3 AS xmlfoo, 4 AS "😀", 5 AS "あ", 6 AS "ーa·", 7 AS "a""b")), xmlforest(xmla, "a:b", "_x", (s."A")) FROM (SELECT 1, 2, 3, 4) s (xmla, "a:b", "_x", "A")
SELECT id, xmlforest(doc, id AS doc, NULL AS n), xmlforest(doc) IS NULL FROM docs ORDER BY id
SELECT xmlelement(name a, xmlattributes(1)) -- invalid
SELECT xmlelement(name a, xmlattributes(1 AS a, 2 AS a)) -- invalid
SELECT xmlelement(name a, 1, xmlattributes(1 AS a)) -- invalid
SELECT xmlforest(id::text) FROM docs -- invalid
SELECT d.id, xmlelement(name o, o.doc) FROM docs d LEFT JOIN orders o USING (id) WHERE xmlelement(name o, o.doc)::text = '<o/>' ORDER BY 1
SELECT xmlelement(name g, xmlattributes(id % 2 AS odd), count(*), xmlagg(xmlforest(id) ORDER BY id DESC)) FROM docs GROUP BY id % 2 ORDER BY id % 2
SELECT xmlelement(name a, id)::text, count(*) FROM docs GROUP BY xmlelement(name a, id)::text ORDER BY 1
SELECT id, xmlelement(name a, (SELECT xmlagg(xmlelement(name b, o.id) ORDER BY o.id) FROM orders o WHERE o.id >= d.id)) FROM docs d ORDER BY id
-- XMLCONCAT, xmlagg, XMLCOMMENT and XMLPI
SELECT a.id, b.id, xmlconcat(a.doc, b.doc), xmlconcat(a.doc, NULL, b.doc)::text AS t, xmlconcat(a.doc)::text AS o FROM docs a, docs b ORDER BY 1, 2
SELECT xmlconcat('<?xml version="1.1"?><a/>', '<?xml version="1.1" standalone="no"?><b/>'), xmlconcat('<?xml version="1.0" standalone="yes"?>', '<?xml version="1.1" standalone="no"?>')
SELECT xmlconcat(doc, 'a'::text) FROM docs -- invalid
SELECT xmlagg(doc ORDER BY id), (xmlagg(doc) FILTER (WHERE id = 4))::text AS one, xmlagg(doc) FILTER (WHERE id = 3), xmlagg(doc) FILTER (WHERE false) FROM docs
SELECT id, xmlagg(doc) OVER (ORDER BY id ROWS 1 PRECEDING) FROM docs ORDER BY id
SELECT xmlagg(doc::text) FROM docs -- invalid
SELECT xmlcomment('a-b <'), xmlcomment(''), xmlcomment(NULL), xmlpi(name a), xmlpi(name a, ''), xmlpi(name a, '  b '), xmlpi(name a, NULL), xmlpi(name "a:b c", 1), xmlpi(name xmlx)
SELECT xmlcomment('a-')
SELECT xmlcomment('a--b')
SELECT xmlcomment(1) -- invalid
SELECT xmlpi(name a, '?>')
SELECT xmlpi(name "XmL") -- invalid
-- xpath
SELECT id, xpath('//item', doc), xpath('//@n', doc), xpath('//item/text()', doc), xpath('sum(//@price)', doc), (xpath('/order/@no', doc))[1]::text::int AS no FROM orders ORDER BY id
SELECT o.id, i, xpath('string(/item)', i) FROM orders o, unnest(xpath('/order/item[@n > 1]', doc)) i ORDER BY 1
SELECT id, xpath_exists('//note', doc), xpath_exists('false()', doc), xmlexists('//item[. = "Tea"]' PASSING BY REF doc BY REF) FROM orders ORDER BY id
SELECT id, xpath('/a', doc), xpath('/', doc), (xpath('/', doc))[1]::text FROM docs WHERE id IN (1, 3, 4, 5) ORDER BY id
SELECT xpath('/a', doc) FROM docs
SELECT n::text FROM unnest(xpath('//node() | //@*', E'<!--t--><a xmlns="u:d" xmlns:p="u:p" xmlns:q="u:q" z=''é"&apos;&#10;&#9;&#13;\n\r\n>''>\n\n <b q:c="1" xmlns:r="u:r" xml:lang="e"><p:c/><d xmlns=""><e/></d>é&#13;\r\n>"<![CDATA[<x>]]]><![CDATA[]>]]>z<![CDATA[]]><!--é\r\n--><?p ?><?q?><?r  s ?></b></a>')) n
SELECT xpath('//x:b/@x:c | //y:*', '<a xmlns="u:d" xmlns:p="u:p"><p:b p:c="1" c="2"/></a>', ARRAY[['x', 'u:no'], ['x', 'u:p'], ['y', 'u:d']]), xpath('/a', '<a xmlns="u:d"/>', '{}'), xpath('/a', '<a/>', NULL)
SELECT xpath('//*[lang("en")]', '<a xml:lang="EN-us"><b/><c xml:lang="eng"/></a>'), xpath('//@xml:lang', '<a xml:lang="de"/>'), xpath('/a', '<!DOCTYPE a SYSTEM "none.dtd"><a/>'), xpath('/a', E'\uFEFF<a/>')
SELECT p, xpath(p, '<p:a xmlns:p="u:p" p:b="1"><?t d?></p:a>') FROM unnest(ARRAY['name(/*)', 'local-name(/*)', 'namespace-uri(/*)', 'name(//@*)', 'namespace-uri(//@*)', 'name()', 'name(//processing-instruction("t"))', 'string(//processing-instruction())', 'name(/none)', '/b[foo()]', '/b[$x]', '/b[q:a]', 'true() or $x']) p
SELECT p, xpath(p, '<a/>'), xpath('string(' || p || ')', '<a/>') FROM unnest(ARRAY['1 div 3', '100 div 3', '0.001 div 3', '1.1 + 0.7', '1e3', '1e100', '1 div 0', '-1 div 0', '0 div 0', '-0', '--1', '10000000000', '2147483646', '2147483647', '-2147483648', '1234567890.5', '0.00001', '0.000001234', '123456.789', '5 mod -2', '-5.5 mod 2', '1 div2', '2*3', '.5', '5.', 'round(-0.5)', 'round(2.5)', 'round(-2.5)', 'floor(-1.5)', 'ceiling(-0.5)', '1 - 1 - 1', '1 < 2 < 3', '3 > 2 > 1', '"<"', '1 = 1', '0.1234567890123456789012345']) p
SELECT t, xpath('number(/a)', xmlelement(name a, t)) FROM unnest(ARRAY['1e2', '+1', ' -.5 ', '1.', '.', '-', '1e', '1e+', '', '1 2', '19.99', '0.3', '1234567.891', '0x10', 'Infinity', '1e-7', '123456789012345678901234567890']) t
SELECT p, xpath(p, '<a> é  b </a>') FROM unnest(ARRAY['substring("12345", 1.5, 2.6)', 'substring("12345", 0, 3)', 'substring("12345", 0 div 0, 3)', 'substring("12345", -42, 1 div 0)', 'substring("12345", -1 div 0, 1 div 0)', 'substring(., 2)', 'string-length()', 'normalize-space()', 'translate("abca-", "aba-", "XY")', 'substring-before("a/b", "/")', 'substring-after("a/b", "")', 'substring-after("a", "b")', 'concat(1, true(), a)', 'contains(., "")', 'starts-with(a, " é")', 'not("")', 'boolean(0 div 0)', 'a']) p
SELECT xpath('', '<a/>')
SELECT xpath(' ', '<a/>')
SELECT xpath('/a[', '<a/>')
SELECT xpath('/a/', '<a/>')
SELECT xpath('1, 2', '<a/>')
SELECT xpath('foo()', '<a/>')
SELECT xpath('upper-case("a")', '<a/>')
SELECT xpath('$x', '<a/>')
SELECT xpath('/b/p:a', '<a/>')
SELECT xpath('count(1)', '<a/>')
SELECT xpath('count()', '<a/>')
SELECT xpath('1 | 2', '<a/>')
SELECT xpath('"a"[1]', '<a/>')
SELECT xpath('position()', '<a/>')
SELECT xpath('/*', '<p:a/>')
SELECT xpath('/*', '<a xmlns="a b"/>')
SELECT xpath('/*', '<a xmlns:p=""/>')
SELECT xpath('/*', '<a xmlns:p="u:u" xmlns:q="u:u" p:a="" q:a=""/>')
SELECT xpath('/*', '<a><?a:b?></a>')
SELECT xpath('/a', '<a/>', '{a,b}')
SELECT xpath('/a', '<a/>', '{{a,NULL}}')
SELECT xpath('/a', '<a/>', '{{"",x}}')
SELECT xpath('/a', doc::text) FROM docs -- invalid

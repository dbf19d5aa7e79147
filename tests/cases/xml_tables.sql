CREATE TABLE docs (id int PRIMARY KEY, doc xml);
INSERT INTO docs VALUES (1, '<a>aa</a>'), (2, 'あいうえお'), (3, NULL), (4, E'<?xml version="1.0"?>\n<a b="é">1 &lt; 2</a>'),
    (5, '<?xml version="1.1" standalone="yes"?><a><b>1</b><b>2</b></a>'), (6, E'\n\n<a/><b/>');
CREATE TABLE orders (id int PRIMARY KEY, doc xml);
INSERT INTO orders VALUES
    (1, '<order no="7" day="2026-03-01"><item n="2" price="1.10">Tea</item><item n="1" price="12">Pot &amp; lid</item></order>'),
    (2, '<order no="8" day="2026-04-01"><item n="10" price="0.2">Cup</item><note/></order>');

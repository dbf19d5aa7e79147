-- A catalog in format 1. Its key is 32 times the letter k, and both its passwords are the tests' own.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE objects (id INTEGER PRIMARY KEY, definition TEXT NOT NULL) STRICT;
INSERT INTO "objects" VALUES(16384,'{"kind":"user","id":16384,"name":"admin","superuser":true,"verifier":{"iterations":4096,"salt":"fb5bd34ee378b44f361e15b97d942a03","stored_key":"4d618dc4b9fa33054a8c348bd280b62161891eeaae0ceea9691385775c04962c","server_key":"bad4a03e110dae1c29a5c1980e78710f1a900e3acfa242234d6b9cf8bbfce55b"}}');
INSERT INTO "objects" VALUES(16385,'{"kind":"schema","id":16385,"name":"public"}');
INSERT INTO "objects" VALUES(16386,'{"kind":"server","id":16386,"name":"erp","wrapper":"postgres","options":{"DBNAME":"erp_login","HOST":"127.0.0.1","PORT":"5432"}}');
INSERT INTO "objects" VALUES(16387,'{"kind":"mapping","id":16387,"server":16386,"user":16384,"options":{"REMOTE_AUTHID":"erp_login","REMOTE_PASSWORD":"1:de45f44bd28097faef14a052148d94201c504408f93da9b82ee3c97c22cfbc91dd1c3f6e9f73"}}');
INSERT INTO "objects" VALUES(16388,'{"kind":"schema","id":16388,"name":"sales"}');
INSERT INTO "objects" VALUES(16389,'{"kind":"nickname","id":16389,"schema":16388,"name":"orders","server":16386,"table":{"name":{"schema":"public","name":"orders"},"columns":[{"name":"id","type":"int4","declared":"integer","not_null":true,"collation":"bytes"},{"name":"note","type":"text","declared":"text","not_null":false,"collation":{"icu":"en"}}],"primary_key":[0],"rows":null},"local_types":{}}');
INSERT INTO "objects" VALUES(16390,'{"kind":"server","id":16390,"name":"music","wrapper":"sqlite","options":{"PATH":"/srv/music.db"}}');
INSERT INTO "objects" VALUES(16391,'{"kind":"nickname","id":16391,"schema":16385,"name":"track","server":16390,"table":{"name":{"schema":"main","name":"track"},"columns":[{"name":"id","type":"int8","declared":"INTEGER","not_null":false,"collation":"bytes"},{"name":"price","type":{"numeric":{"precision":10,"scale":2}},"declared":"numeric(10,2)","not_null":true,"collation":"bytes"}],"primary_key":[0],"rows":null},"local_types":{"id":"int8"}}');
INSERT INTO "objects" VALUES(16392,'{"kind":"view","id":16392,"schema":16388,"name":"notes","columns":[{"name":"note","oid":25}],"sql":"SELECT note FROM orders","tables":[{"written":["orders"],"target":{"nickname":16389},"schema":"sales","columns":["id","note"]}]}');
INSERT INTO "objects" VALUES(16393,'{"kind":"view","id":16393,"schema":16385,"name":"overview","columns":[{"name":"note","oid":25},{"name":"id","oid":23}],"sql":"SELECT notes.*, id FROM sales.notes, erp.public.orders WHERE EXISTS (TABLE pg_stat_activity)","tables":[{"written":["sales","notes"],"target":{"view":16392},"schema":"sales","columns":["note"]},{"written":["erp","public","orders"],"target":{"remote":{"server":16386,"table":{"schema":"public","name":"orders"}}},"schema":"","columns":["id","note"]},{"written":["pg_stat_activity"],"target":{"system":"pg_stat_activity"},"schema":"pg_catalog","columns":[]}]}');
CREATE TABLE state (next_id INTEGER NOT NULL, set_up INTEGER NOT NULL) STRICT;
INSERT INTO "state" VALUES(16394,1);
COMMIT;

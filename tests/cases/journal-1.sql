-- The journal of catalog-4.sql, in format 1.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE events (
        id INTEGER PRIMARY KEY, time INTEGER NOT NULL, server TEXT NOT NULL, queue TEXT, subscription TEXT,
        kind TEXT NOT NULL, message TEXT NOT NULL) STRICT;
INSERT INTO "events" VALUES(1,1798893524196842,'erp','q','s','loaded','The full refresh has loaded 2 rows in 0.0 s.');
INSERT INTO "events" VALUES(2,1798893524262933,'erp','q','s','partition detached','Partition public.old was detached or dropped. Its rows are kept.');
INSERT INTO "events" VALUES(3,1798893524317592,'erp','q',NULL,'stopped','The queue has stopped: subscription "s": the target table main.copy has no row with (id)=(12) to update. Mend the target and run START QUEUE, or run REFRESH SUBSCRIPTION s.');
CREATE TABLE notes (kind TEXT NOT NULL, name TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (kind, name)) STRICT;
INSERT INTO "notes" VALUES('source','16388','{"slot":{"name":"fedgate_6127e2addf171020","publication":"fedgate_6127e2addf171020"},"server_name":"erp","user":16384,"succession":null,"next":null,"tables":{"position":320628320,"found":[[{"schema":"public","name":"t"},{"Ok":{"id":16417,"columns":[{"name":"id","number":1,"type":"int4","declared":"integer","generated":false,"backfilled":false},{"name":"n","number":2,"type":"int8","declared":"bigint","generated":false,"backfilled":false}],"key":["id"],"is_partitioned":true,"parts":[{"id":16427,"name":{"schema":"public","name":"rest"},"attachment":"/300776","membership":16433,"is_guarded":false,"file":16427,"definition":601552,"bound":"rest"}]}}]]}}');
INSERT INTO "notes" VALUES('queue','16393','{"failure":[{"state":"P0002","message":"subscription \"s\": the target table main.copy has no row with (id)=(12) to update","detail":null,"hint":"Mend the target and run START QUEUE, or run REFRESH SUBSCRIPTION s."},0],"position":320624544,"subscriptions":{"16394":0}}');
COMMIT;

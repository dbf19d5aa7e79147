-- The target of catalog-4.sql, with a position table in format 1.
BEGIN TRANSACTION;
CREATE TABLE copy (id integer primary key, total bigint);
INSERT INTO "copy" VALUES(1,1);
CREATE TABLE "fedgate_position" ("source_id" character varying(100), "thread_id" integer, "trx_id" bigint, "state" text, PRIMARY KEY ("source_id", "thread_id"));
INSERT INTO "fedgate_position" VALUES('0bd12c8fdf033bbb/fedgate_6127e2addf171020',0,320624544,'{"format":1,"queue":"q","replicas":{"16394":{"refreshes":0,"kept":["((id IS NOT NULL) AND (id >= 0) AND (id < 10))"],"state":{"flowing":{"table":{"id":16417,"columns":[{"name":"id","number":1,"type":"int4","declared":"integer","generated":false,"backfilled":false},{"name":"n","number":2,"type":"int8","declared":"bigint","generated":false,"backfilled":false}],"key":["id"],"is_partitioned":true,"parts":[{"id":16427,"name":{"schema":"public","name":"rest"},"attachment":"/300776","membership":16433,"is_guarded":false,"file":16427,"definition":601552,"bound":"rest"}]},"pending":[],"leaving":[[{"id":16422,"name":{"schema":"public","name":"old"},"attachment":"/300775","membership":16433,"is_guarded":false,"file":16422,"definition":601550,"bound":{"where":["((id IS NOT NULL) AND (id >= 0) AND (id < 10))",["id"]]}},320628320]]}}}}}');
COMMIT;

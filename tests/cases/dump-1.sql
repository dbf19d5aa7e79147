-- A dump in format 1, of the catalog in catalog-2.sql.
BEGIN;
ALTER ROLE "admin" SUPERUSER LOGIN INHERIT PASSWORD 'SCRAM-SHA-256$4096:6fAbwRlATDEkmdFAbzAzOg==$MNX36iGbHTPaNHysk/4ZVlu4YjoHE+OwUiqciQ91np8=:TVCXTHeSIFyuB3Ik+eW/lRCttI2r1reY+8WKk3DooWk=';
CREATE ROLE "ann" NOSUPERUSER LOGIN INHERIT PASSWORD 'SCRAM-SHA-256$4096:5bTNiiMjamyEO0xlYfo3XQ==$H6LAMfNWmBaYeFXfJTqBjCzu/mQooFAvG40Kzj77B0Y=:J+D0q+AdcQ/mLBPpD4cdxKB0y5G5Or6whC1ud26s1eE=' CONNECTION LIMIT 5 VALID UNTIL '2200-01-01 00:00:00+00';
ALTER ROLE "ann" SET "TimeZone" TO 'Asia/Tokyo';
CREATE ROLE "readers" NOSUPERUSER NOLOGIN INHERIT PASSWORD NULL;
GRANT "readers" TO "ann" WITH ADMIN OPTION;
CREATE SERVER "music" WRAPPER "sqlite" OPTIONS (PATH '/srv/music.db');
DROP SCHEMA public;
CREATE SCHEMA "public";
CREATE NICKNAME "public"."track" FOR "music"."main"."track"
  DESCRIBED BY '{"format":1,"table":{"name":{"schema":"main","name":"track"},"columns":[{"name":"id","type":"int8","declared":"INTEGER","not_null":false,"collation":"bytes","declared_collation":null,"distinct":null,"indexed":true,"generated":false},{"name":"price","type":{"numeric":{"precision":10,"scale":2}},"declared":"numeric(10,2)","not_null":true,"collation":"bytes","declared_collation":null,"distinct":null,"indexed":false,"generated":false}],"primary_key":[0],"rows":1,"collation":"bytes"},"local_types":{"id":"int8"},"listed":[{"name":"n","remote_name":"id","ty":null,"not_null":false},{"name":"price","remote_name":"price","ty":null,"not_null":false}]}';
CREATE VIEW "public"."prices"
  DESCRIBED BY '{"format":1,"columns":[{"name":"n","oid":20},{"name":"price","oid":1700,"modifier":655366}],"tables":[[{"written":["track"],"target":{"nickname":0},"schema":"public","columns":["n","price"]},["public","track"]]]}'
  AS SELECT n, price FROM track;
REVOKE ALL ON DATABASE "fedgate" FROM PUBLIC;
GRANT CONNECT ON DATABASE "fedgate" TO PUBLIC;
GRANT USAGE ON SCHEMA "public" TO PUBLIC;
ALTER TABLE "public"."prices" OWNER TO "readers";
REVOKE DELETE ON TABLE "public"."prices" FROM "readers";
GRANT SELECT ("n") ON TABLE "public"."track" TO "readers" WITH GRANT OPTION;
GRANT SELECT ("price") ON TABLE "public"."track" TO "readers" WITH GRANT OPTION;
COMMENT ON COLUMN "public"."track"."price" IS 'net';
COMMIT;

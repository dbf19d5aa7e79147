-- The database of catalog-5.sql, with a position table in format 2 and the versions of two peers.
CREATE FUNCTION public.fedgate_versions_t() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$#variable_conflict use_column
BEGIN
    IF current_setting('fedgate.applying_' || TG_RELID, true) = 'on' THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' AND current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE feature_not_supported USING MESSAGE = 'a table that has peers is truncated only under READ COMMITTED';
    ELSIF TG_OP = 'TRUNCATE' THEN
        INSERT INTO "public"."fedgate_versions_t" AS v ("id", fedgate_bare) SELECT "id", true FROM ONLY "public"."t" ON CONFLICT ("id") DO UPDATE
            SET "id" = excluded."id", fedgate_time = greatest(excluded.fedgate_time, v.fedgate_time + 1), fedgate_node = excluded.fedgate_node,
                fedgate_bare = excluded.fedgate_bare, fedgate_prior = v.fedgate_time;
    ELSIF TG_OP = 'DELETE' OR (TG_OP = 'UPDATE' AND ROW(OLD."id")::text <> ROW(NEW."id")::text) THEN
        INSERT INTO "public"."fedgate_versions_t" AS v ("id", fedgate_bare) VALUES (OLD."id", false) ON CONFLICT ("id") DO UPDATE
            SET "id" = excluded."id", fedgate_time = greatest(excluded.fedgate_time, v.fedgate_time + 1), fedgate_node = excluded.fedgate_node,
                fedgate_bare = excluded.fedgate_bare, fedgate_prior = v.fedgate_time;
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        INSERT INTO "public"."fedgate_versions_t" AS v ("id", fedgate_bare) VALUES (NEW."id", false) ON CONFLICT ("id") DO UPDATE
            SET "id" = excluded."id", fedgate_time = greatest(excluded.fedgate_time, v.fedgate_time + 1), fedgate_node = excluded.fedgate_node,
                fedgate_bare = excluded.fedgate_bare, fedgate_prior = v.fedgate_time;
    END IF;
    RETURN NULL;
END$$;
CREATE FUNCTION public.fedgate_versions_u() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$#variable_conflict use_column
BEGIN
    IF current_setting('fedgate.applying_' || TG_RELID, true) = 'on' THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' AND current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE feature_not_supported USING MESSAGE = 'a table that has peers is truncated only under READ COMMITTED';
    ELSIF TG_OP = 'TRUNCATE' THEN
        INSERT INTO "public"."fedgate_versions_u" AS v ("id", fedgate_bare) SELECT "id", true FROM ONLY "public"."u" ON CONFLICT ("id") DO UPDATE
            SET "id" = excluded."id", fedgate_time = greatest(excluded.fedgate_time, v.fedgate_time + 1), fedgate_node = excluded.fedgate_node,
                fedgate_bare = excluded.fedgate_bare, fedgate_prior = v.fedgate_time;
    ELSIF TG_OP = 'DELETE' OR (TG_OP = 'UPDATE' AND ROW(OLD."id")::text <> ROW(NEW."id")::text) THEN
        INSERT INTO "public"."fedgate_versions_u" AS v ("id", fedgate_bare) VALUES (OLD."id", false) ON CONFLICT ("id") DO UPDATE
            SET "id" = excluded."id", fedgate_time = greatest(excluded.fedgate_time, v.fedgate_time + 1), fedgate_node = excluded.fedgate_node,
                fedgate_bare = excluded.fedgate_bare, fedgate_prior = v.fedgate_time;
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        INSERT INTO "public"."fedgate_versions_u" AS v ("id", fedgate_bare) VALUES (NEW."id", false) ON CONFLICT ("id") DO UPDATE
            SET "id" = excluded."id", fedgate_time = greatest(excluded.fedgate_time, v.fedgate_time + 1), fedgate_node = excluded.fedgate_node,
                fedgate_bare = excluded.fedgate_bare, fedgate_prior = v.fedgate_time;
    END IF;
    RETURN NULL;
END$$;
CREATE TABLE public.big (
    id integer NOT NULL,
    n integer
);
CREATE TABLE public.fedgate_position (
    source_id character varying(100) NOT NULL,
    thread_id integer NOT NULL,
    trx_id bigint,
    state text
);
CREATE TABLE public.fedgate_versions_t (
    id integer NOT NULL,
    fedgate_time bigint DEFAULT (EXTRACT(epoch FROM clock_timestamp()) * (1000000)::numeric),
    fedgate_node text DEFAULT '000000400a0489a2c1c735357aa'::text NOT NULL,
    fedgate_bare boolean DEFAULT false NOT NULL,
    fedgate_prior bigint
);
CREATE TABLE public.fedgate_versions_u (
    id integer NOT NULL,
    fedgate_time bigint DEFAULT (EXTRACT(epoch FROM clock_timestamp()) * (1000000)::numeric),
    fedgate_node text DEFAULT '000000400a128b7fe3e1aadb636'::text NOT NULL,
    fedgate_bare boolean DEFAULT false NOT NULL,
    fedgate_prior bigint
);
CREATE TABLE public.t (
    id integer NOT NULL,
    n integer
);
ALTER TABLE ONLY public.t REPLICA IDENTITY FULL;
CREATE TABLE public.u (
    id integer NOT NULL,
    n integer
);
ALTER TABLE ONLY public.u REPLICA IDENTITY FULL;
INSERT INTO public.big VALUES (2, 60);
INSERT INTO public.fedgate_position VALUES ('ee692a0d5fa31de5/fedgate_792bf0f4d2c51d8b', 0, 322164688, '{"format":2,"queue":"r","replicas":{"16395":{"refreshes":0,"kept":[],"state":{"flowing":{"table":{"id":16436,"columns":[{"name":"id","number":1,"type":"int4","declared":"integer","generated":false,"backfilled":false},{"name":"n","number":2,"type":"int4","declared":"integer","generated":false,"backfilled":false}],"key":["id"],"has_old_rows":true,"is_partitioned":false,"parts":[{"id":16436,"name":{"schema":"public","name":"u"},"attachment":"","membership":16455,"is_guarded":true,"file":16436,"definition":1706,"bound":"local"}]},"pending":[],"leaving":[]}}}}}');
INSERT INTO public.fedgate_position VALUES ('96fce09e9d2ac682/fedgate_792bf0f4d2c51d8b', 0, 322170104, '{"format":2,"queue":"q","replicas":{"16394":{"refreshes":0,"kept":[],"state":{"flowing":{"table":{"id":16431,"columns":[{"name":"id","number":1,"type":"int4","declared":"integer","generated":false,"backfilled":false},{"name":"n","number":2,"type":"int4","declared":"integer","generated":false,"backfilled":false}],"key":["id"],"has_old_rows":true,"is_partitioned":false,"parts":[{"id":16431,"name":{"schema":"public","name":"t"},"attachment":"","membership":16454,"is_guarded":true,"file":16431,"definition":1706,"bound":"local"}]},"pending":[],"leaving":[]}}},"16396":{"refreshes":0,"kept":[],"state":{"flowing":{"table":{"id":16431,"columns":[{"name":"id","number":1,"type":"int4","declared":"integer","generated":false,"backfilled":false},{"name":"n","number":2,"type":"int4","declared":"integer","generated":false,"backfilled":false}],"key":["id"],"has_old_rows":true,"is_partitioned":false,"parts":[{"id":16431,"name":{"schema":"public","name":"t"},"attachment":"","membership":16454,"is_guarded":true,"file":16431,"definition":1706,"bound":"local"}]},"pending":[],"leaving":[]}}}}}');
INSERT INTO public.fedgate_position VALUES ('96fce09e9d2ac682/fedgate_792bf0f4d2c51d8b', 1, 322170104, '{"format":2,"queue":"q","done":[322169944]}');
INSERT INTO public.fedgate_versions_t VALUES (2, 1798905136634144, '000000400a0489a2c1c735357aa', false, NULL);
INSERT INTO public.fedgate_versions_t VALUES (1, 1798905136634479, '000000400a0489a2c1c735357aa', false, NULL);
INSERT INTO public.fedgate_versions_u VALUES (2, 1798905136634144, '000000400a0489a2c1c735357aa', false, 0);
INSERT INTO public.fedgate_versions_u VALUES (1, 1798905138369776, '000000400a128b7fe3e1aadb636', false, 1798905136634479);
INSERT INTO public.t VALUES (2, 30);
INSERT INTO public.t VALUES (1, 2);
INSERT INTO public.u VALUES (2, 30);
ALTER TABLE ONLY public.big
    ADD CONSTRAINT big_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fedgate_position
    ADD CONSTRAINT fedgate_position_pkey PRIMARY KEY (source_id, thread_id);
ALTER TABLE ONLY public.fedgate_versions_t
    ADD CONSTRAINT fedgate_versions_t_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fedgate_versions_u
    ADD CONSTRAINT fedgate_versions_u_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.u
    ADD CONSTRAINT u_pkey PRIMARY KEY (id);
CREATE TRIGGER fedgate_version AFTER INSERT OR DELETE OR UPDATE ON public.t FOR EACH ROW EXECUTE FUNCTION public.fedgate_versions_t();
ALTER TABLE public.t ENABLE ALWAYS TRIGGER fedgate_version;
CREATE TRIGGER fedgate_version AFTER INSERT OR DELETE OR UPDATE ON public.u FOR EACH ROW EXECUTE FUNCTION public.fedgate_versions_u();
ALTER TABLE public.u ENABLE ALWAYS TRIGGER fedgate_version;
CREATE TRIGGER fedgate_version_truncate BEFORE TRUNCATE ON public.t FOR EACH STATEMENT EXECUTE FUNCTION public.fedgate_versions_t();
ALTER TABLE public.t ENABLE ALWAYS TRIGGER fedgate_version_truncate;
CREATE TRIGGER fedgate_version_truncate BEFORE TRUNCATE ON public.u FOR EACH STATEMENT EXECUTE FUNCTION public.fedgate_versions_u();
ALTER TABLE public.u ENABLE ALWAYS TRIGGER fedgate_version_truncate;
REVOKE ALL ON FUNCTION public.fedgate_versions_t() FROM PUBLIC;
REVOKE ALL ON FUNCTION public.fedgate_versions_u() FROM PUBLIC;

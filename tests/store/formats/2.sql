SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA trawl_format_2;
COMMENT ON SCHEMA trawl_format_2 IS 'trawl job, format 2';
CREATE TABLE trawl_format_2.deferred (
    seq bigint NOT NULL,
    id uuid NOT NULL,
    depth integer NOT NULL,
    spec text NOT NULL
);
ALTER TABLE trawl_format_2.deferred ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME trawl_format_2.deferred_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE trawl_format_2.hold (
    name text NOT NULL COLLATE pg_catalog."C",
    token bigint NOT NULL,
    due double precision NOT NULL
);
CREATE TABLE trawl_format_2.host (
    name text NOT NULL COLLATE pg_catalog."C",
    queued bigint DEFAULT 0 NOT NULL,
    busy bigint DEFAULT 0 NOT NULL,
    pages bigint DEFAULT 0 NOT NULL,
    gap double precision,
    next_at double precision NOT NULL,
    free_at double precision NOT NULL,
    probe_url text,
    down_since double precision
);
CREATE TABLE trawl_format_2.meta (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE trawl_format_2.result (
    seq bigint NOT NULL,
    id uuid NOT NULL,
    outcome text NOT NULL,
    reason text,
    retryable integer NOT NULL,
    spec text NOT NULL,
    record text NOT NULL,
    size bigint NOT NULL,
    location text,
    body bytea,
    extras bytea
);
ALTER TABLE ONLY trawl_format_2.result ALTER COLUMN body SET STORAGE EXTERNAL;
ALTER TABLE ONLY trawl_format_2.result ALTER COLUMN extras SET STORAGE EXTERNAL;
CREATE TABLE trawl_format_2.tally (
    name text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    count bigint NOT NULL
);
CREATE VIEW trawl_format_2.demand AS
 SELECT (GREATEST(( SELECT COALESCE(sum(GREATEST(host.busy,
                CASE
                    WHEN (host.free_at > (date_part('epoch'::text, clock_timestamp()) + (60)::double precision)) THEN (0)::bigint
                    ELSE LEAST((host.queued + host.busy), limits.per_host, (1 + (round(((5)::double precision / GREATEST(COALESCE(host.gap, (0)::double precision), (limits.delay + ((0.4)::double precision * sign(limits.delay))), (0.000001)::double precision))))::bigint))
                END)), (0)::numeric) AS "coalesce"
           FROM trawl_format_2.host,
            ( SELECT COALESCE(( SELECT (meta.value)::bigint AS value
                           FROM trawl_format_2.meta
                          WHERE (meta.key = 'per_host'::text)), (1)::bigint) AS per_host,
                    COALESCE(( SELECT (meta.value)::double precision AS value
                           FROM trawl_format_2.meta
                          WHERE (meta.key = 'delay'::text)), (0)::double precision) AS delay) limits
          WHERE ((host.queued + host.busy) > 0)), (
        CASE
            WHEN ((( SELECT sum(tally.count) AS sum
               FROM trawl_format_2.tally
              WHERE (tally.name = '#pending'::text)) > (0)::numeric) OR (EXISTS ( SELECT 1
               FROM trawl_format_2.tally
              WHERE (tally.name ~~ '#partial %'::text))) OR (EXISTS ( SELECT 1
               FROM trawl_format_2.hold
              WHERE ((hold.name ~~ 'feed:%'::text) AND (hold.due > date_part('epoch'::text, clock_timestamp()))))) OR (( SELECT max(result.seq) AS max
               FROM trawl_format_2.result) <> COALESCE(( SELECT (meta.value)::bigint AS value
               FROM trawl_format_2.meta
              WHERE (meta.key = 'finished'::text)), (0)::bigint))) THEN 1
            ELSE 0
        END)::numeric))::bigint AS sessions;
CREATE TABLE trawl_format_2.final_item (
    seq bigint NOT NULL,
    item text NOT NULL
);
CREATE TABLE trawl_format_2.original (
    key uuid NOT NULL,
    url text NOT NULL
);
CREATE TABLE trawl_format_2.queue (
    seq bigint NOT NULL,
    id uuid NOT NULL,
    host text NOT NULL COLLATE pg_catalog."C",
    spec text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    due double precision,
    token bigint
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000');
ALTER TABLE trawl_format_2.result ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME trawl_format_2.result_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE trawl_format_2.robots (
    origin text NOT NULL COLLATE pg_catalog."C",
    fetched_at double precision NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE trawl_format_2.sample (
    worker text NOT NULL COLLATE pg_catalog."C",
    step integer NOT NULL,
    data text NOT NULL
);
CREATE TABLE trawl_format_2.seen (
    id uuid NOT NULL
);
ALTER TABLE trawl_format_2.queue ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME trawl_format_2.task_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO trawl_format_2.host VALUES ('127.0.0.1:33805', 1, 0, 4, 0, 1798730942.660397, 0, 'http://127.0.0.1:33805/', NULL);
INSERT INTO trawl_format_2.meta VALUES ('caps', '{"pages":null,"pages_per_host":null,"depth":1}');
INSERT INTO trawl_format_2.meta VALUES ('plugins', '[]');
INSERT INTO trawl_format_2.meta VALUES ('per_host', '1');
INSERT INTO trawl_format_2.meta VALUES ('delay', '0.0');
INSERT INTO trawl_format_2.meta VALUES ('settings', '{"follow":"host","depth":1,"extract":["name=h1"],"recrawl":true,"per_host":1,"retries":0,"max_outage":0.0,"backend":"http","withheld":[]}');
INSERT INTO trawl_format_2.meta VALUES ('capped_passes', '[]');
INSERT INTO trawl_format_2.meta VALUES ('pass_start', '4');
INSERT INTO trawl_format_2.meta VALUES ('objects', '[]');
INSERT INTO trawl_format_2.meta VALUES ('unused_objects', '[]');
INSERT INTO trawl_format_2.meta VALUES ('named', 'true');
INSERT INTO trawl_format_2.meta VALUES ('stage', '"delivering"');
INSERT INTO trawl_format_2.meta VALUES ('cursor:stream', '{"mark":null,"seq":7}');
INSERT INTO trawl_format_2.original VALUES ('55ea063e-5bd9-d6b6-dc85-1aaef4fa053e', 'http://127.0.0.1:33805/');
INSERT INTO trawl_format_2.original VALUES ('976ea30a-ddef-231b-68fa-de4226d1d609', 'http://127.0.0.1:33805/');
INSERT INTO trawl_format_2.original VALUES ('6810cb34-d769-4bf1-8a25-7422ed551e7e', 'http://127.0.0.1:33805/');
INSERT INTO trawl_format_2.queue OVERRIDING SYSTEM VALUE VALUES (8, '6218adec-4755-441e-6b60-f7dd290002aa', '127.0.0.1:33805', '{"url":"http://127.0.0.1:33805/waiting","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', 0, 0, NULL, NULL);
INSERT INTO trawl_format_2.result OVERRIDING SYSTEM VALUE VALUES (3, '62394ee6-0026-857f-9110-1ac2664699d4', 'ok', NULL, 0, '{"url":"http://127.0.0.1:33805/broken","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', '{"outcome":"ok","fetched_at":"2026-12-31T15:29:02.294614Z","page":{"final_url":"http://127.0.0.1:33805/broken","status":200,"headers":{"content-type":"text/html; charset=utf-8","content-length":"15"}},"backend":"http","attempts":1,"elapsed":0.002,"items":[{"name":"Broken"}],"change":"new"}', 28, NULL, '\x28b52ffd240f7900003c68313e42726f6b656e3c2f68313e54066a69', NULL);
INSERT INTO trawl_format_2.result OVERRIDING SYSTEM VALUE VALUES (4, '6218adec-4755-441e-6b60-f7dd290002aa', 'ok', NULL, 0, '{"url":"http://127.0.0.1:33805/waiting","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', '{"outcome":"ok","fetched_at":"2026-12-31T15:29:02.313414Z","page":{"final_url":"http://127.0.0.1:33805/waiting","status":200,"headers":{"content-type":"text/html; charset=utf-8","content-length":"34"}},"backend":"http","attempts":1,"elapsed":0.001,"items":[{"name":"Waiting"}],"change":"new"}', 47, NULL, '\x28b52ffd24221101003c68313e57616974696e673c2f68313e3c6120687265663d2f646565703e3c2f613e06b41d35', NULL);
INSERT INTO trawl_format_2.result OVERRIDING SYSTEM VALUE VALUES (5, 'ee158a70-6511-3a58-29bf-2f4aa03ec9bb', 'ok', NULL, 0, '{"url":"http://127.0.0.1:33805/"}', '{"outcome":"ok","fetched_at":"2026-12-31T15:29:02.498771Z","page":{"final_url":"http://127.0.0.1:33805/","status":200,"headers":{"content-type":"text/html; charset=utf-8","content-length":"94"}},"backend":"http","attempts":1,"elapsed":0.001,"items":[{"name":"Tea"}],"change":"changed","diff":"@@ item 1 @@\n-name: Ale\n+name: Tea\n@@ -1,1 +1,1 @@\n-Ale\n+Tea\n"}', 86, NULL, '\x28b52ffd245e4d020002040f18c0a703fffcdf8dc8f5b6d6acec563895188004dbf9fdaa04bed585c2c42fea0c6411b7faf20aaec402742b01af4fb2fe069f542bd3a00bbe23311b031004270b103e802901fb04b9a0', NULL);
INSERT INTO trawl_format_2.result OVERRIDING SYSTEM VALUE VALUES (6, 'a94e5549-769e-2475-2aec-94a4c3668eaa', 'skipped', 'robots', 0, '{"url":"http://127.0.0.1:33805/private","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', '{"outcome":"skipped","fetched_at":"2026-12-31T15:29:02.515232Z","reason":"robots","error":"robots.txt disallows this URL.","elapsed":0.0}', 0, NULL, NULL, NULL);
INSERT INTO trawl_format_2.result OVERRIDING SYSTEM VALUE VALUES (7, '62394ee6-0026-857f-9110-1ac2664699d4', 'failed', 'http_status', 1, '{"url":"http://127.0.0.1:33805/broken","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', '{"outcome":"failed","fetched_at":"2026-12-31T15:29:02.538974Z","reason":"http_status","error":"The site answered with status 500.","page":{"final_url":"http://127.0.0.1:33805/broken","status":500,"headers":{"content-type":"text/html; charset=utf-8","content-length":"0"}},"backend":"http","attempts":1,"elapsed":0.001}', 0, NULL, NULL, NULL);
INSERT INTO trawl_format_2.robots VALUES ('http://127.0.0.1:33805', 1798730942.490815, '\x557365722d6167656e743a202a0a446973616c6c6f773a202f707269766174650a');
INSERT INTO trawl_format_2.sample VALUES ('crane:5970:3f17', 1, '{"at":1798730942.6784422,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":0.2196481180144474,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.0022454209974966943,"free_calls":0,"held":0,"in_flight":0,"is_last":true,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":2.63,"memory":60115968,"own_cpu_seconds":1.763245517,"processes":8,"ran_seconds":1.74702826,"shared_memory":50376704,"starved_seconds":0.8046217739999998},"worker":"crane:5970:3f17"}');
INSERT INTO trawl_format_2.seen VALUES ('ee158a70-6511-3a58-29bf-2f4aa03ec9bb');
INSERT INTO trawl_format_2.seen VALUES ('6218adec-4755-441e-6b60-f7dd290002aa');
INSERT INTO trawl_format_2.seen VALUES ('62394ee6-0026-857f-9110-1ac2664699d4');
INSERT INTO trawl_format_2.seen VALUES ('a94e5549-769e-2475-2aec-94a4c3668eaa');
INSERT INTO trawl_format_2.tally VALUES ('#pass', 26, 2);
INSERT INTO trawl_format_2.tally VALUES ('#ending ok ', 26, 1);
INSERT INTO trawl_format_2.tally VALUES ('#pages', 26, 4);
INSERT INTO trawl_format_2.tally VALUES ('change:changed', 26, 1);
INSERT INTO trawl_format_2.tally VALUES ('matched:h1', 26, 1);
INSERT INTO trawl_format_2.tally VALUES ('#ending skipped robots', 26, 1);
INSERT INTO trawl_format_2.tally VALUES ('#ending failed http_status', 26, 1);
INSERT INTO trawl_format_2.tally VALUES ('#pending', 26, 1);
SELECT pg_catalog.setval('trawl_format_2.deferred_seq_seq', 1, true);
SELECT pg_catalog.setval('trawl_format_2.result_seq_seq', 7, true);
SELECT pg_catalog.setval('trawl_format_2.task_seq_seq', 8, true);
ALTER TABLE ONLY trawl_format_2.deferred
    ADD CONSTRAINT deferred_id_key UNIQUE (id);
ALTER TABLE ONLY trawl_format_2.deferred
    ADD CONSTRAINT deferred_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY trawl_format_2.final_item
    ADD CONSTRAINT final_item_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY trawl_format_2.hold
    ADD CONSTRAINT hold_pkey PRIMARY KEY (name);
ALTER TABLE ONLY trawl_format_2.host
    ADD CONSTRAINT host_pkey PRIMARY KEY (name);
ALTER TABLE ONLY trawl_format_2.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (key);
ALTER TABLE ONLY trawl_format_2.original
    ADD CONSTRAINT original_pkey PRIMARY KEY (key);
ALTER TABLE ONLY trawl_format_2.result
    ADD CONSTRAINT result_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY trawl_format_2.robots
    ADD CONSTRAINT robots_pkey PRIMARY KEY (origin);
ALTER TABLE ONLY trawl_format_2.sample
    ADD CONSTRAINT sample_pkey PRIMARY KEY (worker, step);
ALTER TABLE ONLY trawl_format_2.seen
    ADD CONSTRAINT seen_pkey PRIMARY KEY (id);
ALTER TABLE ONLY trawl_format_2.tally
    ADD CONSTRAINT tally_pkey PRIMARY KEY (name, shard);
ALTER TABLE ONLY trawl_format_2.queue
    ADD CONSTRAINT task_pkey PRIMARY KEY (seq);
CREATE INDEX host_ready ON trawl_format_2.host USING btree (next_at) WHERE (queued > 0);
CREATE INDEX result_id ON trawl_format_2.result USING btree (id);
CREATE INDEX result_reason ON trawl_format_2.result USING btree (reason, retryable) WHERE (reason IS NOT NULL);
CREATE INDEX task_due ON trawl_format_2.queue USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX task_queued ON trawl_format_2.queue USING btree (host, seq) WHERE (due IS NULL);

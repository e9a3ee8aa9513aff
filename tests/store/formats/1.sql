SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA trawl_format_1;
COMMENT ON SCHEMA trawl_format_1 IS 'trawl job, format 1';
CREATE TABLE trawl_format_1.hold (
    name text NOT NULL COLLATE pg_catalog."C",
    token bigint NOT NULL,
    due double precision NOT NULL
);
CREATE TABLE trawl_format_1.host (
    name text NOT NULL COLLATE pg_catalog."C",
    queued bigint DEFAULT 0 NOT NULL,
    busy bigint DEFAULT 0 NOT NULL,
    pages bigint DEFAULT 0 NOT NULL,
    gap double precision,
    next_at double precision NOT NULL,
    free_at double precision NOT NULL
);
CREATE TABLE trawl_format_1.meta (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE trawl_format_1.result (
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
ALTER TABLE ONLY trawl_format_1.result ALTER COLUMN body SET STORAGE EXTERNAL;
ALTER TABLE ONLY trawl_format_1.result ALTER COLUMN extras SET STORAGE EXTERNAL;
CREATE TABLE trawl_format_1.tally (
    name text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    count bigint NOT NULL
);
CREATE VIEW trawl_format_1.demand AS
 SELECT (GREATEST(( SELECT COALESCE(sum(GREATEST(host.busy,
                CASE
                    WHEN (host.free_at > (date_part('epoch'::text, clock_timestamp()) + (60)::double precision)) THEN (0)::bigint
                    ELSE LEAST((host.queued + host.busy), limits.per_host, (1 + (round(((5)::double precision / GREATEST(COALESCE(host.gap, (0)::double precision), (limits.delay + ((0.4)::double precision * sign(limits.delay))), (0.000001)::double precision))))::bigint))
                END)), (0)::numeric) AS "coalesce"
           FROM trawl_format_1.host,
            ( SELECT COALESCE(( SELECT (meta.value)::bigint AS value
                           FROM trawl_format_1.meta
                          WHERE (meta.key = 'per_host'::text)), (1)::bigint) AS per_host,
                    COALESCE(( SELECT (meta.value)::double precision AS value
                           FROM trawl_format_1.meta
                          WHERE (meta.key = 'delay'::text)), (0)::double precision) AS delay) limits
          WHERE ((host.queued + host.busy) > 0)), (
        CASE
            WHEN ((( SELECT sum(tally.count) AS sum
               FROM trawl_format_1.tally
              WHERE (tally.name = '#pending'::text)) > (0)::numeric) OR (EXISTS ( SELECT 1
               FROM trawl_format_1.hold
              WHERE ((hold.name ~~ 'feed:%'::text) AND (hold.due > date_part('epoch'::text, clock_timestamp()))))) OR (( SELECT max(result.seq) AS max
               FROM trawl_format_1.result) <> COALESCE(( SELECT (meta.value)::bigint AS value
               FROM trawl_format_1.meta
              WHERE (meta.key = 'finished'::text)), (0)::bigint))) THEN 1
            ELSE 0
        END)::numeric))::bigint AS sessions;
CREATE TABLE trawl_format_1.final_item (
    seq bigint NOT NULL,
    item text NOT NULL
);
ALTER TABLE trawl_format_1.result ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME trawl_format_1.result_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE trawl_format_1.robots (
    origin text NOT NULL COLLATE pg_catalog."C",
    fetched_at double precision NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE trawl_format_1.sample (
    worker text NOT NULL COLLATE pg_catalog."C",
    step integer NOT NULL,
    data text NOT NULL
);
CREATE TABLE trawl_format_1.seen (
    id uuid NOT NULL
);
CREATE TABLE trawl_format_1.task (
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
ALTER TABLE trawl_format_1.task ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME trawl_format_1.task_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO trawl_format_1.host VALUES ('127.0.0.1:33805', 1, 0, 4, 0, 1798193661.433041, 0);
INSERT INTO trawl_format_1.meta VALUES ('plugins', '[]');
INSERT INTO trawl_format_1.meta VALUES ('per_host', '4');
INSERT INTO trawl_format_1.meta VALUES ('delay', '0.0');
INSERT INTO trawl_format_1.meta VALUES ('settings', '{"follow":"host","extract":["name=h1"],"retries":0,"backend":"http","withheld":[]}');
INSERT INTO trawl_format_1.meta VALUES ('named', 'true');
INSERT INTO trawl_format_1.meta VALUES ('cursor:stream', '{"mark":null,"seq":3}');
INSERT INTO trawl_format_1.result OVERRIDING SYSTEM VALUE VALUES (1, 'ee158a70-6511-3a58-29bf-2f4aa03ec9bb', 'ok', NULL, 0, '{"url":"http://127.0.0.1:33805/"}', '{"outcome":"ok","fetched_at":"2026-12-25T10:14:00.597621Z","page":{"final_url":"http://127.0.0.1:33805/","status":200,"headers":{"content-type":"text/html; charset=utf-8","content-length":"99"}},"backend":"http","attempts":1,"elapsed":0.003,"items":[{"name":"Tea"}]}', 88, NULL, '\x28b52ffd20637d02006284101ac0251dfffabf338ddca66d4b96dca414a42771a509b6f3bd2a1cbed5f0a130f183e3cb0b70058a6fbdd52180756c40b752796d92f557d8a45a090574c2972466030310042a8f523f302801', NULL);
INSERT INTO trawl_format_1.result OVERRIDING SYSTEM VALUE VALUES (2, 'a94e5549-769e-2475-2aec-94a4c3668eaa', 'skipped', 'robots', 0, '{"url":"http://127.0.0.1:33805/private","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', '{"outcome":"skipped","fetched_at":"2026-12-25T10:14:00.614360Z","reason":"robots","error":"robots.txt disallows this URL.","elapsed":0.0}', 0, NULL, NULL, NULL);
INSERT INTO trawl_format_1.result OVERRIDING SYSTEM VALUE VALUES (3, '62394ee6-0026-857f-9110-1ac2664699d4', 'failed', 'http_status', 1, '{"url":"http://127.0.0.1:33805/broken","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', '{"outcome":"failed","fetched_at":"2026-12-25T10:14:00.619848Z","reason":"http_status","error":"The site answered with status 500.","page":{"final_url":"http://127.0.0.1:33805/broken","status":500,"headers":{"content-type":"text/html; charset=utf-8","content-length":"2"}},"backend":"http","attempts":1,"elapsed":0.003}', 11, NULL, '\x28b52ffd20021100004e6f', NULL);
INSERT INTO trawl_format_1.robots VALUES ('http://127.0.0.1:33805', 1798193640.585108, '\x557365722d6167656e743a202a0a446973616c6c6f773a202f707269766174650a');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 1, '{"at":1798193640.4694347,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":0.04199833099846728,"endings":[],"fetch_seconds":0.0,"free_calls":0,"in_flight":0,"is_last":false,"latency":[0,0,0,0,0,0,0,0,0,0,0,0,0],"pending":0,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":0.8200000000000001,"memory":34988032,"processes":1,"ran_seconds":0.574065291,"shared_memory":21061632,"starved_seconds":0.002111081},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 2, '{"at":1798193641.4830582,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":1.0556137090025004,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":0.99,"memory":38834176,"processes":1,"ran_seconds":0.702781262,"shared_memory":21655552,"starved_seconds":0.003658813},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 3, '{"at":1798193642.490894,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":2.0634511499956716,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.0,"memory":38838272,"processes":1,"ran_seconds":0.707256245,"shared_memory":21655552,"starved_seconds":0.003658813},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 4, '{"at":1798193643.498314,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":3.070884844986722,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.01,"memory":38842368,"processes":1,"ran_seconds":0.712881793,"shared_memory":21655552,"starved_seconds":0.004284206},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 5, '{"at":1798193644.5049272,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":4.0774952649953775,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.03,"memory":38842368,"processes":1,"ran_seconds":0.717575378,"shared_memory":21655552,"starved_seconds":0.004284206},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 6, '{"at":1798193645.5117962,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":5.08436890799203,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.04,"memory":38842368,"processes":1,"ran_seconds":0.722920316,"shared_memory":21655552,"starved_seconds":0.004284206},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 7, '{"at":1798193646.5214462,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":6.0939519739768,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.05,"memory":38842368,"processes":1,"ran_seconds":0.727493982,"shared_memory":21655552,"starved_seconds":0.004284206},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 8, '{"at":1798193647.5287626,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":7.101332577993162,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.06,"memory":38842368,"processes":1,"ran_seconds":0.732716193,"shared_memory":21655552,"starved_seconds":0.004300677},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 9, '{"at":1798193648.5447483,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":8.117317680997076,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.09,"memory":38842368,"processes":1,"ran_seconds":0.737766927,"shared_memory":21655552,"starved_seconds":0.004341343},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 10, '{"at":1798193649.5533156,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":9.125863901979756,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.09,"memory":38846464,"processes":1,"ran_seconds":0.742683529,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 11, '{"at":1798193650.560634,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":10.133208357990952,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.11,"memory":38817792,"processes":1,"ran_seconds":0.748605605,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 12, '{"at":1798193651.5670514,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":11.13962718899711,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.1300000000000001,"memory":38813696,"processes":1,"ran_seconds":0.753753301,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 13, '{"at":1798193652.5753193,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":12.147898725001141,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.1400000000000001,"memory":38813696,"processes":1,"ran_seconds":0.758443378,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 14, '{"at":1798193653.5832553,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":13.155817848979495,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.15,"memory":38817792,"processes":1,"ran_seconds":0.763738853,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 15, '{"at":1798193654.5904107,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":14.162980524997693,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.17,"memory":38817792,"processes":1,"ran_seconds":0.769776364,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 16, '{"at":1798193655.5979846,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":15.170532880991232,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.1800000000000002,"memory":38817792,"processes":1,"ran_seconds":0.774789958,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 17, '{"at":1798193656.6056597,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":16.178232384001603,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.19,"memory":38817792,"processes":1,"ran_seconds":0.780094441,"shared_memory":21655552,"starved_seconds":0.004469403},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 18, '{"at":1798193657.6196961,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":17.192272999993293,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.21,"memory":38817792,"processes":1,"ran_seconds":0.785228558,"shared_memory":21655552,"starved_seconds":0.004488709},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 19, '{"at":1798193658.6293683,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":18.201945121982135,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.2200000000000002,"memory":38817792,"processes":1,"ran_seconds":0.790548887,"shared_memory":21655552,"starved_seconds":0.004488709},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 20, '{"at":1798193659.6358142,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":19.208396845002426,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.23,"memory":38817792,"processes":1,"ran_seconds":0.795460749,"shared_memory":21655552,"starved_seconds":0.004488709},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 21, '{"at":1798193660.6427479,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":20.21532411899534,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":1,"is_last":false,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.25,"memory":38817792,"processes":1,"ran_seconds":0.801487003,"shared_memory":21655552,"starved_seconds":0.004488709},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.sample VALUES ('crane:24681:5840', 22, '{"at":1798193661.4559333,"billed_calls":0,"concurrency":64,"crashes":0,"elapsed":21.013446675002342,"endings":[{"backend":"http","count":1,"outcome":"ok","reason":null},{"backend":null,"count":1,"outcome":"skipped","reason":"robots"},{"backend":"http","count":1,"outcome":"failed","reason":"http_status"}],"fetch_seconds":0.006450487999245524,"free_calls":0,"in_flight":0,"is_last":true,"latency":[2,0,0,0,0,0,0,0,0,0,0,0,0],"pending":1,"pool":null,"retries":0,"usage":{"cores":2,"cpu_seconds":1.27,"memory":38817792,"processes":1,"ran_seconds":0.810830879,"shared_memory":21655552,"starved_seconds":0.00453737},"worker":"crane:24681:5840"}');
INSERT INTO trawl_format_1.seen VALUES ('ee158a70-6511-3a58-29bf-2f4aa03ec9bb');
INSERT INTO trawl_format_1.seen VALUES ('6218adec-4755-441e-6b60-f7dd290002aa');
INSERT INTO trawl_format_1.seen VALUES ('62394ee6-0026-857f-9110-1ac2664699d4');
INSERT INTO trawl_format_1.seen VALUES ('a94e5549-769e-2475-2aec-94a4c3668eaa');
INSERT INTO trawl_format_1.tally VALUES ('#ending ok ', 29, 1);
INSERT INTO trawl_format_1.tally VALUES ('#pages', 29, 4);
INSERT INTO trawl_format_1.tally VALUES ('matched:h1', 29, 1);
INSERT INTO trawl_format_1.tally VALUES ('#ending skipped robots', 29, 1);
INSERT INTO trawl_format_1.tally VALUES ('#ending failed http_status', 29, 1);
INSERT INTO trawl_format_1.tally VALUES ('#pending', 29, 1);
INSERT INTO trawl_format_1.task OVERRIDING SYSTEM VALUE VALUES (4, '6218adec-4755-441e-6b60-f7dd290002aa', '127.0.0.1:33805', '{"url":"http://127.0.0.1:33805/waiting","seed":"http://127.0.0.1:33805/","referrer":"http://127.0.0.1:33805/","depth":1}', 0, 0, NULL, NULL);
SELECT pg_catalog.setval('trawl_format_1.result_seq_seq', 3, true);
SELECT pg_catalog.setval('trawl_format_1.task_seq_seq', 4, true);
ALTER TABLE ONLY trawl_format_1.final_item
    ADD CONSTRAINT final_item_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY trawl_format_1.hold
    ADD CONSTRAINT hold_pkey PRIMARY KEY (name);
ALTER TABLE ONLY trawl_format_1.host
    ADD CONSTRAINT host_pkey PRIMARY KEY (name);
ALTER TABLE ONLY trawl_format_1.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (key);
ALTER TABLE ONLY trawl_format_1.result
    ADD CONSTRAINT result_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY trawl_format_1.robots
    ADD CONSTRAINT robots_pkey PRIMARY KEY (origin);
ALTER TABLE ONLY trawl_format_1.sample
    ADD CONSTRAINT sample_pkey PRIMARY KEY (worker, step);
ALTER TABLE ONLY trawl_format_1.seen
    ADD CONSTRAINT seen_pkey PRIMARY KEY (id);
ALTER TABLE ONLY trawl_format_1.tally
    ADD CONSTRAINT tally_pkey PRIMARY KEY (name, shard);
ALTER TABLE ONLY trawl_format_1.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (seq);
CREATE INDEX host_ready ON trawl_format_1.host USING btree (next_at) WHERE (queued > 0);
CREATE UNIQUE INDEX result_id ON trawl_format_1.result USING btree (id);
CREATE INDEX result_reason ON trawl_format_1.result USING btree (reason, retryable) WHERE (reason IS NOT NULL);
CREATE INDEX task_due ON trawl_format_1.task USING btree (due) WHERE (due IS NOT NULL);
CREATE INDEX task_queued ON trawl_format_1.task USING btree (host, seq) WHERE (due IS NULL);

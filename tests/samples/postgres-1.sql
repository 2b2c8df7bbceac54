-- What pg_dump gave for version 1 of the tables.
SET check_function_bodies = false;
CREATE SCHEMA mcp;
CREATE FUNCTION mcp.count_request(_key bytea, _window bigint, OUT requests bigint, OUT remaining bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  _now bigint := "mcp".now_millis();
begin
  perform set_config('synchronous_commit', 'off', true);
  insert into "mcp".counts as stored values (_key, 1, _now + _window)
  on conflict (key) do update set
    requests = case when stored.closes > _now then stored.requests + 1 else 1 end,
    closes = case when stored.closes > _now then stored.closes else excluded.closes end
  returning stored.requests, stored.closes - _now into requests, remaining;
end $$;
CREATE FUNCTION mcp.delete_expired() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  _then bigint := "mcp".now_millis() - 5000;
  _jobs bigint;
  _counts bigint;
begin
  if not pg_try_advisory_xact_lock(hashtextextended('mcp-tower expiry "mcp"', 0)) then
    return false;
  end if;
  delete from "mcp".jobs where ctid = any (array(
    select ctid from "mcp".jobs where expires < _then limit 200 for update skip locked));
  get diagnostics _jobs = row_count;
  delete from "mcp".counts where ctid = any (array(
    select ctid from "mcp".counts where closes < _then limit 5000 for update skip locked));
  get diagnostics _counts = row_count;
  delete from "mcp".accounts where ctid = any (array(
    select ctid from "mcp".accounts where charged_until < _then limit 5000 for update skip locked));
  -- The last signal stays, so that the next gets its number.
  delete from "mcp".signals where sent < _then - 60000 and number < (select max(number) from "mcp".signals);
  return _jobs = 200 or _counts = 5000;
end $$;
CREATE FUNCTION mcp.due_jobs(_queue text, _after text, _lanes bigint, _per_lane bigint, _now bigint) RETURNS SETOF bytea
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
declare
  _few text[] := array(
    select lane from "mcp".jobs
    where queue = _queue and due is not null and due + 0 <= _now and expires > _now order by due + 0 limit 64);
begin
  for _ in 1.._lanes loop
    if cardinality(_few) < 64 then
      select min(name collate "C") into _after from unnest(_few) as name where name collate "C" > _after;
    else
      select lane into _after from "mcp".jobs
      where queue = _queue and lane > _after and due <= _now and expires > _now order by lane limit 1;
    end if;
    exit when _after is null;
    return query select head from "mcp".jobs
    where queue = _queue and lane = _after and due <= _now and expires > _now order by due limit _per_lane;
  end loop;
end $$;
CREATE FUNCTION mcp.now_millis() RETURNS bigint
    LANGUAGE sql
    AS $$ select (extract(epoch from clock_timestamp()) * 1000)::bigint $$;
CREATE FUNCTION mcp.publish(_message text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  perform pg_advisory_xact_lock(hashtextextended('mcp-tower signals "mcp"', 0));
  insert into "mcp".signals select coalesce(max(number), 0) + 1, _message, "mcp".now_millis() from "mcp".signals;
end $$;
CREATE FUNCTION mcp.write_job(_queue text, _id text, _tenant text, _caller text, _tool text, _status text, _lane text, _due bigint, _expires bigint, _place text, _version bigint, _head bytea, _previous bigint, _parts bytea[], _first_part bigint, _drop_below bigint, _quota bigint, _open_statuses text[], _first_place text, _accounts text[], _charged_until bigint, _growth bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
  if _quota is not null then
    perform pg_advisory_xact_lock(hashtextextended('mcp-tower quota ' || _queue || ' ' || _caller, 0));
    if _quota <= (
      select count(*) from "mcp".jobs
      where queue = _queue and caller = _caller and caller <> '' and status = any (_open_statuses) and place > _first_place
    ) and _previous is not distinct from (select version from "mcp".jobs where queue = _queue and id = _id) then
      return 'over quota';
    end if;
  end if;
  if _previous is null then
    insert into "mcp".jobs
    values (_queue, _id, _tenant, _caller, _tool, _status, _lane, _due, _expires, _place, _version, _head)
    on conflict do nothing;
  else
    update "mcp".jobs set status = _status, lane = _lane, due = _due, version = _version, head = _head
    where queue = _queue and id = _id and version = _previous;
  end if;
  if not found then
    return 'conflict';
  end if;
  if _drop_below is not null then
    delete from "mcp".parts where queue = _queue and id = _id and number < _drop_below;
  end if;
  if cardinality(_parts) > 0 then
    insert into "mcp".parts
    select _queue, _id, _first_part + ordinality - 1, part from unnest(_parts) with ordinality as part;
  end if;
  if _growth <> 0 then
    insert into "mcp".accounts as stored
    select _queue, name, _charged_until, hashtext(_id) & 7, _growth from unnest(_accounts) as name
    on conflict (queue, account, charged_until, shard) do update set bytes = stored.bytes + excluded.bytes;
  end if;
  return 'stored';
end $$;
CREATE TABLE mcp.accounts (
    queue text NOT NULL COLLATE pg_catalog."C",
    account text NOT NULL COLLATE pg_catalog."C",
    charged_until bigint NOT NULL,
    shard integer NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE mcp.counts (
    key bytea NOT NULL,
    requests bigint NOT NULL,
    closes bigint NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE mcp.jobs (
    queue text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    caller text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    lane text NOT NULL COLLATE pg_catalog."C",
    due bigint,
    expires bigint NOT NULL,
    place text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    head bytea NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE mcp.parts (
    queue text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    bytes bytea NOT NULL
);
ALTER TABLE ONLY mcp.parts ALTER COLUMN bytes SET STORAGE EXTERNAL;
CREATE TABLE mcp.signals (
    number bigint NOT NULL,
    message text NOT NULL,
    sent bigint NOT NULL
);
CREATE TABLE mcp.versions (
    version integer NOT NULL
);
INSERT INTO mcp.accounts VALUES ('tasks.shop.aQhI9oJK20fSISzt4D_KW0', 'all', 2095944040448, 0, 2048);
INSERT INTO mcp.accounts VALUES ('tasks.shop.aQhI9oJK20fSISzt4D_KW0', 't.', 2095944040448, 0, 2048);
INSERT INTO mcp.accounts VALUES ('tasks.shop.aQhI9oJK20fSISzt4D_KW0', 'c.', 2095944040448, 0, 2048);
INSERT INTO mcp.jobs VALUES ('tasks.shop.aQhI9oJK20fSISzt4D_KW0', 'mEnpq_piSnfROFD-4IWDdX7r', '', '', 'job', 'queued', '  job', 1764208091053, 2079568090983, '002079568090983.mEnpq_piSnfROFD-4IWDdX7r', 4, '\x7b22666f726d6174223a312c227175657565223a227461736b732e73686f702e61516849396f4a4b3230665349537a7434445f4b5730222c226964223a226d456e70715f7069536e66524f46442d3449574464583772222c2274656e616e74223a22222c2263616c6c6572223a22222c22746f6f6c223a226a6f62222c22737461747573223a22717565756564222c22647565223a313736343230383039313035332c2265787069726573223a323037393536383039303938332c2276657273696f6e223a342c227061727473223a7b227374617274223a302c22656e64223a327d2c2263726561746564223a313736343230383039303938332c2275706461746564223a313736343230383039313035332c2273697a65223a3339302c22777269746573223a5b343232373138333134352c323733393333303930342c333933313230373236335d2c226572726f72223a6e756c6c2c2269735f736f6c65223a747275652c2269735f66726f6d5f636174616c6f67223a66616c73652c2269735f72657065617461626c65223a747275652c2272756e735f746f5f636f6d706c6574696f6e223a66616c73652c226861735f73746172746564223a747275652c22776f726b6572223a333238323935323531362c22677261636573223a302c22617474656d707473223a312c226661696c75726573223a312c22706f7374706f6e656d656e7473223a302c22776f6b656e223a302c22617761697465645f7265706f7274223a6e756c6c2c2273686f776e5f70617274223a302c226e6f7465223a224158383472473049384d5956565a456f41696d7379625a65652d52473569434356575f764e3854594d506f4c6c5a796a585167324f592d686e57707971774f6b46314d7a5a2d5a5a5274476935792d6e576c53336c6a3231466962514f4449344c7145743869592d62434a70625a434c69377463627a6d4c7a6e335f6556764a534f623363375f6475314563512d7578563373586550653263696744537179335561686a75515561336a6a5166584d4f714e507442486942393451743367677859446e32486d507166743549724c4966227d');
INSERT INTO mcp.parts VALUES ('tasks.shop.aQhI9oJK20fSISzt4D_KW0', 'mEnpq_piSnfROFD-4IWDdX7r', 0, '\x018b8f3e6465af7e2d347bddd8cc5d204f78e9fd1362bde20eb2d39ac32563dff9ae34b36ac1d8bacd357dc63519eb0a8ddccc1b34dce4b3596cdeb54bfb7a9d097d9d49a16be30a71edcbcbc1582541bd3ca7c9403994dfad3b8ad76f453d902f31fcfaef03115bc0571b38058f57025ffc37e8f9237131dce07844c0a1ba5e8d5067e3c464cc77d687b34c273a2e28b4f6d088b103df508483e303ca8a1160b3a95e89cedd9e39637730e51b01c4342675573ba8b3ca4e4024174af129f6a1e884e25fac0dc875f5898948203b266abc9d44902798b3fdc80f952c79e5a85a7071989f5ccc3d340c0b2f644a5e4995cda532162d15b20043e184baa3d9257258b631d83bf151574b55b36297892ae7cf2d76623e23508c21730ce87c6e99b27ee6d8fed7c4b886f5b256');
INSERT INTO mcp.parts VALUES ('tasks.shop.aQhI9oJK20fSISzt4D_KW0', 'mEnpq_piSnfROFD-4IWDdX7r', 1, '\x015d920e7fdada13665003548d81da83d71f4a3ad2f7731371936f6f20ca37083f0f6ea2e724c1657f398084d0cbb65a2e3de98473d574c73658eeded7feb01b1e26bc0d0a6a4c45966dbc201a5e9da7077397c81ee1d3adf59adb');
INSERT INTO mcp.versions VALUES (1);
ALTER TABLE ONLY mcp.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (queue, account, charged_until, shard);
ALTER TABLE ONLY mcp.counts
    ADD CONSTRAINT counts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY mcp.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY mcp.parts
    ADD CONSTRAINT parts_pkey PRIMARY KEY (queue, id, number);
ALTER TABLE ONLY mcp.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (number);
ALTER TABLE ONLY mcp.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (version);
CREATE INDEX accounts_by_expiry ON mcp.accounts USING btree (charged_until);
CREATE INDEX counts_by_expiry ON mcp.counts USING btree (closes);
CREATE INDEX jobs_by_caller ON mcp.jobs USING btree (queue, caller, status, place) WHERE (caller <> ''::text);
CREATE INDEX jobs_by_due ON mcp.jobs USING btree (queue, ((due + 0))) WHERE (due IS NOT NULL);
CREATE INDEX jobs_by_expiry ON mcp.jobs USING btree (expires);
CREATE INDEX jobs_by_lane ON mcp.jobs USING btree (queue, lane, due) WHERE (due IS NOT NULL);
CREATE INDEX jobs_by_status ON mcp.jobs USING btree (queue, status, place) WHERE (place IS NOT NULL);
CREATE INDEX jobs_by_tenant ON mcp.jobs USING btree (queue, tenant, status, place) WHERE (tenant <> ''::text);
CREATE INDEX jobs_by_tool ON mcp.jobs USING btree (queue, tool, status, place) WHERE (place IS NOT NULL);
ALTER TABLE ONLY mcp.parts
    ADD CONSTRAINT parts_queue_id_fkey FOREIGN KEY (queue, id) REFERENCES mcp.jobs(queue, id) ON DELETE CASCADE;

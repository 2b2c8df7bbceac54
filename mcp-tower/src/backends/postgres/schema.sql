-- Version 1 of the tables of mcp-tower. Running this again changes nothing.
-- Times are milliseconds since the Unix epoch.

do $$ begin
  -- Unlike `if not exists`, this needs no right to create a schema that is there.
  if to_regnamespace('"mcp"') is null then create schema "mcp"; end if;
end $$;

create table if not exists "mcp".versions (version integer primary key);

create table if not exists "mcp".jobs (
  queue text collate "C" not null,
  id text collate "C" not null,
  tenant text collate "C" not null,
  caller text collate "C" not null,
  tool text collate "C" not null,
  status text collate "C" not null,
  lane text collate "C" not null,
  due bigint,
  expires bigint not null,
  place text collate "C" not null,
  version bigint not null,
  head bytea not null,
  primary key (queue, id)
) with (fillfactor = 80);
create index if not exists jobs_by_lane on "mcp".jobs (queue, lane, due) where due is not null;
-- As an expression, it is never chosen for reading one lane.
create index if not exists jobs_by_due on "mcp".jobs (queue, (due + 0)) where due is not null;
-- All of these are partial, or a plan made while the table is small could use one to find a job by its id.
create index if not exists jobs_by_status on "mcp".jobs (queue, status, place) where place is not null;
create index if not exists jobs_by_tenant on "mcp".jobs (queue, tenant, status, place) where tenant <> '';
create index if not exists jobs_by_caller on "mcp".jobs (queue, caller, status, place) where caller <> '';
create index if not exists jobs_by_tool on "mcp".jobs (queue, tool, status, place) where place is not null;
create index if not exists jobs_by_expiry on "mcp".jobs (expires);

create table if not exists "mcp".parts (
  queue text collate "C" not null,
  id text collate "C" not null,
  number bigint not null,
  bytes bytea not null,
  primary key (queue, id, number),
  foreign key (queue, id) references "mcp".jobs on delete cascade
);
-- Sealed bytes do not compress.
alter table "mcp".parts alter bytes set storage external;

-- An account has several rows for each time, so that its writers seldom wait for one another.
create table if not exists "mcp".accounts (
  queue text collate "C" not null,
  account text collate "C" not null,
  charged_until bigint not null,
  shard integer not null,
  bytes bigint not null,
  primary key (queue, account, charged_until, shard)
) with (fillfactor = 50);
create index if not exists accounts_by_expiry on "mcp".accounts (charged_until);

create table if not exists "mcp".counts (
  key bytea primary key,
  requests bigint not null,
  closes bigint not null
) with (fillfactor = 50);
create index if not exists counts_by_expiry on "mcp".counts (closes);

-- Numbered without gaps, and committed in that order.
create table if not exists "mcp".signals (
  number bigint primary key,
  message text not null,
  sent bigint not null
);

create or replace function "mcp".now_millis() returns bigint language sql as
$$ select (extract(epoch from clock_timestamp()) * 1000)::bigint $$;

create or replace function "mcp".write_job(
  _queue text, _id text, _tenant text, _caller text, _tool text, _status text, _lane text, _due bigint,
  _expires bigint, _place text, _version bigint, _head bytea, _previous bigint,
  _parts bytea[], _first_part bigint, _drop_below bigint,
  _quota bigint, _open_statuses text[], _first_place text,
  _accounts text[], _charged_until bigint, _growth bigint
) returns text language plpgsql as $$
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

-- It steps from lane to lane through the index, so a long lane costs no more than a short one. While few jobs are
-- due, it finds their lanes by time instead, so those that sleep cost nothing. In a large table, JIT would compile each call.
create or replace function "mcp".due_jobs(_queue text, _after text, _lanes bigint, _per_lane bigint, _now bigint)
returns setof bytea language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off as $$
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

-- A count that a crash loses does little harm, so it does not wait for the disk.
create or replace function "mcp".count_request(_key bytea, _window bigint, out requests bigint, out remaining bigint)
language plpgsql as $$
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

create or replace function "mcp".publish(_message text) returns void language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtextextended('mcp-tower signals "mcp"', 0));
  insert into "mcp".signals select coalesce(max(number), 0) + 1, _message, "mcp".now_millis() from "mcp".signals;
end $$;

-- Deletes a batch of what has expired, and returns whether there may be more. An instance's clock may be a little behind.
create or replace function "mcp".delete_expired() returns boolean language plpgsql as $$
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

insert into "mcp".versions values (1) on conflict do nothing;

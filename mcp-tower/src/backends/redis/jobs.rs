//! Jobs: a hash each, and sorted sets that index their heads. Every key expires with the last job that needs it.

use std::ops::Range;

use bytes::Bytes;
use mcp_core::BoxError;
use mcp_core::backend::{Due, Job, Listing, Write, Written};
use mcp_core::tasks::Status;

use super::store::{Store, script};

/// `KEYS[1]` is what the names of the queue's keys begin with. Redis is told how long a key lives, and not until when,
/// so a clock of its own that is ahead deletes nothing early.
///
/// A full Redis refuses a script only at its first write, and only if that adds data. So new parts come first, and a
/// head alone, as for a lease, is always taken.
const WRITE: &str = "\
local base, w = KEYS[1], cjson.decode(ARGV[1])
local job, open = base .. 'job:' .. w.id, base .. 'open:' .. w.caller
local function keep(key) if redis.call('PTTL', key) < tonumber(w.ttl) then redis.call('PEXPIRE', key, w.ttl) end end
if (redis.call('HGET', job, 'version') or '') ~= w.previous then return 0 end
if w.quota and redis.call('ZCOUNT', open, '(' .. w.now, '+inf') >= w.quota then return -1 end
for i = 3, #ARGV do redis.call('HSET', job, w.first_part + i - 3, ARGV[i]) end
redis.call('HDEL', job, 'head')
redis.call('HSET', job, 'version', w.version, 'head', ARGV[2])
for part = w.dropped[1], w.dropped[2] - 1 do redis.call('HDEL', job, part) end
if w.previous == '' then redis.call('PEXPIRE', job, w.lifetime) end
if w.old_lane then redis.call('ZREM', base .. 'lane:' .. w.old_lane, w.id) end
if w.lane then
  redis.call('ZADD', base .. 'lane:' .. w.lane, w.due, w.id)
  redis.call('ZADD', base .. 'waiting', 'LT', w.due, w.lane)
  keep(base .. 'lane:' .. w.lane)
  keep(base .. 'waiting')
end
if w.old_status then redis.call('ZREM', base .. 'list:' .. w.old_status, w.entry) end
if w.status then
  local list = base .. 'list:' .. w.status
  redis.call('ZREMRANGEBYLEX', list, '-', '(' .. w.first_position)
  redis.call('ZADD', list, 0, w.entry)
  keep(list)
end
if w.is_open == false then redis.call('ZREM', open, w.id) end
if w.is_open then
  redis.call('ZREMRANGEBYSCORE', open, '-inf', w.now)
  redis.call('ZADD', open, w.expires, w.id)
  keep(open)
end
for _, label in ipairs(w.labels or {}) do
  local key = base .. 'label:' .. label
  redis.call('ZREMRANGEBYLEX', key, '-', '(' .. w.first_position)
  if w.is_open then redis.call('ZADD', key, 0, w.entry) else redis.call('ZREM', key, w.entry) end
  keep(key)
end
for _, account in ipairs(w.accounts) do
  redis.call('HINCRBY', base .. 'bytes:' .. account, w.charged_until, w.growth)
  keep(base .. 'bytes:' .. account)
end
return 1";

/// `waiting` has each lane under a time at which it may have a due job. When that comes, the lane moves to `ready`,
/// which is in the order of names, until it has none. So lanes that only sleep cost nothing.
const DUE: &str = "\
local base, after, now, lanes, per_lane = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local waiting, ready, heads = base .. 'waiting', base .. 'ready', {}
local function move(lane, from, to, ...)
  local ttl = math.max(redis.call('PTTL', base .. 'lane:' .. lane), redis.call('PTTL', to))
  redis.call('ZREM', from, lane)
  if ... then
    redis.call('ZADD', to, ...)
    redis.call('PEXPIRE', to, math.max(ttl, 1))
  end
end
for _, lane in ipairs(redis.call('ZRANGEBYSCORE', waiting, '-inf', now, 'LIMIT', 0, 1000)) do
  move(lane, waiting, ready, 0, lane)
end
while lanes > 0 do
  local lane = redis.call('ZRANGEBYLEX', ready, '(' .. after, '+', 'LIMIT', 0, 1)[1]
  if not lane then break end
  local key, found, expired = base .. 'lane:' .. lane, {}, 0
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, per_lane)) do
    local head = redis.call('HGET', base .. 'job:' .. id, 'head')
    if head and cjson.decode(head).expires > tonumber(now) then
      found[#found + 1] = head
    else
      expired = expired + redis.call('ZREM', key, id)
    end
  end
  if expired == 0 then
    after = lane
    for _, head in ipairs(found) do heads[#heads + 1] = head end
    if found[1] then
      lanes = lanes - 1
    else
      local due = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
      if due then move(lane, ready, waiting, 'LT', due, lane) else move(lane, ready, waiting) end
    end
  end
end
return heads";

/// The heads of those entries that are in a status's list. A label's list has those of any status.
const HEADS: &str = "\
local list, heads = KEYS[1] .. 'list:' .. ARGV[1], {}
for i = 2, #ARGV do
  if redis.call('ZLEXCOUNT', list, '[' .. ARGV[i], '[' .. ARGV[i]) == 1 then
    heads[#heads + 1] = redis.call('HGET', KEYS[1] .. 'job:' .. string.match(ARGV[i], '%.(%S+)'), 'head')
  end
end
return heads";

/// An account is a hash of bytes, by the time at which they stop being counted.
const STORED_BYTES: &str = "\
local sums = {0, 0, 0}
for i = 1, 3 do
  local key = KEYS[1] .. 'bytes:' .. ARGV[i + 1]
  local fields = redis.call('HGETALL', key)
  for at = 1, #fields, 2 do
    if tonumber(fields[at]) > tonumber(ARGV[1]) then sums[i] = sums[i] + fields[at + 1] else redis.call('HDEL', key, fields[at]) end
  end
  sums[i] = math.max(sums[i], 0)
end
return sums";

/// How many entries of a list are read at once, in search of those that match.
const SCAN_BATCH: usize = 1000;

/// What the names of a queue's keys begin with.
fn base(store: &Store, queue: &str) -> String {
    store.name(format_args!("jobs:{queue}:"))
}

/// A member of a status's or a label's list. It has all that a list is filtered by.
fn entry(job: &Job) -> String {
    format!("{} {} {} {}", job.position(), job.tenant, job.caller, job.tool)
}

pub(super) async fn write(store: &Store, write: Write<'_>) -> Result<Written, BoxError> {
    let Write { job, previous, now, .. } = write;
    // Lua would print a large number with an exponent, so those that go back to Redis are text.
    let mut plan = serde_json::json!({
        "id": job.id,
        "caller": job.caller,
        "entry": entry(job),
        "previous": previous.map(|job| job.version.to_string()).unwrap_or_default(),
        "version": job.version.to_string(),
        "now": now.to_string(),
        "expires": job.expires.to_string(),
        "lifetime": job.expires.saturating_sub(now).max(1).to_string(),
        "ttl": job.charged_until().saturating_sub(now).max(1).to_string(),
        "first_position": Job::first_position(now),
        "first_part": write.first_part(),
        "dropped": [previous.unwrap_or(job).parts.start, job.parts.start],
        "accounts": if write.growth() == 0 { Vec::new() } else { job.accounts().into() },
        "charged_until": job.charged_until().to_string(),
        "growth": write.growth().to_string(),
    });
    if let Some(quota) = write.quota {
        plan["quota"] = quota.into();
    }
    let place = |job: &Job| Some((job.lane(), job.due?));
    if previous.and_then(place) != place(job) {
        if let Some((lane, _)) = previous.and_then(place) {
            plan["old_lane"] = lane.into();
        }
        if let Some((lane, due)) = place(job) {
            (plan["lane"], plan["due"]) = (lane.into(), due.to_string().into());
        }
    }
    if previous.map(|job| job.status) != Some(job.status) {
        plan["status"] = job.status.as_str().into();
        if let Some(previous) = previous {
            plan["old_status"] = previous.status.as_str().into();
        }
    }
    if let Some(is_open) = write.quota_change() {
        (plan["is_open"], plan["labels"]) = (is_open.into(), job.labels().into());
    }

    let mut command = script(WRITE, &base(store, &job.queue));
    command.arg(plan.to_string()).arg(job.to_bytes());
    write.parts.iter().for_each(|part| _ = command.arg(&part[..]));
    Ok(match store.run(&command).await? {
        1 => Written::Stored,
        0 => Written::Conflict,
        _ => Written::OverQuota,
    })
}

pub(super) async fn head(store: &Store, queue: &str, id: &str) -> Result<Option<Bytes>, BoxError> {
    let command = redis::Cmd::hget(format!("{}job:{id}", base(store, queue)), "head");
    Ok(store.run::<Option<Vec<u8>>>(&command).await?.map(Bytes::from))
}

pub(super) async fn parts(store: &Store, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, BoxError> {
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let mut command = redis::cmd("HMGET");
    command.arg(format!("{}job:{}", base(store, &job.queue), job.id));
    command.arg(numbers.collect::<Vec<_>>());
    values(store, &command).await
}

pub(super) async fn due(store: &Store, due: Due<'_>) -> Result<Vec<Bytes>, BoxError> {
    let mut command = script(DUE, &base(store, due.queue));
    command.arg(due.after).arg(due.now).arg(due.lanes).arg(due.per_lane);
    values(store, &command).await
}

pub(super) async fn list(store: &Store, listing: Listing<'_>) -> Result<Vec<Bytes>, BoxError> {
    let base = base(store, listing.queue);
    let (status, first) = (listing.status.as_str(), Job::first_position(listing.now));
    let key = match listing.label {
        Some(label) => format!("{base}label:{label}"),
        None => format!("{base}list:{status}"),
    };
    let (mut heads, mut before) = (Vec::new(), listing.before.to_owned());
    let is_filtered = listing.tenant.or(listing.caller).or(listing.tool).is_some();
    while heads.len() < listing.limit {
        let batch = if is_filtered { SCAN_BATCH } else { listing.limit };
        let mut command = redis::cmd("ZREVRANGEBYLEX");
        command.arg(&key).arg(format!("({before}")).arg(format!("({first}"));
        let entries: Vec<String> = store.run(command.arg("LIMIT").arg(0).arg(batch)).await?;
        let is_wanted = |entry: &&String| match entry.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [_, tenant, caller, tool] => listing.matches(tenant, caller, tool),
            _ => false,
        };
        let matching: Vec<_> = entries.iter().filter(is_wanted).collect();
        for entries in matching.chunks(listing.limit) {
            if heads.len() < listing.limit {
                heads.extend(values(store, script(HEADS, &base).arg(status).arg(entries)).await?);
            }
        }
        match entries.into_iter().nth(batch - 1) {
            Some(last) => before = last,
            None => break,
        }
    }
    heads.truncate(listing.limit);
    Ok(heads)
}

pub(super) async fn total(store: &Store, queue: &str, status: Status, now: u64) -> Result<u64, BoxError> {
    let key = format!("{}list:{}", base(store, queue), status.as_str());
    let first = format!("({}", Job::first_position(now));
    store.run(&redis::Cmd::zlexcount(key, first, "+")).await
}

pub(super) async fn stored_bytes(store: &Store, job: &Job, now: u64) -> Result<[u64; 3], BoxError> {
    let mut command = script(STORED_BYTES, &base(store, &job.queue));
    command.arg(now).arg(&job.accounts()[..]);
    let (all, tenant, caller) = store.run(&command).await?;
    Ok([all, tenant, caller])
}

/// Runs a command that gives a list, and leaves out what is missing.
async fn values(store: &Store, command: &redis::Cmd) -> Result<Vec<Bytes>, BoxError> {
    let values: Vec<Option<Vec<u8>>> = store.run(command).await?;
    Ok(values.into_iter().flatten().map(Bytes::from).collect())
}

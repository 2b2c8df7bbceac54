create table if not exists mcp_outbox (
  id bigint generated always as identity primary key,
  queue text not null,
  due timestamptz not null,
  event text not null
);

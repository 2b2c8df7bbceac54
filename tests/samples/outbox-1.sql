create table if not exists mcp_outbox (
  id bigint generated always as identity primary key,
  queue text not null,
  due timestamptz not null,
  event text not null
);
insert into mcp_outbox (queue, due, event) values
  ('events.other', '2027-01-01', '{"v":1,"name":"noted","to":{"tenant":"","caller":""},"event":{"id":"evt_another","data":{"note":"another server"}}}'),
  ('events.books.NVmba0moyd98BoCR7FQziq', '2027-01-01', '{"v":2,"name":"noted","to":{"tenant":"","caller":""},"event":{"id":"evt_later","data":{"note":"later version"}}}'),
  ('events.books.NVmba0moyd98BoCR7FQziq', '2027-01-01', '{"v":1,"name":"noted","to":{"tenant":"","caller":""},"event":{"id":"evt_left","data":{"note":"left behind"}}}');

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { applyPatch } from '../../../app/server/web/millrace.js';
import { inbox, liveUrl, program, put, Server, shop, wire } from './server.js';

const outcome = ({ status, code }) => [status, code];

test('documents have conventional statuses, and ETags guard their writes', async (t) => {
  const server = await Server.start(t);
  const made = await server.call('POST', '/v1/data/orders', { id: 'a/é b', total: 1 });
  assert.equal(made.status, 201);
  const url = made.headers.get('Location');
  const tag = made.headers.get('ETag');
  const read = await server.call('GET', url);
  assert.deepEqual([read.body, read.headers.get('ETag')], [{ id: 'a/é b', total: 1 }, tag]);
  assert.equal((await server.call('GET', url, undefined, { 'If-None-Match': tag })).status, 304);

  const raise = [{ op: 'replace', path: '/total', value: 2 }];
  const racers = await Promise.all(Array.from({ length: 16 }, () => server.call('PATCH', url, raise, { 'If-Match': tag })));
  assert.deepEqual(racers.map((one) => one.status).sort(), [200, ...Array(15).fill(412)]);
  assert.equal((await server.call('GET', url)).headers.get('ETag'), racers.find((one) => one.status === 200).headers.get('ETag'));

  for (const [expected, ...request] of [
    [[409, 'JD2001'], 'POST', '/v1/data/orders', { id: 'a/é b' }],
    [[412, 'JD2040'], 'PUT', url, { id: 'a/é b' }, { 'If-None-Match': '*' }],
    [[412, 'JD2040'], 'DELETE', url, undefined, { 'If-Match': tag }],
    [[400, 'JD2002'], 'PUT', url, { id: 'other' }],
    [[422, 'JD2003'], 'PUT', '/v1/data/orders/b', { id: 'b', total: -1 }],
    [[201, undefined], 'PUT', '/v1/data/orders/b', { id: 'b' }],
    [[200, undefined], 'PUT', '/v1/data/orders/b', { id: 'b', total: 3 }],
    [[204, undefined], 'DELETE', url],
    [[404, 'JD2006'], 'DELETE', url],
    [[404, 'JD2006'], 'GET', url],
    [[404, 'JD2004'], 'GET', '/v1/data/nothing/a'],
    [[400, 'MR2004'], 'GET', '/v1/data/orders/%ff'],
    [[405, 'MR2004'], 'GET', '/v1/query'],
    [[404, 'MR2004'], 'GET', '/v1/nothing'],
    [[400, 'MR2004'], 'POST', '/v1/query', { sqll: 'select 1' }],
    [[400, 'MR0003'], 'POST', '/v1/query', { sql: 'delete from orders' }],
    [[400, 'MR2003'], 'POST', '/v1/transactions', { op: 'merge' }],
  ]) assert.deepEqual(outcome(await server.call(...request)), expected, request.slice(0, 2).join(' '));
});

test('a URL parameter that a route does not have is refused', async (t) => {
  const server = await Server.start(t);
  await server.call('POST', '/v1/data/orders', { id: 'a', total: 1 });
  for (const [method, target] of [['GET', '/v1/changes?where=x'], ['GET', '/v1/jobs?knd=mail'], ['DELETE', '/v1/data/orders/a?if=x']])
    assert.deepEqual(outcome(await server.call(method, target)), [400, 'MR2004']);
  assert.equal((await server.call('GET', '/v1/data/orders/a')).status, 200);
});

test('a write shows in queries, views, changes and metrics', async (t) => {
  const server = await Server.start(t);
  const db = server.client();
  const done = await db.transact([put({ id: 'a', customer: 'ann', total: 5 }), put({ id: 'b', customer: 'ann', total: 7 })]);
  assert.deepEqual(done, { position: 2, results: ['a', 'b'] });
  assert.deepEqual(await db.query({ sql: 'select id from orders where total > :n', vars: { n: 6 } }), [{ id: 'b' }]);
  assert.deepEqual(await db.query({ query: '$[*].total', from: 'orders' }), [5, 7]);
  assert.deepEqual(await db.query({ sql: 'with o as (select id from orders) select max(id) as id from o' }), [{ id: 'b' }]);
  assert.ok((await db.request('POST', '/v1/query', { sql: 'select id from orders', explain: true })).sql);
  const view = await db.request('GET', '/v1/views/revenue');
  assert.deepEqual(view.rows, [{ customer: 'ann', total: 12 }]);
  assert.ok(view.position >= 2);
  const page = await db.request('GET', '/v1/changes?after=0&limit=1');
  assert.deepEqual([page.position, page.records.map((one) => one.keys.pk)], [1, ['a']]);
  assert.deepEqual(outcome(await server.call('GET', '/v1/changes?after=999')), [410, 'MR2009']);
  const { text } = await server.call('GET', '/metrics');
  for (const line of ['commits_total 1', 'view_lag{view="revenue"} 0', 'subscribers 0']) assert.ok(text.includes(`\nmillrace_${line}\n`), line);
});

test('an idempotency key makes a retry safe, across a crash and for each token apart', async (t) => {
  const config = { ...shop, server: { tokens: { other: { env: 'OTHER', access: 'write' } } } };
  const server = await Server.start(t, config, { OTHER: 'other' });
  await server.client().transact(put({ id: 'a', total: 0 }));
  const add = (token = 'admin', by = 1) =>
    server.call('POST', '/v1/transactions', { op: 'increment', in: 'orders', key: 'a', path: '/total', by }, { token, 'Idempotency-Key': 'k' });
  const answers = await Promise.all(Array.from({ length: 16 }, () => add()));
  await server.stop('SIGKILL');
  await server.start();
  answers.push(await add());
  assert.equal(new Set(answers.map((one) => one.text)).size, 1);
  assert.deepEqual(outcome(await add('admin', 2)), [400, 'MR2003']);
  assert.equal((await add('other')).body.results[0].total, 2);
});

test('a repeat gives no text of a removed document', async (t) => {
  const server = await Server.start(t);
  const store = () => server.call('PUT', '/v1/data/orders/a', { id: 'a', customer: 'ann' }, { 'Idempotency-Key': 'k' });
  const summary = ({ status, headers, body }) => [status, headers.get('Location'), headers.get('Millrace-Position'), body];
  const first = summary(await store());
  assert.deepEqual(summary(await store()), first);
  await server.call('DELETE', '/v1/data/orders/a');
  assert.deepEqual(summary(await store()), first.with(-1, null));
  assert.equal((await server.call('GET', '/v1/data/orders/a')).status, 404);
  assert.equal((await server.call('GET', '/v1/status')).body.receipts, 1);
});

test('live queries share a stream, and the client keeps them equal to fresh ones through a restart', async (t) => {
  const server = await Server.start(t);
  const db = server.client();
  const top = { sql: 'select id, total from orders order by total desc, id limit 5' };
  const seen = inbox();
  t.after(db.live({ top, revenue: { view: 'revenue' } }, seen.add));
  await seen.until();
  let seed = 1;
  const below = (limit) => (seed = (seed * 16807) % 2147483647) % limit;
  for (let step = 0; step < 24; step++) {
    if (step === 12) {
      assert.equal(await server.stop(), 0);
      await server.start();
    }
    await db.transact([{ op: 'delete', in: 'orders', key: `o${below(9)}` },
      ...[0, 1].map(() => put({ id: `o${below(9)}`, customer: `c${below(3)}`, total: 1 + below(1000) }))]);
    const fresh = JSON.stringify([await db.query(top), (await db.request('GET', '/v1/views/revenue')).rows]);
    await seen.until((results) => JSON.stringify([results.top.rows, results.revenue.rows]) === fresh);
  }
});

test('a view that another process adds or changes is served with no restart', async (t) => {
  const server = await Server.start(t);
  const db = server.client();
  await db.transact([put({ id: 'a', total: 5 }), put({ id: 'b', total: 7 })]);
  const define = (sql) => {
    const config = { database: 'shop.db', model: shop.model, views: { tally: { sql } } };
    fs.writeFileSync(path.join(server.folder, 'other.json'), JSON.stringify(config));
    execFileSync(program, ['-c', 'other.json', 'view', 'tally'], { cwd: server.folder });
  };
  const rows = async () => (await db.request('GET', '/v1/views/tally')).rows;
  assert.deepEqual(outcome(await server.call('GET', '/v1/views/tally')), [404, 'JD2004']);

  define('select count(*) as n from orders');
  assert.deepEqual(await db.query({ sql: 'select n from tally' }), [{ n: 2 }]);
  assert.deepEqual(await rows(), [{ n: 2 }]);
  const seen = inbox();
  t.after(db.live({ tally: { view: 'tally' } }, seen.add));
  assert.deepEqual((await seen.until()).tally.rows, [{ n: 2 }]);

  define('select sum(total) as revenue from orders');
  assert.deepEqual(await db.query({ sql: 'select revenue from tally' }), [{ revenue: 12 }]);
  await seen.until(({ tally }) => tally.rows[0]?.revenue === 12);
  await db.transact(put({ id: 'c', total: 1 }));
  assert.deepEqual(await rows(), [{ revenue: 13 }]);
  await seen.until(({ tally }) => tally.rows[0]?.revenue === 13);
});

test('a patch leaves the old rows alone, and treats every name as data', () => {
  const rows = JSON.parse('[{"a/b": 1}, {"n": [1]}, {}]');
  const patched = applyPatch(rows, [
    { op: 'replace', path: '/rows/0/a~1b', value: 2 },
    { op: 'add', path: '/rows/2/__proto__', value: { x: 1 } },
    { op: 'move', from: '/rows/1', path: '/rows/0' },
  ]);
  assert.equal(JSON.stringify(patched), '[{"n":[1]},{"a/b":2},{"__proto__":{"x":1}}]');
  assert.equal(JSON.stringify(rows), '[{"a/b":1},{"n":[1]},{}]');
  assert.equal(patched[0], rows[1]);
});

test('a change stream resumes from its last id, and says when it cannot', async (t) => {
  const server = await Server.start(t, { model: shop.model });
  const db = server.client();
  await db.transact([put({ id: 'a' }), put({ id: 'b' })]);
  const next = await server.events('/v1/changes?after=0&access_token=admin', { token: null, 'Last-Event-ID': '1' });
  assert.equal((await next()).id, '2');
  await db.transact(Array.from({ length: 2500 }, (_, i) => put({ id: `n${i}` })));
  for (let i = 0; i < 2500; i++) assert.equal((await next()).data.keys.pk, `n${i}`);
  const reset = await (await server.events('/v1/changes?after=9999'))();
  assert.deepEqual([reset.event, reset.data.error.code, reset.id], ['reset', 'MR2009', '2502']);

  const seen = inbox();
  t.after(db.changes({ after: 2502 }, seen.add));
  await db.transact(put({ id: 'before' }));
  await server.stop();
  execFileSync(program, ['apply'], { cwd: server.folder, input: JSON.stringify(put({ id: 'meanwhile' })) });
  await server.start();
  assert.deepEqual([(await seen.until()).keys.pk, (await seen.until()).keys.pk], ['before', 'meanwhile']);
});

test('a remote worker waits for a job, and a stale lease changes nothing', async (t) => {
  const server = await Server.start(t);
  const db = server.client();
  const claim = (options) => server.call('POST', '/v1/jobs/claim', { kinds: ['mail'], waitMs: 60_000 }, options);
  const leaving = new AbortController();
  const left = claim({ signal: leaving.signal }).catch(() => {});
  await server.reaches('subscribers', 1);
  leaving.abort();
  await left;
  await server.reaches('subscribers', 0);

  const waiting = claim();
  await server.reaches('subscribers', 1);
  const { id } = await db.request('POST', '/v1/jobs', { kind: 'mail', payload: { to: 'ann' } });
  const [first] = (await waiting).body.jobs;
  assert.deepEqual([first.id, first.payload, first.attempts], [id, { to: 'ann' }, 1]);
  const act = (verb, body) => server.call('POST', `/v1/jobs/${id}/${verb}`, body);
  assert.deepEqual((await act('heartbeat', { lease: first.lease, progress: 0.5 })).body, { cancelled: false });
  assert.equal((await act('fail', { lease: first.lease, reason: 'no', retry: false })).body.state, 'dead');
  assert.equal((await db.request('GET', '/v1/jobs?state=dead')).jobs[0].errors[0].reason, 'no');
  assert.equal((await act('retry')).body.state, 'waiting');

  const [second] = (await claim()).body.jobs;
  const writes = [put({ id: 'sent' })];
  assert.deepEqual(outcome(await act('complete', { lease: first.lease, writes })), [409, 'MR2020']);
  assert.equal((await server.call('GET', '/v1/data/orders/sent')).status, 404);
  assert.equal((await act('complete', { lease: second.lease, result: 7, writes })).body.state, 'done');
  assert.equal((await server.call('GET', '/v1/data/orders/sent')).status, 200);
  assert.deepEqual(outcome(await act('cancel')), [409, 'MR2022']);
});

test('SIGTERM answers what is in progress, ends streams and exits 0', async (t) => {
  const server = await Server.start(t);
  const next = await server.events(liveUrl({ a: { view: 'revenue' } }));
  await next();
  const claim = server.call('POST', '/v1/jobs/claim', { kinds: ['mail'], waitMs: 60_000 });
  await server.reaches('subscribers', 2);
  const body = JSON.stringify(put({ id: 'late' }));
  const upload = await server.connect(wire('POST', '/v1/transactions', { Expect: '100-continue', 'Content-Length': body.length }));
  assert.match(String(await once(upload, 'data')), /100 Continue/);

  const stopped = server.stop();
  assert.equal(await next(), undefined);
  assert.deepEqual((await claim).body, { jobs: [] });
  upload.write(body);
  assert.match((await upload.toArray()).join(''), /200 OK.*Connection: close.*"late"/s);
  assert.equal(await stopped, 0);
});

test('every operation that OpenAPI describes is served, behind a token unless it says otherwise', async (t) => {
  const server = await Server.start(t);
  const { body: api, text } = await server.call('GET', '/openapi.json');
  for (const [, pointer] of text.matchAll(/"\$ref": "#\/([^"]+)"/g)) assert.ok(pointer.split('/').reduce((at, name) => at[name], api), pointer);
  for (const [path, { parameters: _shared, ...operations }] of Object.entries(api.paths)) {
    for (const [method, { security }] of Object.entries(operations)) {
      const request = [method.toUpperCase(), path.replaceAll(/\{\w+\}/g, '1'), undefined];
      assert.equal((await server.call(...request, { token: null })).status, security ? 200 : 401, path);
      const { status, text: answer } = await server.call(...request);
      assert.ok(status < 500 && status !== 405 && !answer.includes('no such route'), `${path}: ${answer}`);
    }
  }
});

test('every command has examples in its help', () => {
  const run = (...words) => execFileSync(program, words, { encoding: 'utf8' });
  assert.match(run('--version'), /^millrace \d+\.\d+\.\d+\n$/);
  const commands = [...run('--help').split('Commands:')[1].split('Examples:')[0].matchAll(/^ {2}(\w+)/gm)].map((found) => found[1]);
  assert.ok(commands.includes('serve'));
  for (const name of commands) assert.match(run(name, '--help'), new RegExp(`Examples:\n.*millrace ${name}`), name);
});

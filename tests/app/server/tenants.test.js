// Two tenants in one store. Every row of Globex's holds the word "secret", and Acme tries each route.
import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { jwtSecret, liveUrl, put, Server, shop, sign } from './server.js';

const text = { type: 'string' };
const entity = (more) => ({ schema: { type: 'object', properties: { id: { ...text, 'x-entity': { key: true } }, tenant: text, note: text, ...more } } });
const relation = (settings) => ({ 'x-entity': { relation: settings } });
const documents = { key: '/id', schema: { type: 'object', properties: { id: text, tenant: text, note: text, owner: text, total: { type: 'number' } } } };
const model = {
  $model: '0.1',
  collections: { orders: documents, catalog: documents, payroll: documents },
  entities: {
    Team: entity({ members: relation({ to: 'Member', many: true, via: 'teamId', onDelete: 'cascade' }), tags: relation({ to: 'Tag', many: true }) }),
    Member: entity({ reviews: relation({ to: 'Review', many: true, via: 'memberId', onDelete: 'cascade' }) }),
    Review: entity({}),
    Tag: entity({}),
  },
};
const views = {
  everything: { sql: 'select id, note from orders' },
  by_tenant: { sql: 'select tenant, max(note) as note from orders group by tenant' },
};
const grant = (tenant) => ({
  access: 'write',
  enqueue: ['mail'],
  jobs: ['shared'],
  profile: {
    collections: ['catalog'],
    predicates: {
      ...Object.fromEntries(['orders', 'by_tenant', 'Team', 'Member'].map((name) => [name, { $eq: ['$it.tenant', tenant] }])),
      Tag: `tenant = '${tenant}'`,
    },
  },
});
const server = { tokens: { acme: { env: 'ACME', ...grant('acme') }, globex: { env: 'GLOBEX', ...grant('globex') } }, jwt: { env: 'KEY', ...grant('$auth.org.name') } };
const env = { ACME: 'acme', GLOBEX: 'globex', KEY: jwtSecret };
const ours = (id, more) => ({ id, tenant: 'acme', note: 'plain', ...more });
const theirs = (id, more) => ({ id, tenant: 'globex', note: 'secret', ...more });

for (const [kind, tokenOf] of [['a fixed token', (name) => name], ['a JWT', (name) => sign({ sub: 'boss', org: { name } })]]) {
  test(`a tenant with ${kind} can neither read nor change another's rows, through any route`, async (t) => {
    const store = await Server.start(t, { model, views, server, consumers: { audit: {} } }, env);
    const admin = store.client();
    const token = tokenOf('acme');
    await store.client(tokenOf('globex')).transact(
      [put(theirs('g', { total: 9 })), put(theirs('g'), 'Team'), put(theirs('g'), 'Tag'), { op: 'enqueue', kind: 'mail', payload: 'secret' }],
      { idempotencyKey: 'k' });
    await store.client(token).transact([put(ours('a', { total: 1 })), put(ours('a'), 'Team'), put(ours('a', { teamId: 'a' }), 'Member')], { idempotencyKey: 'k' });
    await admin.transact([put(theirs('g', { teamId: 'a' }), 'Member'), put(theirs('g', { memberId: 'a' }), 'Review'), put(theirs('g'), 'payroll'), put({ id: 'pen' }, 'catalog')]);
    const everything = async () => JSON.stringify([
      await Promise.all([...Object.keys(model.collections), ...Object.keys(model.entities), 'Tag_Team'].map((from) => admin.query({ query: '$[*]', from }))),
      await admin.request('GET', '/v1/jobs')]);
    const before = await everything();

    const tried = new Set();
    async function attempt(status, method, target, body, headers) {
      const answer = await store.call(method, target, body, { token, ...headers });
      const context = `${method} ${target} ${JSON.stringify(body)}: ${answer.text}`;
      assert.equal(answer.status, status, context);
      assert.doesNotMatch(answer.text, /secret/, context);
      tried.add(`${method} ${target.split('?')[0]}`);
      return answer.body;
    }
    const rows = async (body) => (await attempt(200, 'POST', '/v1/query', body)).rows;
    const move = (tenant) => [{ op: 'replace', path: '/tenant', value: tenant }];
    const tag = (await store.call('GET', '/v1/data/orders/g')).headers.get('ETag');

    assert.equal((await attempt(200, 'GET', '/v1/data/orders/a')).id, 'a');
    await attempt(200, 'GET', '/v1/data/catalog/pen');
    await attempt(404, 'GET', '/v1/data/orders/g', undefined, { 'If-None-Match': tag });
    await attempt(403, 'GET', '/v1/data/payroll/g');
    await attempt(403, 'GET', '/v1/data/everything/g');
    await attempt(404, 'GET', '/v1/data/by_tenant/globex');
    await attempt(403, 'POST', '/v1/data/orders', theirs('new'));
    await attempt(403, 'PUT', '/v1/data/orders/g', ours('g'));
    await attempt(412, 'PUT', '/v1/data/orders/g', ours('g'), { 'If-Match': tag });
    await attempt(403, 'PUT', '/v1/data/catalog/pen', { id: 'pen', total: 0 });
    await attempt(404, 'PATCH', '/v1/data/orders/g', [{ op: 'test', path: '/total', value: 9 }]);
    await attempt(404, 'PATCH', '/v1/data/orders/g', move('acme'));
    await attempt(403, 'PATCH', '/v1/data/orders/a', move('globex'));
    await attempt(404, 'DELETE', '/v1/data/orders/g');
    assert.deepEqual((await attempt(200, 'POST', '/v1/transactions', { op: 'delete', in: 'orders', key: 'g' })).results, [false]);
    await attempt(404, 'POST', '/v1/transactions', { op: 'increment', in: 'orders', key: 'g', path: '/total' });
    for (const operation of [
      put(ours('g')), { op: 'insert', in: 'orders', doc: ours('g'), ifExists: 'ignore' }, put(ours('b'), 'payroll'),
      put(ours('b', { teamId: 'g' }), 'Member'), put(ours('b', { tags: ['g'] }), 'Team'), put({ Tag_key: 'g', Team_key: 'a' }, 'Tag_Team'),
      { op: 'enqueue', kind: 'other' }, { op: 'enqueue', kind: 'mail', needs: [{ kind: 'other' }] },
      { op: 'enqueue', kind: 'mail', unique: 'u', replace: true }, { op: 'enqueue', kind: 'mail', after: [1] },
    ]) await attempt(403, 'POST', '/v1/transactions', [put(ours('undone')), operation]);

    assert.deepEqual(await rows({ sql: 'select count(*) as n, max(note) as note from orders' }), [{ n: 1, note: 'plain' }]);
    assert.deepEqual(await rows({ sql: "select a.id from orders a join orders b on b.tenant = 'globex'" }), []);
    assert.deepEqual(await rows({ query: '$[*].id', from: 'orders' }), ['a']);
    assert.deepEqual(await rows({ sql: 'select tenant from by_tenant' }), [{ tenant: 'acme' }]);
    for (const query of ['$.payroll[*]', '$.everything[*]', { $count: '$.payroll[*]' }]) await attempt(403, 'POST', '/v1/query', { query });
    for (const query of ['$', '$.*', '$..note', "$['orders','payroll'][*]"]) {
      assert.doesNotMatch((await store.call('POST', '/v1/query', { query }, { token })).text, /secret/, query);
    }
    await attempt(403, 'POST', '/v1/query', { sql: 'select id from orders', explain: true });
    const graph = await attempt(200, 'POST', '/v1/load/Team', { include: { members: true } });
    assert.deepEqual(graph.rows.map((team) => team.members.map((member) => member.id)), [['a']]);
    await attempt(403, 'POST', '/v1/load/Member', { include: { reviews: true } });
    await attempt(403, 'POST', '/v1/live', { a: { load: 'Member', spec: { include: { reviews: true } } } });
    await attempt(403, 'GET', '/v1/views/everything');
    assert.deepEqual((await attempt(200, 'GET', '/v1/views/by_tenant')).rows, [{ tenant: 'acme', note: 'plain' }]);
    await attempt(403, 'GET', liveUrl({ a: { view: 'everything' } }));
    await attempt(403, 'POST', '/v1/live', { a: { sql: 'select note from payroll' } });
    await attempt(400, 'POST', '/v1/live', { a: { view: 'by_tenant', sql: 'select 1' } });
    assert.deepEqual((await attempt(200, 'GET', '/v1/changes')).records.map((one) => one.keys.pk), ['a', 'a', 'a', 'pen']);
    await attempt(200, 'GET', '/v1/changes?from=by_tenant');
    for (const name of ['payroll', 'everything']) await attempt(403, 'GET', `/v1/changes?from=${name}`);

    await attempt(403, 'POST', '/v1/jobs', { kind: 'other' });
    for (const target of ['/v1/jobs', '/v1/jobs?kind=mail', '/v1/status', '/metrics', '/v1/consumers/audit/dead']) await attempt(403, 'GET', target);
    await attempt(403, 'POST', '/v1/jobs/claim', { kinds: ['shared', 'mail'] });
    await attempt(404, 'GET', '/v1/jobs/1');
    for (const verb of ['heartbeat', 'complete', 'fail', 'snooze', 'retry', 'cancel']) await attempt(404, 'POST', `/v1/jobs/1/${verb}`, { lease: 1 });
    for (const verb of ['redrive', 'discard']) await attempt(403, 'POST', `/v1/consumers/audit/${verb}`, { id: 1 });
    await attempt(200, 'GET', '/healthz');
    const { paths } = await attempt(200, 'GET', '/openapi.json');
    assert.equal(await everything(), before);

    for (const [path, { parameters: _shared, ...methods }] of Object.entries(paths)) {
      for (const method of Object.keys(methods)) {
        const pattern = new RegExp(`^${method.toUpperCase()} ${path.replaceAll(/\{\w+\}/g, '[^/]+')}$`);
        assert.ok([...tried].some((one) => pattern.test(one)), `this test does not try ${method} ${path}`);
      }
    }

    const { id } = await attempt(201, 'POST', '/v1/jobs', { kind: 'shared' });
    const [{ lease }] = (await attempt(200, 'POST', '/v1/jobs/claim', { kinds: ['shared'] })).jobs;
    await attempt(403, 'POST', `/v1/jobs/${id}/complete`, { lease, writes: [put(ours('g'))] });
  });

  test(`a row that crosses the predicate of ${kind} is inserted into its streams, or removed`, async (t) => {
    const store = await Server.start(t, { model, views, server }, env);
    const admin = store.client();
    const query = liveUrl({ a: { sql: 'select id, note from orders' } });
    const other = await store.events(query, { token: tokenOf('globex') });
    const live = await store.events(query, { token: tokenOf('acme') });
    const changes = await store.events('/v1/changes', { token: tokenOf('acme') });
    await Promise.all([other(), live()]);
    await admin.transact([put(theirs('x')), put(theirs('y'))]);
    assert.match(JSON.stringify(await other()), /secret/);

    for (const [document, eventName, shown] of [[ours('x'), 'INSERT', true], [theirs('x'), 'REMOVE', false]]) {
      await admin.transact(put(document));
      const events = [await changes(), await live()];
      assert.equal(events[0].data.eventName, eventName);
      assert.equal(JSON.stringify(events[1]).includes('plain'), shown);
      assert.doesNotMatch(JSON.stringify(events), /secret/);
    }
  });
}

test('end users read their tenant and write only their own rows, and a claim is never code', async (t) => {
  const jwt = { env: 'KEY', ...grant('$auth.org'), writePredicates: { orders: { $eq: ['$it.owner', '$auth.sub'] }, catalog: true } };
  const store = await Server.start(t, { model, views, server: { jwt } }, env);
  const [ann, bob] = ['ann', 'bob'].map((sub) => store.client(sign({ sub, org: 'acme' })));
  await ann.transact([put(ours('a', { owner: 'ann' })), put({ id: 'pen' }, 'catalog')]);
  assert.deepEqual(await bob.query('select owner from orders'), [{ owner: 'ann' }]);
  for (const operation of [put(ours('a', { owner: 'bob' })), put(ours('b', { owner: 'ann' })), { op: 'delete', in: 'orders', key: 'a' }, put(ours('t'), 'Team')]) {
    await assert.rejects(bob.transact(operation), { status: 403 });
  }
  await assert.rejects(ann.transact(put(ours('a', { owner: 'bob' }))), { status: 403 });
  for (const org of ['$it.tenant', '$auth.sub', '$$acme']) assert.deepEqual(await store.client(sign({ sub: 'acme', org })).query('select id from orders'), []);
});

test('a key file is read whole, and it or a body may start with a byte-order mark', async (t) => {
  const secret = `${jwtSecret}\0and more`;
  const server = new Server(t, { ...shop, server: { jwt: { keyFile: 'key', access: 'write', profile: { collections: ['orders'] } } } });
  fs.writeFileSync(path.join(server.folder, 'key'), `\ufeff${secret}\r\n`);
  await server.start();
  const token = sign({ sub: 'ann' }, { signer: (data) => createHmac('sha256', secret).update(data).digest() });
  const reply = await fetch(`http://127.0.0.1:${server.port}/v1/data/orders`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' },
    body: '\ufeff{"id": "a"}\r\n',
  });
  assert.deepEqual([reply.status, await reply.json()], [201, { id: 'a' }]);
});

const withPredicate = (orders, more) => ({ model, server: { jwt: { env: 'KEY', access: 'write', profile: { predicates: { orders } }, ...more } } });

test('a predicate that could take one claim for another stops the start', async (t) => {
  for (const unsafe of [
    { '$starts-with': ['$it.id', '$auth.org'] },
    { '$ends-with': ['$it.id', { $concat: ['$auth.org', '/'] }] },
    { $contains: ['$it.id', { $concat: ['$auth.org', '/'] }] },
    { '$starts-with': ['$it.id', { $concat: ['$auth.org', 'x/'] }] },
    ...['-', '_'].map((separator) => ({ '$starts-with': ['$it.id', { $concat: ['$auth.org', separator] }] })),
    { $eq: ['$it.id', { $concat: ['$auth.org', '$auth.sub'] }] },
    { $not: { $contains: ['$it.blocked', '$auth.sub'] } },
  ]) {
    await assert.rejects(Server.start(t, withPredicate(unsafe), env), /MR0001: server\.jwt/);
    await assert.rejects(Server.start(t, withPredicate({ $exists: '$it.id' }, { writePredicates: { orders: unsafe } }), env), /MR0001: server\.jwt/);
  }
});

test('a claim joins a separator, may not hold it, and may have dots in its name', async (t) => {
  const claims = 'https://app.example.com/claims';
  const store = await Server.start(t, withPredicate({ '$starts-with': ['$it.id', { $concat: [`$auth.${claims}.org`, '/'] }] }), env);
  await store.client().transact(['acme/1', 'acme/eu/1', 'acme2/1', '/1', '$x/1'].map((id) => put({ id })));
  const ids = (org) => store.client(sign({ sub: 'ann', [claims]: { org } })).query({ query: '$[*].id', from: 'orders' });
  assert.deepEqual((await ids('acme')).sort(), ['acme/1', 'acme/eu/1']);
  assert.deepEqual(await ids('$x'), ['$x/1']);
  for (const org of ['acme/eu', '']) await assert.rejects(ids(org), { status: 403 });
});

test("no error quotes another tenant's document", async (t) => {
  const failing = {
    days: { sql: 'select tenant, date(note) as day, count(*) as n from orders group by 1, 2' },
    sorted: { query: { $for: { o: '$.catalog[*]' }, $orderby: ['$o.tenant', '$o.rank'], $return: { tenant: '$o.tenant' } } },
  };
  const predicates = Object.fromEntries(['orders', 'catalog', 'days', 'sorted'].map((name) => [name, { $eq: ['$it.tenant', 'acme'] }]));
  const tokens = { acme: { env: 'ACME', access: 'write', jobs: ['shared'], profile: { predicates } } };
  const store = await Server.start(t, { model, views: failing, server: { tokens } }, env);
  const admin = store.client();
  await admin.transact([put(theirs('secret')), put(theirs('a', { rank: 1 }), 'catalog'), put(theirs('b', { rank: 'secret' }), 'catalog'), { op: 'enqueue', kind: 'shared' }]);
  const [{ lease }] = (await admin.request('POST', '/v1/jobs/claim', { kinds: ['shared'] })).jobs;
  await admin.request('POST', '/v1/jobs/1/fail', { lease, reason: (await store.call('GET', '/v1/views/days')).body.error.message });
  assert.match((await store.call('GET', '/v1/jobs/1')).text, /secret/);

  const own = await store.events(liveUrl({ a: { sql: failing.days.sql } }), { token: 'acme' });
  assert.deepEqual((await own()).data.rows, []);
  await admin.transact([put(theirs('secret too')), put(ours('a', { note: '2026-12-31' }))]);
  assert.equal((await own()).event, 'patch');

  const requests = [['GET', '/v1/jobs/1'], ['GET', '/v1/jobs?kind=shared'], ['POST', '/v1/jobs/1/cancel']];
  for (const view of Object.keys(failing)) {
    requests.push(['GET', `/v1/data/${view}/x`], ['GET', `/v1/views/${view}`], ['GET', `/v1/changes?from=${view}`], ['POST', '/v1/query', { sql: `select * from ${view}` }]);
    const event = await (await store.events(liveUrl({ a: { view } }), { token: 'acme' }))();
    assert.equal(event.event, 'failure');
    assert.doesNotMatch(JSON.stringify(event), /secret/);
  }
  for (const [method, target, body] of requests) assert.doesNotMatch((await store.call(method, target, body, { token: 'acme' })).text, /secret/, target);
});

test("a worker's own reason is shown, up to any error of the store's that it quotes", async (t) => {
  const store = await Server.start(t, { model, views, server }, env);
  const acme = store.client('acme');
  for (const [reason, shown] of [['part JD2005 is sold out', /^part JD2005 is sold out$/], ['no mail: JD2005: secret', /^no mail: JD2005: the details/]]) {
    await acme.transact({ op: 'enqueue', kind: 'shared' });
    const [{ id, lease }] = (await acme.request('POST', '/v1/jobs/claim', { kinds: ['shared'] })).jobs;
    await acme.request('POST', `/v1/jobs/${id}/fail`, { lease, reason, retry: false });
    assert.match((await acme.request('GET', `/v1/jobs/${id}`)).errors[0].reason, shown);
  }
});

test('a write to an entity neither tests a closed one nor links through a table that it may not write', async (t) => {
  const entities = {
    User: entity({}),
    Tag: entity({}),
    Post: entity({ author: relation({ to: 'User', via: 'authorId', onDelete: 'restrict' }), tags: relation({ to: 'Tag', many: true }) }),
  };
  const token = (name, collections, writePredicates) => [name, { env: name, access: 'write', profile: { collections }, writePredicates }];
  const tokens = Object.fromEntries([
    token('closed', ['Post']),
    token('reader', ['Post', 'User', 'Tag', 'Post_Tag'], { Post: true }),
    token('linker', ['Post', 'Tag', 'Post_Tag'], { Post: true, Post_Tag: true }),
  ]);
  const store = await Server.start(t, { model: { $model: '0.1', entities }, server: { tokens } }, { closed: 'closed', reader: 'reader', linker: 'linker' });
  await store.client().transact([put(theirs('bob'), 'User'), put(ours('t'), 'Tag')]);
  const post = (who, more) => store.call('POST', '/v1/transactions', put(ours('p', more), 'Post'), { token: who });
  const guess = (who, note) => post(who, { authorId: 'bob', author: { id: 'bob', note } });

  const [right, wrong] = [await guess('closed', 'secret'), await guess('closed', 'other')];
  assert.deepEqual([right.status, right.text], [403, wrong.text]);
  assert.equal((await guess('reader', 'secret')).status, 200);
  assert.equal((await post('closed', { authorId: 'bob' })).status, 200);

  const links = () => store.client().query('select * from Post_Tag');
  for (const who of ['closed', 'reader']) assert.equal((await post(who, { tags: ['t'] })).status, 403, who);
  assert.deepEqual(await links(), []);
  assert.equal((await post('linker', { tags: ['t'] })).status, 200);
  assert.equal((await links()).length, 1);
});

test('a negative predicate hides a document that is older than its schema and breaks it', async (t) => {
  const withSchema = (schema) => ({ $model: '0.1', collections: { orders: { key: '/id', schema: { type: 'object', ...schema } } } });
  const store = await Server.start(t, { model: withSchema({ properties: { id: text } }) }, { ...env, ne: 'ne', not: 'not' });
  await store.client().transact([{ id: 'plain', note: 'plain' }, { id: 'array', note: ['secret'] }, { id: 'number', note: 1 }, { id: 'none' }].map((one) => put(one)));
  await store.stop();
  const tests = { ne: { $ne: ['$it.note', 'secret'] }, not: { $not: { $contains: ['$it.note', 'secret'] } } };
  const tokens = Object.fromEntries(Object.entries(tests).map(([name, orders]) => [name, { env: name, profile: { predicates: { orders } } }]));
  const tightened = withSchema({ properties: { id: text, note: text }, required: ['note'] });
  fs.writeFileSync(path.join(store.folder, 'millrace.json'), JSON.stringify({ database: 'shop.db', model: tightened, server: { tokens } }));
  await store.start();
  for (const token of Object.keys(tokens)) {
    assert.deepEqual(await store.client(token).query('select id from orders'), [{ id: 'plain' }]);
    assert.equal((await store.call('GET', '/v1/data/orders/array', undefined, { token })).status, 404);
  }
});

test("a tenant's transaction has a budget, which an ordinary one is well within", async (t) => {
  const store = await Server.start(t, { model, views, server }, env);
  const acme = store.client('acme');
  await acme.transact(put(ours('large', { items: Array.from({ length: 5000 }, (_, n) => ({ n, name: 'x'.repeat(20) })) })));
  const patch = (value) => ({ op: 'patch', in: 'orders', key: 'large', patch: [{ op: 'add', path: '/total', value }] });
  await assert.rejects(acme.transact(Array.from({ length: 1000 }, (_, n) => patch(n))), { status: 413, code: 'MR2002' });
  await assert.rejects(acme.transact({ op: 'enqueue', kind: 'mail', needs: Array(5000).fill({ kind: 'mail' }) }), { code: 'MR2002' });
  assert.deepEqual(await acme.query('select total from orders'), [{ total: null }]);
  await acme.transact(patch(1));
  await acme.transact(Array.from({ length: 100 }, (_, n) => put(ours(`o${n}`))));
});

import assert from 'node:assert/strict';
import { createHmac, generateKeyPairSync, sign as signWith } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import test from 'node:test';

import { inbox, jwtSecret, liveUrl, put, Server, shop, sign, wire } from './server.js';

const withServer = (server) => ({ ...shop, server });
const close = { Connection: 'close' };
const own = { predicates: { orders: { $eq: ['$it.customer', '$auth.sub'] } } };
const statusFor = async (server, token) => (await server.call('POST', '/v1/query', { sql: 'select id from orders' }, { token })).status;

test('with no token configured it makes one, and logs none', async (t) => {
  const server = await Server.start(t, shop, { MILLRACE_TOKEN: '' });
  assert.match(server.madeToken, /^[0-9a-f]{64}$/);
  for (const wrong of [null, 'admin', server.madeToken.slice(1), `${server.madeToken}0`]) assert.equal(await statusFor(server, wrong), 401);
  assert.equal(await statusFor(server, server.madeToken), 200);
  assert.equal((await server.call('GET', `/v1/status?access_token=${server.madeToken}`, undefined, { token: null })).status, 401);
  assert.equal(await server.stop(), 0);
  assert.equal(server.errors, '');
});

test('it makes no token that would be printed to the journal', async (t) => {
  const toJournal = ['sh', '-c', 'exec >journal; JOURNAL_STREAM=$(stat -c %d:%i journal) exec "$0" "$@"'];
  await assert.rejects(new Server(t, shop, { MILLRACE_TOKEN: '' }).start(toJournal), /EnvironmentFile/);
  const unit = fs.readFileSync(new URL('../../../packaging/millrace.service', import.meta.url), 'utf8');
  assert.match(unit, /^EnvironmentFile=\//m);
});

test('a JWT must be an access token, for this server, with no unknown extension', async (t) => {
  const server = await Server.start(t, withServer({ jwt: { env: 'KEY', profile: own } }), { KEY: jwtSecret });
  for (const typ of [undefined, 'jwt', 'at+jwt', 'application/AT+JWT']) assert.equal(await statusFor(server, sign({ sub: 'ann' }, { header: { typ } })), 200, typ);
  for (const header of [{ typ: 'logout+jwt' }, { typ: 7 }, { crit: ['x'], x: 1 }, { crit: [] }]) {
    assert.equal(await statusFor(server, sign({ sub: 'ann' }, { header })), 401, JSON.stringify(header));
  }
  for (const padding of ['=', '==']) assert.equal(await statusFor(server, sign({ sub: 'ann' }) + padding), 401);
  for (const aud of ['other-app', ['other-app'], []]) assert.equal(await statusFor(server, sign({ sub: 'ann', aud })), 401);
});

test('a setting that would not protect what it seems to stops the start', async (t) => {
  const token = (settings) => ({ tokens: { a: { env: 'A', ...settings } } });
  for (const [server, A, message] of [
    [token({}), '', /variable A/],
    [token({}), 'admin', /same secret/],
    [token({ access: 'admin', profile: own }), 'a', /nothing restricts an admin/],
    [token({ profile: { predicates: { order: { $eq: ['$it.a', 1] } } } }), 'a', /did you mean "orders"/],
    [token({ profile: own }), 'a', /server\.tokens\.a/],
    [{ jwt: { env: 'A' } }, 'short', /32 bytes/],
    ...[['RS256', 'ec', { namedCurve: 'P-256' }], ['RS256', 'rsa', { modulusLength: 1024 }], ['ES384', 'ec', { namedCurve: 'P-256' }], ['ES256', 'ed25519']]
      .map(([algorithm, ...kind]) => [
        { jwt: { env: 'A', algorithm } }, generateKeyPairSync(...kind).publicKey.export({ type: 'spki', format: 'pem' }), /change the key/]),
    [{ jwt: { env: 'A', algorithm: 'RS256' } }, '-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----', /PEM/],
    [{ origins: ['*'] }, '', /origin/],
  ]) await assert.rejects(Server.start(t, withServer(server), { A }), message);
});

test('a public key in any form is no shared secret, and a key file holds one key', async (t) => {
  const start = (jwt, key) => {
    const server = new Server(t, withServer({ jwt: { keyFile: 'key', profile: own, ...jwt } }));
    fs.writeFileSync(`${server.folder}/key`, key);
    return server.start();
  };
  const [rsa, ec] = [['rsa', { modulusLength: 2048 }], ['ec', { namedCurve: 'P-256' }]].map((kind) => generateKeyPairSync(...kind).publicKey);
  for (const [key, type] of [[rsa, 'spki'], [rsa, 'pkcs1'], [ec, 'spki']]) {
    const [der, pem] = ['der', 'pem'].map((format) => key.export({ type, format }));
    for (const form of [der, der.toString('base64'), der.toString('base64url'), pem.replaceAll(/-----.*-----/g, ''), btoa(pem)]) {
      await assert.rejects(start({}, form), /not a public key/);
    }
  }
  await assert.rejects(start({ algorithm: 'RS256' }, rsa.export({ type: 'spki', format: 'pem' }).repeat(2)), /one public key/);
  await start({}, btoa(jwtSecret));
});

test('other hosts, origins and content types are refused', async (t) => {
  const server = await Server.start(t, withServer({ hosts: ['db.test'], origins: ['https://app.test'] }));
  const ask = (headers, method = 'GET') => server.raw(wire(method, '/v1/status', { ...close, ...headers }));
  assert.match(await ask({ Host: 'elsewhere.test' }), /^HTTP\/1.1 403/);
  assert.match(await ask({ Host: undefined }), /^HTTP\/1.1 403/);
  for (const Host of ['DB.test:443', '[::1]', '[::1]:7070']) assert.match(await ask({ Host }), /^HTTP\/1.1 200/);
  for (const Origin of ['https://elsewhere.test', 'null', 'http://localhost:1']) {
    const answer = await ask({ Origin });
    assert.match(answer, /^HTTP\/1.1 403/);
    assert.doesNotMatch(answer, /Access-Control/);
  }
  assert.match(await ask({ Origin: 'https://app.test' }), /^HTTP\/1.1 200.*Allow-Origin: https:\/\/app.test\r/s);
  assert.match(await ask({ Origin: 'https://app.test', Authorization: undefined }, 'OPTIONS'), /^HTTP\/1.1 204.*Allow-Headers: Authorization/s);
  assert.equal((await server.call('POST', '/v1/transactions', put({ id: 'a' }), { 'Content-Type': 'text/plain' })).status, 415);
});

test('a JWT needs the right signature, algorithm, time, issuer, audience and claims', async (t) => {
  const jwt = { env: 'KEY', issuer: 'login', audience: 'shop', profile: own };
  const server = await Server.start(t, withServer({ jwt }), { KEY: jwtSecret });
  const good = { sub: 'ann', iss: 'login', aud: ['shop', 'more'] };
  const now = Date.now() / 1000;
  assert.equal(await statusFor(server, sign(good)), 200);
  for (const bad of [{ exp: undefined }, { exp: now - 1 }, { exp: 'soon' }, { nbf: now + 300 }, { nbf: 'soon' }, { iss: 'other' }, { aud: undefined }]) {
    assert.equal(await statusFor(server, sign({ ...good, ...bad })), 401, JSON.stringify(bad));
  }
  const hmac = (hash, key) => (data) => createHmac(hash, key).update(data).digest();
  for (const how of [{ signer: hmac('sha256', 'wrong') }, { alg: 'none', signer: () => Buffer.of() }, { alg: 'HS512', signer: hmac('sha512', jwtSecret) },
    { alg: 'RS256' }, { alg: 'ES256' }, { alg: undefined, signer: () => Buffer.of() }, { alg: 7 }]) {
    assert.equal(await statusFor(server, sign(good, how)), 401, how.alg);
  }
  for (const junk of ['.', '..', 'a.b.c', 'e30.e30.', 'W10.W10.AA']) assert.equal(await statusFor(server, junk), 401, junk);
  for (const sub of [undefined, null, { $const: 'ann' }]) assert.equal(await statusFor(server, sign({ ...good, sub })), 403);

  const next = await server.events(liveUrl({ a: { sql: 'select id from orders' } }), { token: sign({ ...good, exp: Date.now() / 1000 + 2 }) });
  assert.equal((await next()).event, 'snapshot');
  assert.equal(await next(), undefined, 'the stream ends with its token');
});

for (const [alg, type, options] of [['RS256', 'rsa', { modulusLength: 2048 }], ['ES256', 'ec', { namedCurve: 'P-256' }], ['ES512', 'ec', { namedCurve: 'P-521' }]]) {
  test(`an ${alg} public key verifies a JWT, and cannot sign one`, async (t) => {
    const { publicKey, privateKey } = generateKeyPairSync(type, options);
    const KEY = publicKey.export({ type: 'spki', format: 'pem' }).trim();
    const server = await Server.start(t, withServer({ jwt: { env: 'KEY', algorithm: alg, profile: own } }), { KEY });
    const signer = (data) => signWith(`sha${alg.slice(2)}`, Buffer.from(data), { key: privateKey, dsaEncoding: 'ieee-p1363' });
    assert.equal(await statusFor(server, sign({ sub: 'ann' }, { alg, signer })), 200);
    assert.equal(await statusFor(server, sign({ sub: 'ann' }, { alg, signer: (data) => signer(`${data}x`) })), 401);
    assert.equal(await statusFor(server, sign({ sub: 'ann' }, { signer: (data) => createHmac('sha256', KEY).update(data).digest() })), 401);
    assert.equal(await statusFor(server, sign({ sub: 'ann' }, { alg: alg === 'RS256' ? 'ES256' : 'RS256', signer })), 401);
  });
}

test('a token that is not an admin runs under the safe profile', async (t) => {
  const server = await Server.start(t, withServer({ tokens: { reader: { env: 'READER' } } }), { READER: 'reader' });
  await server.client().transact(Array.from({ length: 1001 }, (_, i) => put({ id: `o${i}`, customer: 'ann', total: 1 })));
  const reader = server.client('reader');
  await assert.rejects(reader.query('select id from orders'), { code: 'JD2007' });
  await assert.rejects(reader.transact(put({ id: 'a' })), { status: 403 });
  await assert.rejects(reader.request('POST', '/v1/jobs/claim', { kinds: ['a'] }), { status: 403 });
  assert.deepEqual(await reader.query({ sql: 'select id from orders where id = :id', vars: { id: 'o7' } }), [{ id: 'o7' }]);
  assert.deepEqual((await reader.request('GET', '/v1/views/revenue')).rows, [{ customer: 'ann', total: 1001 }]);
});

test('large and malformed requests get an answer', async (t) => {
  const server = await Server.start(t, withServer({ limits: { bodyBytes: 1000 } }));
  const post = (headers, body) => server.raw(wire('POST', '/v1/transactions', { ...close, ...headers }, body));
  const chunked = { 'Content-Length': undefined, 'Transfer-Encoding': 'chunked' };
  assert.match(await post({}, ' '.repeat(100_000)), /^HTTP\/1.1 413.*MR2002/s);
  assert.match(await post(chunked, `800\r\n${' '.repeat(0x800)}\r\n0\r\n\r\n`), /^HTTP\/1.1 413/);
  assert.match(await post(chunked, '2\r\n[]\r\n0\r\n\r\n'), /^HTTP\/1.1 200/);
  assert.match(await post({}, '{"op'), /^HTTP\/1.1 400.*MR2001/s);
  assert.match(await post({ Cookie: 'a'.repeat(40_000) }, ''), /^HTTP\/1.1 431/);
  assert.match(await server.raw('\x01 hello\r\n\r\n'), /^HTTP\/1.1 400/);
  const pipelined = await server.raw(wire('HEAD', '/healthz') + wire('GET', '/healthz', close));
  assert.match(pipelined, /^HTTP\/1.1 200.*\r\n\r\nHTTP\/1.1 200.*"ok"/s);
});

test('overload gets 429 or 503, and an EventSource is told to come back', async (t) => {
  const limits = { subscriptions: 3, subscriptionsPerCaller: 2, requestsPerCaller: 1 };
  const server = await Server.start(t, withServer({ limits, tokens: { a: { env: 'A' } } }), { A: 'a' });
  const view = { view: 'revenue' };
  const holding = new AbortController();
  const held = await server.fetch('POST', '/v1/live', { x: view, y: view }, { token: 'a', signal: holding.signal });
  assert.equal(held.status, 200);
  const refused = await server.call('POST', '/v1/live', { x: view }, { token: 'a' });
  assert.deepEqual([refused.status, refused.code, refused.headers.get('Retry-After')], [429, 'MR2018', '1']);
  assert.equal((await server.call('POST', '/v1/live', { x: view, y: view })).status, 503);
  const told = await server.call('GET', liveUrl({ x: view }), undefined, { token: 'a', Accept: 'text/event-stream' });
  assert.deepEqual([told.status, /^retry: \d+\n.*MR2018/s.test(told.text)], [200, true]);
  holding.abort();
  await server.reaches('subscribers', 0);

  const slow = await server.connect(wire('POST', '/v1/query', { Authorization: 'Bearer a', 'Content-Length': 10 }));
  await server.reaches('http_requests', 2);
  assert.equal(await statusFor(server, 'a'), 429);
  slow.destroy();
  await server.reaches('http_requests', 1);
  assert.equal(await statusFor(server, 'a'), 200);
});

test('connections are bounded, and silent ones are closed', async (t) => {
  const full = await Server.start(t, withServer({ limits: { connections: 1 } }));
  const first = await full.connect();
  assert.match(await full.raw(wire('GET', '/healthz')), /^HTTP\/1.1 503.*MR2018/s);
  first.destroy();
  const impatient = await Server.start(t, withServer({ limits: { clientTimeoutMs: 100 } }));
  assert.equal(await impatient.raw('GET / HT'), '');
});

test('a client that stops reading delays nobody, and gets a snapshot when it comes back', async (t) => {
  const server = await Server.start(t, { ...shop, durability: 'normal' });
  const db = server.client();
  const stalled = await server.connect(wire('GET', liveUrl({ a: { sql: 'select id, customer from orders' } })));
  await once(stalled, 'readable');
  const seen = inbox();
  t.after(db.live({ a: { sql: 'select id, total from orders' } }, seen.add));
  for (let total = 0; total < 150; total++) {
    await db.transact(put({ id: 'a', total, customer: `${total}!`.padEnd(100_000) }));
    await seen.until(({ a }) => a.rows[0]?.total === total);
  }
  let text = '';
  for await (const bytes of stalled) if ((text += bytes).includes('"149!')) break;
  assert.ok(text.length < 150 * 100_000 / 2, 'most of what it missed was dropped');
  assert.ok(text.lastIndexOf('event: snapshot') > text.indexOf('event: snapshot'));
});

test('a query that would run for hours does not hold up a stop', async (t) => {
  const server = await Server.start(t);
  const query = { $count: { $for: { i: { $range: [1, 1e15] } }, $where: { $lt: ['$i', 0] }, $return: 1 } };
  const client = await server.connect(wire('POST', '/v1/query', {}, JSON.stringify({ query })));
  await server.call('GET', '/healthz');
  client.destroy();
  assert.equal(await server.stop(), 0);
});

test('bodies that are only announced take nothing from others', async (t) => {
  const server = await Server.start(t, withServer({ tokens: { a: { env: 'A', access: 'write' } } }), { A: 'a' });
  const announce = wire('POST', '/v1/transactions', { Authorization: 'Bearer a', 'Content-Length': 4 << 20 });
  const stalled = await Promise.all(Array.from({ length: 20 }, () => server.connect(announce)));
  assert.equal((await server.call('PUT', '/v1/data/orders/a', { id: 'a', customer: 'x'.repeat(1 << 20) })).status, 201);
  const answers = stalled.slice(0, 3).map((socket) => {
    socket.write(' '.repeat(3 << 20));
    return once(socket, 'data');
  });
  assert.match(String(await Promise.any(answers)), /^HTTP\/1.1 429/);
  for (const socket of stalled) socket.destroy();
});

test('no condition or key is dropped silently', async (t) => {
  const server = await Server.start(t);
  const order = { id: 'a' };
  assert.equal((await server.call('POST', '/v1/transactions', { op: 'put', in: 'orders', doc: order }, { 'If-Match': '"x"' })).status, 400);
  const remove = async () => (await server.call('DELETE', '/v1/data/orders/a', undefined, { 'Idempotency-Key': 'k' })).status;
  assert.equal(await remove(), 404);
  await server.call('PUT', '/v1/data/orders/a', order);
  assert.equal(await remove(), 204);
  const stream = await server.connect(wire('GET', '/v1/changes?after=latest', { Accept: 'text/event-stream' }));
  assert.match(String(await once(stream, 'data')), /\nid: \d+\n\n/);
  stream.destroy();
});

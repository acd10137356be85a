import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';

import { inbox, jwtSecret, put, Server, shop, sign } from './server.js';

const example = (language) => fs.readFileSync(`${process.env.MILLRACE_EXAMPLES}/server.${language}.1`, 'utf8');

test("the manual's client draws the revenue that its write makes", async (t) => {
  const server = await Server.start(t);
  const drawn = inbox();
  globalThis.given = { token: 'admin', order: { id: 'o1', customer: 'ann', total: 5 }, draw: drawn.add };
  const source = example('js')
    .replace('./millrace.js', new URL('../../../app/server/web/millrace.js', import.meta.url))
    .replace('http://127.0.0.1:7070', server.url);
  const { stop } = await import(`data:text/javascript,${encodeURIComponent(`const { token, order, draw } = given; ${source} export { stop };`)}`);
  assert.deepEqual(await drawn.until((rows) => rows.length), [{ customer: 'ann', total: 5 }]);
  stop();
});

test("the manual's tokens and JWTs can do what it says, and no more", async (t) => {
  const { orders } = shop.model.collections;
  const config = { model: { ...shop.model, collections: { orders, catalog: orders } }, ...JSON.parse(`{${example('json')}}`) };
  const server = await Server.start(t, config, { METRICS_TOKEN: 'metrics', MAILER_TOKEN: 'mailer', JWT_SECRET: jwtSecret });
  const status = async (token, ...request) => (await server.call(request[0], request[1], request[2], { token })).status;
  const write = (token, doc) => status(token, 'POST', '/v1/transactions', put(doc));
  const ann = sign({ aud: 'shop', org: 'acme', sub: 'ann' });
  assert.equal(await write(ann, { id: 'o1', tenant: 'acme', owner: 'ann' }), 200);
  assert.equal(await write(ann, { id: 'o2', tenant: 'acme', owner: 'bo' }), 403);
  assert.equal(await write('metrics', { id: 'o2' }), 403);
  assert.equal(await status('metrics', 'GET', '/metrics'), 200);
  assert.equal(await status(sign({ aud: 'shop', org: 'other', sub: 'cy' }), 'GET', '/v1/data/orders/o1'), 404);
});

// The server under low limits on open files and on memory, and the descriptors that it holds.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import test from 'node:test';

import { put, Server, shop, statusOf, write } from './server.js';

const withDescriptors = (limit) => ['sh', '-c', `ulimit -n ${limit}; exec "$0" "$@"`];

test('too few descriptors to start is a coded error', async (t) => {
  const server = new Server(t, shop);
  const notLoaded = 127;
  const starts = (limit) => server.start(withDescriptors(limit)).then(() => true, () => false);
  let limit = 4;
  for (; !(await starts(limit)); limit += 1, server.errors = '') {
    if (await server.stop() === notLoaded) continue;
    assert.match(server.errors, /^millrace: (JD|MR)2\d+: .*Too many open files/m);
    assert.doesNotMatch(server.errors, /another address/);
  }
  assert.ok(limit > 5);
});

test('more clients than descriptors leave the store its own', async (t) => {
  const server = await new Server(t, shop).start(withDescriptors(48));
  const sockets = await Promise.all(Array.from({ length: 100 }, () => server.connect()));
  await Promise.any(sockets.map((socket) => once(socket.resume(), 'end')));  // One was turned away.
  for (const socket of sockets) socket.destroy();
  const answered = () => write(server, 'a').then(({ status }) => status, () => 503);
  let status;
  do status = await answered(); while (status === 503);
  assert.ok(status < 300);
  assert.equal(await server.stop(), 0);
  await server.start();
  assert.equal(await statusOf(server, 'a'), 200);
});

test('no socket would pass to a command', async (t) => {
  const server = await Server.start(t);
  await write(server, 'a');
  const own = `/proc/${server.child.pid}`;
  const sockets = fs.readdirSync(`${own}/fd`).filter((fd) => fd > 2 && fs.readlinkSync(`${own}/fd/${fd}`).startsWith('socket:'));
  assert.ok(sockets.length >= 2);
  const closeOnExec = 0o2000000;
  for (const fd of sockets) assert.ok(parseInt(fs.readFileSync(`${own}/fdinfo/${fd}`, 'utf8').match(/flags:\s*(\d+)/)[1], 8) & closeOnExec);
});

test('writes go on after queries have used up the address space', async (t) => {
  const server = await Server.start(t, { model: shop.model });
  await server.client().transact(Array.from({ length: 2000 }, (_, i) => put({ id: `o${i}`, customer: `${i}`.padEnd(1000) })));
  await server.stop();
  await server.start(['sh', '-c', 'ulimit -v 600000; exec "$0" "$@"']);
  const sql = 'select count(distinct a.customer || b.customer) as n from orders a, orders b';  // One group cannot spill.
  const answers = await Promise.all(Array.from({ length: 8 }, () => server.call('POST', '/v1/query', { sql }).catch(() => ({}))));
  assert.ok(answers.some(({ text }) => /out of memory/.test(text)));
  assert.equal((await server.call('PUT', '/v1/data/orders/a', { id: 'a', customer: 'x'.repeat(1 << 20) })).status, 201);
  assert.equal((await server.call('GET', '/healthz')).status, 200);
  assert.equal(await server.stop(), 0);
});

// What the world can do to the server. Each fault must lose nothing, and pass by itself.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { Server, shop } from './server.js';

const withFaults = {
  LD_PRELOAD: process.env.MILLRACE_FAULTS ?? new URL('../../../build/release/tests/libpreloaded_faults.so', import.meta.url).pathname,
  ASAN_OPTIONS: 'verify_asan_link_order=0',
};
const withDescriptors = (limit) => ['sh', '-c', `ulimit -n ${limit}; exec "$0" "$@"`];

const write = (server, id) => server.call('PUT', `/v1/data/orders/${id}`, { id, customer: 'ann', total: 1 });
const statusOf = async (server, id) => (await server.call('GET', `/v1/data/orders/${id}`)).status;

test('a full disk is 507 for writes, while reads go on', async (t) => {
  const server = await Server.start(t, shop, withFaults);
  const full = path.join(server.folder, 'disk-is-full');
  assert.ok((await write(server, 'before')).status < 300);
  fs.writeFileSync(full, '');
  const refused = await write(server, 'during');
  assert.deepEqual([refused.status, refused.code, refused.body.error.cause], [507, 'JD2005', 'SQLITE_FULL']);
  assert.equal(await statusOf(server, 'before'), 200);

  fs.rmSync(full);
  assert.ok((await write(server, 'after')).status < 300);
  await server.stop('SIGKILL');
  await server.start();
  assert.deepEqual(await Promise.all(['before', 'during', 'after'].map((id) => statusOf(server, id))), [200, 404, 200]);
});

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

// The server under a low limit on open files.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import test from 'node:test';

import { Server, shop, statusOf, write } from './server.js';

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

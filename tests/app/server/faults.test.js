// What the world can do to the server. Each fault must lose nothing, and pass by itself.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { Server, shop, statusOf, write } from './server.js';

const withFaults = {
  LD_PRELOAD: process.env.MILLRACE_FAULTS ?? new URL('../../../build/release/tests/libpreloaded_faults.so', import.meta.url).pathname,
  ASAN_OPTIONS: 'verify_asan_link_order=0',
};

test('a full disk is 507 for writes, while reads go on', async (t) => {
  const server = await Server.start(t, shop, withFaults);
  const full = path.join(server.folder, 'disk-is-full');
  assert.ok((await write(server, 'before')).status < 300);
  fs.writeFileSync(full, '');
  const refused = await write(server, 'during');
  assert.deepEqual([refused.status, refused.code, refused.body.error.cause], [507, 'JD2005', 'SQLITE_FULL']);
  assert.equal(await statusOf(server, 'before'), 200);
  const health = await server.call('GET', '/healthz');
  assert.deepEqual([health.status, health.body.ok], [503, false]);

  fs.rmSync(full);
  assert.equal((await server.call('GET', '/healthz')).status, 200);
  assert.ok((await write(server, 'after')).status < 300);
  await server.stop('SIGKILL');
  await server.start();
  assert.deepEqual(await Promise.all(['before', 'during', 'after'].map((id) => statusOf(server, id))), [200, 404, 200]);
});

test('health is false on a full disk even before a client writes', async (t) => {
  const server = await Server.start(t, shop, withFaults);
  fs.writeFileSync(path.join(server.folder, 'disk-is-full'), '');
  while ((await server.call('GET', '/healthz')).status === 200);
  assert.equal((await server.call('GET', '/healthz')).body.error.cause, 'SQLITE_FULL');
});

test('work waits for a thread while none can be started', async (t) => {
  const server = await Server.start(t, { model: shop.model }, withFaults);
  const shortage = path.join(server.folder, 'no-threads');
  const changes = await server.events('/v1/changes');
  fs.writeFileSync(shortage, '');
  assert.equal((await write(server, 'during')).status, 201);
  fs.rmSync(shortage);
  assert.equal((await write(server, 'after')).status, 201);
  for (const key of ['during', 'after']) {
    let event;
    do event = await changes(); while (event.event !== 'change');
    assert.equal(event.data.keys.pk, key);
  }
  assert.equal(await server.stop(), 0);
});

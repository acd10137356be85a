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

  fs.rmSync(full);
  assert.ok((await write(server, 'after')).status < 300);
  await server.stop('SIGKILL');
  await server.start();
  assert.deepEqual(await Promise.all(['before', 'during', 'after'].map((id) => statusOf(server, id))), [200, 404, 200]);
});

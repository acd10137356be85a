// What the other figures rest on: the disk, the peers' defaults and the cost of opening a store.
import assert from 'node:assert/strict';
import fs from 'node:fs';

import { BETTER, cell, dbFile, JAREN } from './cells.mjs';
import { loop, now, range } from './measure.mjs';
import { DOCS, order, ORDER_MODEL, orderId } from './orders.mjs';
import { betterDurability, jarenDurability, jarenOpener } from './stores.mjs';

for (const [write, call] of [['append', 'fsync'], ['overwrite', 'fsync'], ['overwrite', 'fdatasync']]) {
  cell('env', 'disk', `4 KiB ${write} + ${call}`, () => {
    const fd = fs.openSync(dbFile(), 'w'), page = Buffer.alloc(4096, 1);
    return loop(2000, (i) => { fs.writeSync(fd, page, 0, 4096, write === 'append' ? i * 4096 : 0); fs[`${call}Sync`](fd); }, { capMs: 700 });
  });
}
cell('env', JAREN, 'defaults', async () => {
  const store = await (await jarenOpener())(ORDER_MODEL);
  return { durability: jarenDurability(store), cache_size: store.capabilities.pragmas.cacheSize, sqlite: process.versions.sqlite, node: process.version };
});
cell('env', BETTER, 'defaults, after journal_mode=WAL and a write', async () => {
  const db = new (await import('better-sqlite3')).default(dbFile()), fresh = betterDurability(db);
  db.exec('PRAGMA journal_mode=WAL; CREATE TABLE t (x)');
  return { durability: betterDurability(db), fresh, cache_size: db.pragma('cache_size', { simple: true }), sqlite: db.prepare('SELECT sqlite_version()').pluck().get() };
});
cell('open', JAREN, '', async () => {
  const bare_rss_mb = process.memoryUsage.rss() / 2 ** 20, t0 = now(), open = await jarenOpener(), t1 = now();
  const store = await open(ORDER_MODEL), t2 = now(), open_rss_mb = process.memoryUsage.rss() / 2 ** 20;
  for (let i = 0; i < DOCS; i += 1000) store.sync.transaction((tx) => range(1000, i).forEach((k) => tx.sync.collection('orders').insert(order(k))));
  await store.close();
  const t3 = now(), reopened = await open(ORDER_MODEL), reopen_ms = now() - t3;
  assert.deepEqual(await reopened.collection('orders').get(orderId(DOCS - 1)), order(DOCS - 1));
  return { n: DOCS, import_ms: t1 - t0, ms: t2 - t1, reopen_ms, bare_rss_mb, open_rss_mb, file_mb: fs.statSync(dbFile()).size / 2 ** 20 };
});

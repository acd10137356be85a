// Opens and fills the peers' stores.
import assert from 'node:assert/strict';

import { BETTER, dbFile, JAREN } from './cells.mjs';
import { sum } from './measure.mjs';
import { byKey, groupQuery, latestQuery, order, ORDER_MODEL, ORDER_SCHEMA } from './orders.mjs';

const CACHE_KIB = 65536; // the same page cache for every document-store peer
export const TUNED = process.argv.includes('--tuned');
const TUNING = TUNED ? { walAutocheckpoint: 10_000, mmapSize: 2 ** 28 } : {};

export async function jarenOpener() {
  const [{ openStore }, { nodeDriver }, { JarenValidator }] =
    await Promise.all([import('@jarenjs/db'), import('@jarenjs/db/node'), import('@jarenjs/validate')]);
  return (model, options) => openStore({ $model: '0.1', ...model }, {
    driver: nodeDriver(), path: dbFile(), compileSchema: (schema) => new JarenValidator().compile(schema), ...options,
  });
}
export const openJaren = async (model, options) =>
  (await jarenOpener())(model, { synchronous: 'normal', cacheSize: -CACHE_KIB, ...TUNING, ...options });
export const jarenDurability = ({ capabilities: { pragmas } }) => `${pragmas.journalMode}, synchronous=${pragmas.synchronous}`;

export async function openBetter(synchronous = 'normal') {
  const db = new (await import('better-sqlite3')).default(dbFile());
  db.exec(`PRAGMA journal_mode=WAL; PRAGMA synchronous=${synchronous}; PRAGMA cache_size=-${CACHE_KIB}`);
  if (TUNED) db.exec(`PRAGMA wal_autocheckpoint=${TUNING.walAutocheckpoint}; PRAGMA mmap_size=${TUNING.mmapSize}`);
  return db;
}
export const betterDurability = (db) => `${db.pragma('journal_mode', { simple: true })}, synchronous=${
  ['off', 'normal', 'full', 'extra'][db.pragma('synchronous', { simple: true })]}`;

/** The two document stores behind one small interface. */
export const STORES = {
  async [JAREN](options = {}) {
    const store = await openJaren(ORDER_MODEL, options);
    const direct = store.sync.collection('orders'), promised = store.collection('orders'), latest = latestQuery('$customer');
    return {
      store, direct, durability: jarenDurability(store),
      put: (doc) => direct.put(doc),
      putAsync: (doc) => promised.put(doc),
      putMany: (docs) => store.sync.transaction((tx) => {
        const collection = tx.sync.collection('orders');
        for (const doc of docs) collection.insert(doc);
      }),
      get: (id) => direct.get(id),
      setTotal: (id, value) => direct.patch(id, [{ op: 'replace', path: '/total', value }]),
      latest: (customer) => direct.execute(latest, { externals: { customer } }),
      byStatus: () => direct.execute(groupQuery('status')),
      totals: () => Object.values(byKey([direct.execute(groupQuery('status'))].flat())).reduce((a, b) => [a[0] + b[0], a[1] + b[1]]),
    };
  },

  // `columns` also copies total and placedAt out of the JSON, as a relational schema would.
  async [BETTER]({ synchronous, columns = false } = {}) {
    const db = await openBetter(synchronous), validate = new (await import('ajv')).default().compile(ORDER_SCHEMA);
    const [total, placedAt] = ['total', 'placedAt'].map((f) => (columns ? f : `doc->>'${f}'`));
    const copied = ['total INTEGER', 'placedAt TEXT'].map((c) => `${c} AS (doc->>'${c.split(' ')[0]}') STORED,`).join(' ');
    db.exec(`CREATE TABLE orders (id TEXT PRIMARY KEY, customerId TEXT, status TEXT, ${columns ? copied : ''} doc TEXT);
      CREATE INDEX by_customer ON orders (customerId); CREATE INDEX by_status ON orders (status)`);
    const upsert = db.prepare(`INSERT INTO orders (id, customerId, status, doc) VALUES (?, ?, ?, ?) ON CONFLICT (id)
      DO UPDATE SET customerId = excluded.customerId, status = excluded.status, doc = excluded.doc`);
    const select = db.prepare('SELECT doc FROM orders WHERE id = ?').pluck();
    const update = db.prepare('UPDATE orders SET doc = ? WHERE id = ?');
    const latest = db.prepare(`SELECT doc FROM orders WHERE customerId = ? ORDER BY ${placedAt} DESC LIMIT 20`).pluck();
    const byStatus = db.prepare(`SELECT status AS key, count(*) AS n, sum(${total}) AS total FROM orders GROUP BY status`);
    const sqrtAbove = db.prepare(`SELECT doc FROM orders WHERE sqrt(${total}) > ?`).pluck();
    const text = (doc) => { if (!validate(doc)) throw new Error('invalid order'); return JSON.stringify(doc); };
    const put = (doc) => upsert.run(doc.id, doc.customerId, doc.status, text(doc));
    const get = (id) => JSON.parse(select.get(id));
    return {
      db, durability: betterDurability(db), put, get,
      putAsync: async (doc) => put(doc),
      putMany: db.transaction((docs) => docs.forEach(put)),
      setTotal: (id, value) => update.run(text({ ...get(id), total: value }), id),
      latest: (customer) => latest.all(customer).map((doc) => JSON.parse(doc)),
      byStatus: () => byStatus.all(),
      sqrtAbove: (bound) => sqrtAbove.all(bound).map((doc) => JSON.parse(doc)),
      totals: () => db.prepare(`SELECT count(*), sum(${total}) FROM orders`).raw().get(),
    };
  },
};

export function load(s, docs) {
  for (let i = 0; i < docs.length; i += 1000) s.putMany(docs.slice(i, i + 1000));
  return s;
}
export function assertHolds(s, docs) {
  assert.deepEqual(s.totals(), [docs.length, sum(docs, (d) => d.total)]);
  assert.throws(() => s.put({ ...order(0), total: 'not a number' }), undefined, 'validation is on');
}

/** Shares one commit among the writes that arrive in the same turn of the event loop. */
export function groupCommit(s) {
  let docs, committed;
  return (doc) => {
    if (!docs) {
      docs = [];
      committed = new Promise(setImmediate).then(() => { const batch = docs; docs = undefined; s.putMany(batch); });
    }
    docs.push(doc);
    return committed;
  };
}

/** A TanStack collection fed through its sync interface, which skips the optimistic layer. */
export async function openTanstack(docs) {
  const t = await import('@tanstack/db');
  let feed;
  const commit = (type, values) => { feed.begin(); for (const value of values) feed.write({ type, value }); feed.commit(); };
  const collection = t.createCollection({
    getKey: (d) => d.id, startSync: true,
    sync: { rowUpdateMode: 'full', sync(f) { feed = f; commit('insert', docs); f.markReady(); } },
  });
  collection.createIndex((d) => d.customerId, { indexType: t.BasicIndex });
  return { t, collection, commit };
}
export const IN_MEMORY = 'none (in memory, unvalidated)';

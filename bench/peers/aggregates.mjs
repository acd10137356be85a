// Live aggregates: count and sum by customer; each update changes one order's total.
import assert from 'node:assert/strict';

import { BETTER, cell, JAREN, TANSTACK } from './cells.mjs';
import { loop, now } from './measure.mjs';
import { byKey, change, DOCS, groupQuery, groups, orders } from './orders.mjs';
import { groupCommit, IN_MEMORY, load, openTanstack, STORES } from './stores.mjs';

const AGGREGATES = {
  async [JAREN](docs) {
    await load(await STORES[JAREN](), docs).store.close();
    const s = await STORES[JAREN]({ capture: true, live: { maxMaintained: 2 * DOCS, maxBytes: 2 ** 28 } }), start = now();
    const live = await s.store.collection('orders').live(groupQuery('customerId'), { mode: 'incremental' });
    live.subscribe(({ error }) => assert.ifError(error));
    return { start, durability: s.durability, update: (_, d) => s.setTotal(d.id, d.total), rows: () => live.result.rows };
  },
  async [BETTER](docs) {
    const s = load(await STORES[BETTER](), docs), start = now();
    const add = `INSERT INTO sums VALUES (new.customerId, 1, new.doc->>'total') ON CONFLICT DO UPDATE SET n = n + 1, total = total + excluded.total;`;
    const remove = `UPDATE sums SET n = n - 1, total = total - (old.doc->>'total') WHERE key = old.customerId;`;
    s.db.exec(`CREATE TABLE sums (key TEXT PRIMARY KEY, n INTEGER, total INTEGER) WITHOUT ROWID;
      INSERT INTO sums SELECT customerId, count(*), sum(doc->>'total') FROM orders GROUP BY 1;
      CREATE TRIGGER on_insert AFTER INSERT ON orders BEGIN ${add} END;
      CREATE TRIGGER on_delete AFTER DELETE ON orders BEGIN ${remove} END;
      CREATE TRIGGER on_update AFTER UPDATE ON orders BEGIN ${remove} ${add} END`);
    const putMany = s.db.transaction((changed) => changed.forEach((d) => s.setTotal(d.id, d.total)));
    return { start, durability: s.durability, putMany, update: (_, d) => s.setTotal(d.id, d.total), rows: () => s.db.prepare('SELECT * FROM sums').all() };
  },
  async [TANSTACK](docs) {
    const { t, collection, commit } = await openTanstack(docs), start = now();
    const live = t.createLiveQueryCollection((q) => q.from({ o: collection }).groupBy(({ o }) => o.customerId)
      .select(({ o }) => ({ key: o.customerId, n: t.count(o.id), total: t.sum(o.total) })));
    await live.preload();
    live.subscribeChanges(() => {});
    return { start, durability: IN_MEMORY, update: (_, d) => commit('update', [d]), rows: () => live.toArray };
  },
  async '@tanstack/db-ivm'(docs) {
    const { D2, MultiSet, groupBy, groupByOperators: op, output } = await import('@tanstack/db-ivm');
    const graph = new D2(), input = graph.newInput(), view = new Map(), start = now();
    input.pipe(groupBy((d) => ({ key: d.customerId }), { n: op.count(), total: op.sum((d) => d.total) }),
      output((delta) => { for (const [[key, row], weight] of delta.getInner()) if (weight > 0) view.set(key, row); }));
    graph.finalize();
    const send = (changes) => { input.sendData(new MultiSet(changes)); graph.run(); };
    send(docs.map((d) => [d, 1]));
    return { start, durability: IN_MEMORY, update: (before, d) => send([[before, -1], [d, 1]]), rows: () => view.values() };
  },
};
for (const [peer, open] of Object.entries(AGGREGATES)) cell('aggregate', peer, peer === BETTER ? 'triggers' : '', async () => {
  const docs = orders(DOCS), view = await open(docs), register_ms = now() - view.start;
  const result = await loop(30_000, (i) => { view.update(...change(docs, i)); });
  assert.deepEqual(byKey(view.rows()), groups(docs, 'customerId'));
  return { ...result, register_ms, durability: view.durability };
});
cell('aggregate', BETTER, 'triggers, group commit', async () => {
  const docs = orders(DOCS), view = await AGGREGATES[BETTER](docs), update = groupCommit(view);
  const result = await loop(30_000, (i) => update(change(docs, i)[1]), { callers: 64 });
  assert.deepEqual(byKey(view.rows()), groups(docs, 'customerId'));
  return { ...result, durability: view.durability };
});

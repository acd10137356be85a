// Live queries: each write is a watched customer's newest order, so exactly one query changes.
import assert from 'node:assert/strict';

import { cell, JAREN, TANSTACK } from './cells.mjs';
import { latency, loop, now, pick, range } from './measure.mjs';
import { customerId, latestQuery, order, orders } from './orders.mjs';
import { IN_MEMORY, load, openTanstack, STORES } from './stores.mjs';

const LIVE = {
  async jaren(docs) {
    const seed = load(await STORES[JAREN](), docs);
    await seed.store.close();
    const s = await STORES[JAREN]({ capture: true, live: { maxQueries: 10_000 } });
    return { durability: s.durability, put: s.put, async watch(customer, notify) {
      const live = await s.store.collection('orders').live(latestQuery(customer), { mode: 'incremental' });
      live.subscribe(notify);
      return () => live.result.rows;
    } };
  },
  // The filter is a subquery so that the customerId index is used; the flat form scans at registration.
  async tanstack(docs) {
    console.warn = () => {}; // it suggests an index on placedAt for every query; that index was slower
    const { t, collection, commit } = await openTanstack(docs);
    return { durability: IN_MEMORY, put: (doc) => commit('insert', [doc]), async watch(customer, notify) {
      const live = t.createLiveQueryCollection((q) => q
        .from({ o: q.from({ all: collection }).where(({ all }) => t.eq(all.customerId, customer)) })
        .orderBy(({ o }) => o.placedAt, { direction: 'desc', stringSort: 'lexical' }).limit(20));
      await live.preload();
      live.subscribeChanges(notify);
      return () => live.toArray;
    } };
  },
  // What its framework adapters use for equality filters without a limit: one shared partition.
  async tanstackPooled(docs) {
    const { t, collection, commit } = await openTanstack(docs);
    return { durability: IN_MEMORY, put: (doc) => commit('insert', [doc]), async watch(customer, notify) {
      const live = t.createLiveQueryObserver(t.resolveLiveQueryValue(new t.Query().from({ o: collection })
        .where(({ o }) => t.eq(o.customerId, customer)).orderBy(({ o }) => o.placedAt, { direction: 'desc', stringSort: 'lexical' })));
      live.subscribe(notify);
      return () => live.getSnapshot().data.slice(0, 20);
    } };
  },
};
for (const [peer, note, open] of [[JAREN, '', LIVE.jaren], [TANSTACK, '', LIVE.tanstack], [TANSTACK, ', pooled, no limit', LIVE.tanstackPooled]]) {
  for (const queries of [1, 100, 1000, 10_000]) cell('live', peer, `N=${queries}${note}`, async () => {
    const docs = orders(20_000, 10_000), writes = range(2000).map((i) => order(docs.length + i, pick(i, queries)));
    const s = await open(docs), results = [], delays = [], start = now();
    let target, began;
    for (const c of range(queries)) results.push(await s.watch(customerId(c), () => {
      if (target === customerId(c)) { delays.push(now() - began); target = undefined; }
    }));
    const register_ms = now() - start;
    const { n, ops_per_s } = await loop(writes.length, (i) => { target = writes[i].customerId; began = now(); s.put(writes[i]); }, { capMs: 3000 });
    assert.equal(delays.length, n, 'one notification per write');
    const expected = Object.groupBy([...docs, ...writes.slice(0, n)].reverse(), (d) => d.customerId);
    results.forEach((rows, c) => assert.deepEqual(rows().map((d) => d.id), expected[customerId(c)].slice(0, 20).map((d) => d.id)));
    return { n, ops_per_s, ...latency(delays), register_ms, durability: s.durability };
  });
}

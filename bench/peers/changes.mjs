// Change capture: one event is one inserted document seen by an observer.
import assert from 'node:assert/strict';

import { cell, JAREN } from './cells.mjs';
import { loop, sum } from './measure.mjs';
import { orders } from './orders.mjs';
import { STORES } from './stores.mjs';

for (const [mode, log] of [['session', true], ['journal', true], ['session', false]]) {
  for (const batch of [1, 1000]) cell('cdc', JAREN, `${mode}, ${log ? 'log' : 'no log'}, ${batch}/commit`, async () => {
    const s = await STORES[JAREN]({ capture: { mode, log } }), docs = orders(30_000);
    let events = 0, total = 0;
    s.store.observe(({ patch }) => { events += patch.length; total += sum(patch, (op) => op.value.total); });
    const r = await loop(docs.length / batch, (i) => (batch === 1 ? s.put(docs[i]) : s.putMany(docs.slice(i * batch, (i + 1) * batch))), { capMs: 1500 });
    assert.deepEqual([events, total], [r.n * batch, sum(docs.slice(0, events), (d) => d.total)]);
    if (log) assert.equal((await s.store.changes.bounds()).highWatermark, r.n);
    return { n: events, ops_per_s: r.ops_per_s * batch, durability: s.durability };
  });
}

// Queries over orders: by an index, grouped, and by a filter that no index serves.
import assert from 'node:assert/strict';

import { BETTER, cell, JAREN } from './cells.mjs';
import { loop, medianMs, pick } from './measure.mjs';
import { ALL, byKey, customerId, DOCS, groups, latestQuery, orderId, orders } from './orders.mjs';
import { load, STORES } from './stores.mjs';

for (const [peer, variant, options] of [[JAREN, '', {}], [BETTER, 'json', {}], [BETTER, 'columns', { columns: true }]]) {
  cell('query_indexed', peer, variant, async () => {
    const s = load(await STORES[peer](options), orders(DOCS));
    if (s.direct) assert.match(s.direct.explain(latestQuery(customerId(1))).scanNarrative, /USING INDEX/);
    return loop(20_000, (i) => {
      const c = pick(i, 1000), rows = s.latest(customerId(c));
      assert(rows.length === 20 && rows[0].id === orderId(99_000 + c) && rows[19].id === orderId(80_000 + c));
    }, { capMs: 1500 });
  });
  cell('query_groupby', peer, variant, async () => {
    const docs = orders(DOCS), s = load(await STORES[peer](options), docs), expected = groups(docs, 'status');
    return { n: DOCS, ...await medianMs(s.byStatus, (rows) => assert.deepEqual(byKey(rows), expected)) };
  });
  cell('query_residual', peer, variant, async () => { // sqrt(total) > 283 keeps about 20% of the rows
    const { createJsltRegistry, mathPack } = await import('@jarenjs/json/jslt');
    const docs = orders(20_000), s = load(await STORES[peer]({ ...options, operators: createJsltRegistry().use(mathPack) }), docs);
    const query = { $for: ALL, $where: { $gt: [{ $sqrt: '$it.total' }, 283] }, $return: '$it' };
    const matches = docs.filter((d) => Math.sqrt(d.total) > 283).length;
    const run = s.direct ? () => s.direct.execute(query) : () => s.sqrtAbove(283);
    return { n: docs.length, matches, ...await medianMs(run, (rows) => assert.equal(rows.length, matches)) };
  });
}

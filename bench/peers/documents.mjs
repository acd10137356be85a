// Writing and reading documents by key.
import assert from 'node:assert/strict';

import { BETTER, cell, JAREN } from './cells.mjs';
import { loop, now, pick, rate } from './measure.mjs';
import { change, DOCS, orders } from './orders.mjs';
import { assertHolds, groupCommit, load, STORES } from './stores.mjs';

async function puts(peer, synchronous, callers, writer) {
  const s = await STORES[peer]({ synchronous }), docs = orders(30_000), put = writer(s);
  const result = await loop(docs.length, (i) => put(docs[i]), { callers });
  assertHolds(s, docs.slice(0, result.n));
  return { ...result, durability: s.durability };
}
for (const sync of ['normal', 'full']) {
  for (const peer of [JAREN, BETTER]) {
    cell('put_single', peer, sync, () => puts(peer, sync, 1, (s) => s.put));
    cell('put_concurrent', peer, sync, () => puts(peer, sync, 64, (s) => s.putAsync));
  }
  cell('put_concurrent', BETTER, `${sync}, hand-written group commit`, () => puts(BETTER, sync, 64, groupCommit));
}

for (const peer of [JAREN, BETTER]) {
  cell('put_bulk', peer, '', async () => {
    const s = await STORES[peer](), docs = orders(DOCS), start = now();
    load(s, docs);
    const result = rate(DOCS, now() - start);
    assertHolds(s, docs);
    return { ...result, doc_bytes: JSON.stringify(docs[0]).length, durability: s.durability };
  });
  cell('get', peer, '', async () => {
    const docs = orders(DOCS), s = load(await STORES[peer](), docs);
    let difference = 0;
    const result = await loop(200_000, (i) => { const d = docs[pick(i, DOCS)]; difference += Math.abs(s.get(d.id).total - d.total); });
    assert.equal(difference, 0);
    return result;
  });
  cell('patch', peer, '', async () => {
    const docs = orders(DOCS), s = load(await STORES[peer](), docs);
    const result = await loop(30_000, (i) => { const [, d] = change(docs, i); s.setTotal(d.id, d.total); });
    assertHolds(s, docs);
    return { ...result, durability: s.durability };
  });
}

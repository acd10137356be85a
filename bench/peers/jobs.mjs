// Job queues: enqueueing, draining, and how soon an idle worker starts.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

import { cell, JAREN } from './cells.mjs';
import { latency, loop, now, pick, range, rate } from './measure.mjs';
import { QUEUES } from './queues.mjs';

const JOBS = 20_000;

/** Enqueues `backlog` jobs in bulk and drains them, for 6 s at most; the clock includes recording completion. */
async function bulkAndDrain(q, backlog) {
  const enqueue = await loop(backlog / 1000, (b) => q.addMany(range(1000, b * 1000)), { capMs: Infinity });
  await q.settle?.();
  const seen = new Set(), { promise: finished, resolve } = Promise.withResolvers(), start = now();
  const stop = await q.work((i) => { if (seen.add(i).size === backlog || now() - start > 6000) resolve(); });
  await finished;
  if (seen.size === backlog) while (await q.done() < backlog) await sleep(1);
  const drain = rate(seen.size, now() - start);
  await stop();
  assert(await q.done() >= drain.n - 1, 'every counted job is recorded as finished');
  return [{ op: 'enqueue_bulk', n: backlog, ops_per_s: enqueue.ops_per_s * 1000 }, { op: 'drain', backlog, ...drain }];
}

/** Enqueue-to-start latency on an idle worker, then awaited single enqueues with no worker. */
async function idleAndSingle(q) {
  const delays = [];
  let started;
  const stop = await q.work(() => started(now()));
  await sleep(200);
  for (const start = now(); delays.length < 200 && now() - start < 3000;) {
    await sleep(2 + pick(delays.length, 6));
    const at = new Promise((resolve) => { started = resolve; }), t = now();
    await q.add(delays.length);
    delays.push(await at - t);
  }
  while (await q.done() < delays.length) await sleep(1);
  await stop();
  const single = await loop(JOBS, q.add);
  return [{ op: 'idle_latency', n: delays.length, ...latency(delays) }, { op: 'enqueue_single', ...single }];
}

const jobCell = (peer, variant, options, measure) => cell('jobs', peer, variant, async () => {
  const q = await QUEUES[peer](options);
  return (await measure(q)).map((row) => ({ ...row, durability: q.durability }));
});
for (const [peer, variant, options] of [[JAREN, '', {}], ['plainjob', 'poll 1 ms', { pollMs: 1 }], ['bullmq', 'everysec', { appendfsync: 'everysec' }],
  ['bullmq', 'always', { appendfsync: 'always' }], ['graphile-worker', 'batching', {}]]) {
  jobCell(peer, variant, options, (q) => bulkAndDrain(q, JOBS));
  jobCell(peer, variant, options, idleAndSingle);
}
jobCell(JAREN, 'backlog 1000', {}, async (q) => (await bulkAndDrain(q, 1000)).slice(1));
jobCell('plainjob', 'default poll', {}, async (q) => (await idleAndSingle(q)).slice(0, 1));

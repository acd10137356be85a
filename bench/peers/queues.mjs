// The job queues behind one small interface.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

import { cleanups, DIR, JAREN } from './cells.mjs';
import { ORDER_MODEL } from './orders.mjs';
import { need, serve } from './servers.mjs';
import { betterDurability, jarenDurability, openBetter, openJaren } from './stores.mjs';

/** Each queue: add(i), addMany(is), work(handler) -> stop(), and done() -> jobs recorded as finished. */
export const QUEUES = {
  async [JAREN]() {
    const store = await openJaren(ORDER_MODEL, { jobs: true });
    return {
      durability: jarenDurability(store),
      add: (i) => store.jobs.enqueue('noop', { i }),
      addMany: (is) => store.transaction(async (tx) => { for (const i of is) await tx.jobs.enqueue('noop', { i }); }),
      work(handler) {
        const worker = store.jobs.createWorker({ handlers: { noop: async ({ i }) => handler(i) } });
        worker.start();
        return () => worker.stop();
      },
      done: async () => (await store.jobs.counts()).done,
    };
  },
  async plainjob({ pollMs }) {
    const { better, defineQueue, defineWorker, JobStatus } = await import('plainjob');
    const db = await openBetter(), logger = { error: console.error, warn() {}, info() {}, debug() {} };
    const queue = defineQueue({ connection: better(db), logger });
    return {
      durability: betterDurability(db),
      add: (i) => queue.add('noop', { i }),
      addMany: (is) => queue.addMany('noop', is.map((i) => ({ i }))),
      work(handler) {
        const worker = defineWorker('noop', (job) => handler(JSON.parse(job.data).i), { queue, logger, pollIntervall: pollMs });
        const running = worker.start();
        return async () => { await worker.stop(); await running; };
      },
      done: () => queue.countJobs({ status: JobStatus.Done }),
    };
  },
  async bullmq({ appendfsync }) {
    need('valkey-server');
    const { Queue, Worker } = await import('bullmq');
    const port = await serve('valkey-server', (p) => ['--bind', '127.0.0.1', '--port', p, '--dir', DIR, '--save', '',
      '--appendonly', 'yes', '--appendfsync', appendfsync], /Ready to accept/);
    const connection = { host: '127.0.0.1', port }, queue = new Queue('noop', { connection });
    cleanups.push(() => queue.close());
    await queue.waitUntilReady();
    return {
      durability: `valkey ${/v=(\S+)/.exec(execFileSync('valkey-server', ['--version']))[1]}, AOF, appendfsync=${appendfsync}`,
      add: (i) => queue.add('noop', { i }),
      addMany: (is) => queue.addBulk(is.map((i) => ({ name: 'noop', data: { i } }))),
      work(handler) {
        const worker = new Worker('noop', async (job) => handler(job.data.i), { connection, concurrency: 100 });
        return () => worker.close();
      },
      done: () => queue.getCompletedCount(),
    };
  },
  async 'graphile-worker'() {
    need('initdb');
    const { Logger, makeWorkerUtils, run } = await import('graphile-worker');
    const id = (flag) => Number(execFileSync('id', [flag, 'nobody'])); // PostgreSQL wants an unprivileged user
    const account = process.getuid() === 0 ? { uid: id('-u'), gid: id('-g') } : {}, data = path.join(DIR, 'pg');
    if (account.uid) fs.chownSync(DIR, account.uid, account.gid);
    execFileSync('initdb', ['-D', data, '-U', 'bench', '-A', 'trust', '--no-sync', '--locale=C', '-E', 'UTF8'], { cwd: DIR, ...account });
    const port = await serve('postgres', (p) => ['-D', data, '-h', '127.0.0.1', '-p', p, '-k', ''], /ready to accept/, account);
    const options = { connectionString: `postgres://bench@127.0.0.1:${port}/postgres`, logger: new Logger(() => () => {}) };
    const utils = await makeWorkerUtils(options), sql = async (text) => (await utils.withPgClient((c) => c.query(text))).rows?.[0];
    cleanups.push(() => utils.release());
    await utils.migrate();
    const settings = await sql(`SELECT current_setting('server_version') v, current_setting('synchronous_commit') s, current_setting('fsync') f`);
    let added = 0;
    return {
      durability: `PostgreSQL ${settings.v}, fsync=${settings.f}, synchronous_commit=${settings.s}`,
      add(i) { added++; return utils.addJob('noop', { i }); },
      addMany(is) { added += is.length; return utils.addJobs(is.map((i) => ({ identifier: 'noop', payload: { i } }))); },
      settle: () => sql('ANALYZE'),
      async work(handler) {
        const runner = await run({ ...options, noHandleSignals: true, crontab: '', taskList: { noop: ({ i }) => handler(i) }, preset: {
          worker: { concurrentJobs: 24, maxPoolSize: 25, localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } } });
        return () => runner.stop();
      },
      done: async () => added - Number((await sql('SELECT count(*) FROM graphile_worker.jobs')).count), // finished jobs are deleted
    };
  },
};

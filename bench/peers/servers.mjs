// The servers that some peers need, each living only as long as its cell.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import net from 'node:net';

import { cleanups, DIR, Skip } from './cells.mjs';

export const need = (program) => { if (spawnSync(program, ['--version']).error) throw new Skip(`${program} is not on PATH`); };

/** Starts a server on a free loopback port, waits for `ready` in its output and stops it with the cell. */
export async function serve(program, args, ready, options) {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const child = spawn(program, args(port), { cwd: DIR, stdio: ['ignore', 'pipe', 'pipe'], ...options }), exited = once(child, 'exit');
  process.on('exit', () => child.kill('SIGINT')).on('SIGTERM', () => process.exit(1));
  cleanups.push(() => { child.kill('SIGTERM'); return exited; });
  let log = '';
  await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => { if (ready.test((log += text))) resolve(); });
    exited.then(() => reject(new Error(`${program} exited: ${log}`)));
  });
  return port;
}

// Starts the real program on a free loopback port, in a folder of its own.
import { spawn } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';

import { Millrace, readEvents } from '../../../app/server/web/millrace.js';

export const program = process.env.MILLRACE ?? new URL('../../../build/release/bin/millrace', import.meta.url).pathname;
export const jwtSecret = 'a secret of at least thirty-two bytes';

const text = { type: 'string' };
export const shop = {
  model: {
    $model: '0.1',
    collections: {
      orders: { key: '/id', schema: { type: 'object', properties: { id: text, customer: text, total: { type: 'number', minimum: 0 } } } },
    },
  },
  views: { revenue: { sql: 'select customer, sum(total) as total from orders group by customer order by customer' } },
};

export const put = (doc, collection = 'orders') => ({ op: 'put', in: collection, doc });

export function sign(claims, { alg = 'HS256', header = {}, signer = (data) => createHmac('sha256', jwtSecret).update(data).digest() } = {}) {
  const data = [{ alg, typ: 'JWT', ...header }, { exp: Math.floor(Date.now() / 1000) + 600, ...claims }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${data}.${signer(data).toString('base64url')}`;
}

/** Values that arrive by callback, to be awaited in order. */
export function inbox() {
  const items = [];
  let wake = () => {};
  return {
    add(item) {
      items.push(item);
      wake();
    },
    async until(wanted = () => true) {
      for (;;) {
        while (!items.length) await new Promise((resume) => { wake = resume; });
        const item = items.shift();
        if (wanted(item)) return item;
      }
    },
  };
}

export class Server {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), 'millrace-server-'));
  errors = '';

  constructor(test, config, env = {}) {
    this.env = { PATH: process.env.PATH, MILLRACE_TOKEN: 'admin', ...env };
    if (config) fs.writeFileSync(path.join(this.folder, 'millrace.json'), JSON.stringify({ database: 'shop.db', ...config }));
    test.after(async () => {
      await this.stop('SIGKILL');
      fs.rmSync(this.folder, { recursive: true });
    });
  }

  static start(test, config = shop, env = {}) {
    return new Server(test, config, env).start();
  }

  /** A second start takes the same port. `wrapper` is a command that runs the program. */
  async start(wrapper = []) {
    const [command, ...words] = [...wrapper, program, 'serve', '--listen', `127.0.0.1:${this.port ?? 0}`];
    this.child = spawn(command, words, { cwd: this.folder, env: this.env });
    this.child.stderr.on('data', (bytes) => { this.errors += bytes; });
    this.ended = once(this.child, 'close');
    const [line] = await Promise.race([once(createInterface(this.child.stdout), 'line'), this.ended]);
    if (typeof line !== 'string') throw new Error(this.errors);
    ({ listening: this.url, token: this.madeToken } = JSON.parse(line));
    this.port = Number(new URL(this.url).port);
    return this;
  }

  /** Gives the exit status. */
  async stop(signal = 'SIGTERM') {
    this.child?.kill(signal);
    return (await this.ended)?.[0];
  }

  client(token = 'admin') {
    return new Millrace(this.url, token);
  }

  fetch(method, target, body, { token = 'admin', signal, ...headers } = {}) {
    return fetch(this.url + target, {
      method,
      signal,
      headers: { ...(token && { Authorization: `Bearer ${token}` }), 'Content-Type': 'application/json', ...headers },
      body: body === undefined ? undefined : JSON.stringify(body),
    });
  }

  /** Gives `{status, headers, text, body, code}`. */
  async call(...request) {
    const response = await this.fetch(...request);
    const content = await response.text();
    const body = content && response.headers.get('Content-Type') === 'application/json' ? JSON.parse(content) : undefined;
    return { status: response.status, headers: response.headers, text: content, body, code: body?.error?.code };
  }

  /** Gives a function that awaits the stream's next event, or nothing at its end. */
  async events(target, headers = {}) {
    const response = await this.fetch('GET', target, undefined, { Accept: 'text/event-stream', ...headers });
    if (!response.ok) throw new Error(await response.text());
    const events = readEvents(response);
    return async () => (await events.next()).value;
  }

  async connect(bytes = '') {
    const socket = net.connect(this.port, '127.0.0.1').on('error', () => {});
    await once(socket, 'connect');
    socket.write(bytes);
    return socket;
  }

  /** Sends bytes, and gives all that comes back until the server closes. */
  async raw(bytes) {
    return (await (await this.connect(bytes)).toArray()).join('');
  }

  /** Waits until a metric has this value. */
  async reaches(metric, value) {
    while (!(await this.call('GET', '/metrics')).text.includes(`\nmillrace_${metric} ${value}\n`));
  }
}

export const liveUrl = (queries) => `/v1/live?q=${encodeURIComponent(JSON.stringify(queries))}`;

/** A request as bytes. */
export function wire(method, target, headers = {}, body = '') {
  const all = { Host: 'localhost', Authorization: 'Bearer admin', 'Content-Type': 'application/json', 'Content-Length': body.length, ...headers };
  const lines = Object.entries(all).filter(([, value]) => value !== undefined).map(([name, value]) => `${name}: ${value}\r\n`);
  return `${method} ${target} HTTP/1.1\r\n${lines.join('')}\r\n${body}`;
}

export const write = (server, id) => server.call('PUT', `/v1/data/orders/${id}`, { id, customer: 'ann', total: 1 });
export const statusOf = async (server, id) => (await server.call('GET', `/v1/data/orders/${id}`)).status;

// A client for Millrace's HTTP API, for browsers and for Node 20 or later. It has no dependencies.

/** @typedef {{sql?: string, query?: unknown, from?: string, vars?: object}} Query */
/** @typedef {Query | {view: string} | {load: string, spec?: object, vars?: object}} LiveQuery */
/** @typedef {{event: string, id?: string, data: any}} ServerEvent */
/** @typedef {{rows: any[], position: number, error?: MillraceError}} LiveResult */
/**
 * @typedef {object} StreamOptions
 * @property {(error: Error) => void} [onError] Told why the stream has ended for good.
 * @property {(connected: boolean) => void} [onStatus]
 */

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
const SILENCE_MS = 45_000; // The server sends something every 15 seconds.

export class MillraceError extends Error {
  /** @param {{code: string, message: string}} details @param {number} [status] */
  constructor(details, status) {
    super(details.message);
    this.name = 'MillraceError';
    this.code = details.code;
    this.status = status;
    this.details = details;
  }
}

/**
 * Returns `rows` with a live query's patch applied. Rows that it leaves alone keep their identity.
 * @param {any[]} rows
 * @param {{op: string, path: string, from?: string, value?: unknown}[]} patch
 */
export function applyPatch(rows, patch) {
  const root = { rows: [...rows] };
  const copies = new Set([root, root.rows]);
  /** @param {any} parent @param {string} name @param {unknown} value */
  const put = (parent, name, value) => // A member may be called "__proto__".
    Object.defineProperty(parent, name, { value, writable: true, enumerable: true, configurable: true });

  /** @param {string} pointer @returns {[any, string]} */
  function locate(pointer) {
    const names = pointer.split('/').slice(1).map((name) => name.replaceAll('~1', '/').replaceAll('~0', '~'));
    /** @type {any} */
    let parent = root;
    for (const name of names.slice(0, -1)) {
      let child = parent[name];
      if (!copies.has(child)) {
        child = Array.isArray(child) ? [...child] : { ...child };
        copies.add(child);
        put(parent, name, child);
      }
      parent = child;
    }
    return [parent, names[names.length - 1]];
  }

  /** @param {string} pointer */
  function take(pointer) {
    const [parent, name] = locate(pointer);
    if (Array.isArray(parent)) return parent.splice(Number(name), 1)[0];
    const value = parent[name];
    delete parent[name];
    return value;
  }

  for (const step of patch) {
    if (step.op === 'remove') {
      take(step.path);
      continue;
    }
    const value = step.from === undefined ? step.value : take(step.from);
    const [parent, name] = locate(step.path);
    if (!Array.isArray(parent) || step.op === 'replace') put(parent, name, value);
    else parent.splice(name === '-' ? parent.length : Number(name), 0, value);
  }
  return root.rows;
}

/**
 * @param {Response} response
 * @param {() => void} onBytes
 * @returns {AsyncGenerator<ServerEvent>}
 */
export async function* readEvents(response, onBytes = () => {}) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let unread = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    onBytes();
    const blocks = (unread + piece.value).split('\n\n');
    unread = blocks.pop() ?? '';
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split('\n').map((line) => {
        const colon = line.indexOf(':');
        return [line.slice(0, colon), line.slice(colon + 2)];
      }));
      if (fields.data) yield { event: fields.event, id: fields.id, data: JSON.parse(fields.data) };
    }
  }
}

export class Millrace {
  #url;
  #token;

  /**
   * @param {string} url
   * @param {string | (() => string | Promise<string>)} token A function is asked before each request.
   */
  constructor(url, token) {
    // A stream would take this mistake for a lost connection, and retry for ever.
    if (/^[\w.-]+:\d/.test(url)) throw new TypeError(`the URL needs its scheme, as in http://${url}`);
    this.#url = url.replace(/\/$/, '');
    this.#token = token;
  }

  /**
   * Calls any route, and returns its JSON. Throws a MillraceError unless it succeeds.
   * @param {string} method @param {string} path @param {unknown} [body]
   * @param {Record<string, string>} [headers]
   * @returns {Promise<any>}
   */
  async request(method, path, body, headers) {
    const response = await this.#fetch(method, path, body, headers);
    return response.status === 204 ? undefined : response.json();
  }

  /** @param {string | Query} query @returns {Promise<any[]>} */
  async query(query) {
    return (await this.request('POST', '/v1/query', typeof query === 'string' ? { sql: query } : query)).rows;
  }

  /** @param {object | object[]} operations @param {{idempotencyKey?: string}} [options] */
  transact(operations, { idempotencyKey } = {}) {
    return this.request('POST', '/v1/transactions', operations, idempotencyKey ? { 'Idempotency-Key': idempotencyKey } : {});
  }

  /**
   * Keeps queries current over one connection, and reconnects by itself. `onChange` gets all of them
   * at one position. Returns a function that stops it.
   * @template {string} Id
   * @param {Record<Id, LiveQuery>} queries
   * @param {(results: Record<Id, LiveResult>) => void} onChange
   * @param {StreamOptions} [options]
   */
  live(queries, onChange, options = {}) {
    /** @type {Map<string, Omit<LiveResult, 'position'>>} */
    const current = new Map();
    return this.#follow(() => ['POST', '/v1/live', queries], options, ({ id, data }) => {
      const rows = data.rows ?? current.get(data.id)?.rows ?? [];
      if (data.error) current.set(data.id, { rows, error: new MillraceError(data.error) });
      else current.set(data.id, { rows: data.patch ? applyPatch(rows, data.patch) : rows });
      if (id === undefined) return;
      const results = [...current].map(([name, result]) => [name, { ...result, position: data.position }]);
      onChange(Object.fromEntries(results));
    });
  }

  /**
   * Calls `onChange` with each change event after a position, by default the present one. If the log
   * no longer reaches back that far, it ends with MR2009. Returns a function that stops it.
   * @param {{after?: number, from?: string[]}} wanted
   * @param {(change: any) => void} onChange
   * @param {StreamOptions} [options]
   */
  changes({ after, from = [] }, onChange, options = {}) {
    /** @param {number | string} position */
    const path = (position) => `/v1/changes?${new URLSearchParams([['after', String(position)], ...from.map((name) => ['from', name])])}`;
    return this.#follow(async () => {
      const position = after ?? (await this.request('GET', path('latest'))).position;
      after = position;
      return ['GET', path(position), undefined];
    }, options, ({ event, id, data }) => {
      if (event === 'reset') throw new MillraceError(data.error, 410);
      after = Number(id);
      onChange(data);
    });
  }

  /**
   * @param {string} method @param {string} path @param {unknown} body
   * @param {Record<string, string>} [headers] @param {AbortSignal} [signal]
   */
  async #fetch(method, path, body, headers, signal) {
    const token = typeof this.#token === 'function' ? await this.#token() : this.#token;
    const response = await fetch(this.#url + path, {
      method,
      signal,
      headers: { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json', ...headers },
      body: body === undefined ? undefined : JSON.stringify(body),
    });
    if (response.ok) return response;
    const answer = await response.json().catch(() => null);
    throw new MillraceError(answer?.error ?? { code: '', message: `HTTP ${response.status}` }, response.status);
  }

  /**
   * @param {() => [string, string, unknown] | Promise<[string, string, unknown]>} target
   * @param {StreamOptions} options
   * @param {(event: ServerEvent) => void} onEvent
   */
  #follow(target, { onError = console.error, onStatus }, onEvent) {
    let stopped = false;
    let interrupt = () => {};
    let delay = FIRST_RETRY_MS;

    const connect = async () => {
      const attempt = new AbortController();
      interrupt = () => attempt.abort();
      let watchdog = setTimeout(interrupt, SILENCE_MS);
      const heard = () => {
        clearTimeout(watchdog);
        watchdog = setTimeout(interrupt, SILENCE_MS);
      };
      let handling = false;
      try {
        const response = await this.#fetch(...await target(), { Accept: 'text/event-stream' }, attempt.signal);
        onStatus?.(true);
        for await (const event of readEvents(response, heard)) {
          if (stopped || (event.event === 'failure' && event.data.id === undefined)) break; // Overloaded.
          delay = FIRST_RETRY_MS;
          handling = true;
          onEvent(event);
          handling = false;
        }
      } catch (error) {
        const status = error instanceof MillraceError ? error.status ?? 0 : 0;
        if (handling || (status >= 400 && status < 500 && status !== 429)) throw error;
      } finally {
        clearTimeout(watchdog);
        attempt.abort();
      }
    };

    (async () => {
      while (!stopped) {
        await connect();
        if (stopped) return;
        onStatus?.(false);
        await new Promise((resume) => {
          const timer = setTimeout(resume, delay * (0.5 + Math.random()));
          interrupt = () => resume(clearTimeout(timer));
        });
        delay = Math.min(2 * delay, LAST_RETRY_MS);
      }
    })().catch((error) => stopped || onError(error));

    return () => {
      stopped = true;
      interrupt();
    };
  }
}

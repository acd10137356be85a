import { MillraceError } from './millrace.js';

/**
 * @typedef {object} Status
 * @property {string} name
 * @property {string} version
 * @property {number} position
 * @property {number} connections
 * @property {number} subscriptions
 * @property {string[]} collections
 * @property {{name: string, mode: string, lag: number, stalenessMs: number, sources?: string[]}[]} views
 * @property {{name: string, state: string, position: number, lag: number, deadLetters: number}[]} consumers
 * @property {Record<string, any>[]} jobs
 */
/**
 * What a page is given. Whatever it starts must end when `signal` aborts.
 * @typedef {{db: import('./millrace.js').Millrace, monitor: Monitor, name: string, signal: AbortSignal}} Context
 */

const POLL_MS = 1000;
const KEPT_SAMPLES = 300;

/** @param {Record<string, any>[]} items @param {string} member */
export const total = (items, member) => items.reduce((sum, item) => sum + item[member], 0);

/** Polls the server's status, and keeps its recent history. */
export class Monitor extends EventTarget {
  connected = true;
  /** @type {{at: number, rate: number, lag: number}[]} */
  history = [];
  #db;
  #polledAt = performance.now();

  /** @param {import('./millrace.js').Millrace} db @param {Status} status */
  constructor(db, status) {
    super();
    this.#db = db;
    this.status = status;
  }

  /** Calls `listener` now, and after each poll. @param {(status: Status) => void} listener @param {AbortSignal} [signal] */
  watch(listener, signal) {
    this.addEventListener('poll', () => listener(this.status), { signal });
    listener(this.status);
  }

  /** Ends only when the token is no longer accepted. */
  async run() {
    for (;;) {
      await new Promise((resume) => setTimeout(resume, POLL_MS));
      try {
        this.#record(await this.#db.request('GET', '/v1/status'));
      } catch (error) {
        if (error instanceof MillraceError && error.status === 401) return;
        this.connected = false;
      }
      this.dispatchEvent(new Event('poll'));
    }
  }

  /** @param {Status} status */
  #record(status) {
    const at = performance.now();
    const rate = (1000 * Math.max(0, status.position - this.status.position)) / (at - this.#polledAt);
    const lag = Math.max(0, ...[...status.views, ...status.consumers].map((reader) => reader.lag));
    this.history = [...this.history.slice(1 - KEPT_SAMPLES), { at, rate, lag }];
    this.status = status;
    this.connected = true;
    this.#polledAt = at;
  }
}

// Timing loops and the arithmetic on their samples.

export const now = () => performance.now();
export const range = (n, from = 0) => Array.from({ length: n }, (_, i) => from + i);
export const sum = (xs, f = (x) => x) => xs.reduce((a, x) => a + f(x), 0);
export const quantile = (xs, q) => xs.toSorted((a, b) => a - b)[Math.min(xs.length - 1, Math.floor(xs.length * q))];
export const latency = (ms) => ({ p50_us: quantile(ms, 0.5) * 1e3, p99_us: quantile(ms, 0.99) * 1e3 });
export const rate = (n, ms) => ({ n, ops_per_s: (n / ms) * 1e3 });

/** Deterministic pseudo-random integer in [0, n) for index i. */
export function pick(i, n) {
  let h = Math.imul(i + 1, 0x9e3779b1);
  h = Math.imul(h ^ (h >>> 16), 0x85ebca6b);
  h = Math.imul(h ^ (h >>> 13), 0xc2b2ae35);
  return ((h ^ (h >>> 16)) >>> 0) % n;
}

/** Calls op(0), op(1), ... from `callers` callers, each waiting for its own call. */
export async function loop(max, op, { capMs = 2000, callers = 1 } = {}) {
  const samples = [], start = now();
  let next = 0;
  await Promise.all(range(callers).map(async () => {
    for (let t = now(); next < max && t - start < capMs;) {
      const result = op(next++);
      if (result?.then) await result;
      const end = now();
      samples.push(end - t);
      t = end;
    }
  }));
  return { ...rate(next, now() - start), ...latency(samples) };
}

/** Median milliseconds of op() after one warm-up call; check() runs outside the timing. */
export async function medianMs(op, check) {
  check(await op());
  const samples = [];
  for (const start = now(); samples.length < 5 || now() - start < 700;) {
    const t = now(), result = await op();
    samples.push(now() - t);
    check(result);
  }
  return { ms: quantile(samples, 0.5) };
}
